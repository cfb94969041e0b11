"""MultiHeadAttention with a cache. The optimiser has already taken apart the forms without one."""

from math import inf

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.eps.cpu.kernels.elementwise import apply, assign
from arrayort.eps.cpu.kernels.epilogue import ADD, Epilogue
from arrayort.eps.cpu.kernels.single_query import attend_any
from arrayort.eps.cpu.lowering.grouped_query import scaling
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, lowers, require_dtype
from arrayort.eps.cpu.lowering.rotary import as_heads
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.multi_head import AttentionPlan, multi_head_plan
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.contrib.heads import MASK_FILTER_VALUE, score_scale
from arrayort.ops.expression import record
from arrayort.ops.operands import shape_of

_MASK, _CACHE_INDIRECTION = 4, 9
_UP_TO = record(lambda xp, score, key, newest: xp.where(key <= newest, score, -inf), *[FLOAT32] * 3)


def _cached(plan: AttentionPlan, past: Tensor | None, new: Tensor) -> Tensor:
    if past is None:
        return new
    present = new.recorder.empty((*new.shape[:2], plan.capacity, new.shape[3]))
    assign(present[:, :, : plan.past], past[:, :, : plan.past])
    assign(present[:, :, plan.past : plan.keys], new)
    assign(present[:, :, plan.keys :], past[:, :, plan.keys :])
    return present


def _with_bias(parts: list[Tensor], bias: Tensor) -> list[Tensor]:
    """`bias` holds those of the query, the key and the value in turn."""
    sums, start = [], 0
    for part in parts:
        _, heads, _, size = part.shape
        sums.append(apply(ADD, part.shape, part, bias[slice(start, start + heads * size),].reshape((heads, 1, size))))
        start += heads * size
    return sums


@lowers("MultiHeadAttention", domain=CONTRIB_DOMAIN)
def multi_head_attention(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2, 3, 5, 6, 7])
    require_dtype(node, [_MASK], [INT32])
    get, given_mask = node.attributes.get, node.input(_MASK)
    if node.input(1) is None or node.input(2) is None or node.input(_CACHE_INDIRECTION) or len(node.outputs) > 3:
        raise Declined("the native MultiHeadAttention takes no packed inputs or beams, and gives no scores")
    if given_mask is not None and given_mask.rank not in (2, 3):
        raise Declined("the native MultiHeadAttention needs a mask of flags")
    heads, penalty = get("num_heads", 0), get("mask_filter_value", MASK_FILTER_VALUE)
    penalize = record(
        lambda xp, score, flag: xp.where(flag.astype(FLOAT32) > 0, score, score + penalty), FLOAT32, INT32
    )

    def emit(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        bias: Tensor | None = None,
        mask: Tensor | None = None,
        attention_bias: Tensor | None = None,
        past_key: Tensor | None = None,
        past_value: Tensor | None = None,
        past_length: int | None = None,
        omitted: None = None,
    ) -> list[Tensor]:
        shapes = map(shape_of, (bias, mask, attention_bias, past_key, past_value))
        used = scalar("past_sequence_length", past_length)
        plan = multi_head_plan(query.shape, key.shape, value.shape, *shapes, heads=heads, past_length=used)
        recorder, parts = query.recorder, [as_heads(x, heads) for x in (query, key, value)]
        if bias is not None:  # Keys and values that are already split into heads include their bias.
            count = 1 if key.ndim == 4 else 3
            parts[:count] = _with_bias(parts[:count], bias)
        presents, scoring = [_cached(plan, past_key, parts[1]), _cached(plan, past_value, parts[2])], Epilogue()
        if get("unidirectional") and plan.queries > 1:
            newest = np.arange(plan.past, plan.past + plan.queries, dtype=FLOAT32)[:, None]
            newest[-1] = plan.keys  # As in the definition, the last query sees all keys.
            scoring = scoring.after(_UP_TO, *map(recorder.tensor, (np.arange(plan.keys, dtype=FLOAT32), newest)))
        if mask is not None:
            scoring = scoring.after(penalize, mask.reshape((mask.shape[0], *[1] * (4 - mask.ndim), *mask.shape[1:])))
        scoring = scoring.after_adding(attention_bias).after(scaling(score_scale(get("scale", 0.0), plan.head_size)))
        out = recorder.empty((plan.batch, plan.queries, heads * plan.value_head_size))
        keys, values = (present[:, :, : plan.keys] for present in presents)
        attend_any(parts[0], keys.moveaxis(-1, -2), values, as_heads(out, heads), scoring, False)
        return [out, *presents]

    return Lowering("attention", emit)
