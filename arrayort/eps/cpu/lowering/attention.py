"""The optimiser's DotProductAttention."""

from math import inf
from typing import Any

from arrayort.array.dtypes import BOOL, FLOAT32
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.kernels.single_query import attend_any
from arrayort.eps.cpu.lowering.registry import Lowering, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.attention import attention_scores_shape
from arrayort.ops.expression import record
from arrayort.ops.operands import shape_of
from arrayort.ops.registry import FUSED_DOMAIN


@lowers("DotProductAttention", domain=FUSED_DOMAIN)
def attention(node: Node) -> Lowering:
    require_dtype(node, range(4))
    require_dtype(node, [4], [BOOL])
    attributes = node.attributes

    def fill_masked(xp: Any, scores: Any, keep: Any) -> Any:
        return xp.where(~keep if attributes.get("invert_keep") else keep, scores, attributes.get("fill", -inf))

    scale = record(lambda xp, scores: scores * attributes.get("scale", 1.0), FLOAT32)
    mask = record(fill_masked, FLOAT32, BOOL)

    def emit(
        query: Tensor, key_t: Tensor, value: Tensor, bias: Tensor | None = None, keep: Tensor | None = None
    ) -> Tensor:
        *batch, queries, keys = attention_scores_shape(
            query.shape, key_t.shape, value.shape, shape_of(bias), shape_of(keep)
        )
        query = query.broadcast_to((*query.shape[:-2], queries, query.shape[-1]))
        key_t = key_t.broadcast_to((*key_t.shape[:-1], keys))
        # Heads lie side by side in memory, so the Transpose and Reshape that join them are views.
        order = list(range(len(batch) + 2))
        if len(batch) > 1:
            order[-3], order[-2] = order[-2], order[-3]
        out = query.recorder.empty((*batch, queries, value.shape[-1]), order=order)
        scoring = Epilogue().after_adding(bias)
        scoring = (scoring if keep is None else scoring.after(mask, keep)).after(scale)
        attend_any(query, key_t, value, out, scoring, bool(attributes.get("nan_to_zero")))
        return out

    return Lowering("attention", emit)
