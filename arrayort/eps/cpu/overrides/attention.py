"""Attention of float32, whose scores never leave the cache."""

from collections.abc import Callable
from typing import Any

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.single_query import attend_any
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.attention_steps import attended_heads
from arrayort.ops.checks import Shape
from arrayort.ops.dot_product_attention import attended

Scoring = Callable[[LazyArray], LazyArray]


def _result(xp: LazyModule, shape: Shape) -> Tensor:
    """A result whose heads lie side by side in memory, so that the Transpose and Reshape that join them are views."""
    order = list(range(len(shape)))
    if len(shape) > 3:
        order[-3], order[-2] = order[-2], order[-3]
    xp.used("attention")
    return xp.recorder.empty(shape, order=order)


@overrides(attended)
def _attended(
    xp: LazyModule,
    query: LazyArray,
    key_t: LazyArray,
    value: LazyArray,
    shape: Shape,
    scoring: Scoring,
    nan_to_zero: bool,
) -> Any:
    if query.dtype != FLOAT32 or (epilogue := xp.as_epilogue(scoring, shape, FLOAT32)) is None:
        return NotImplemented
    *batch, queries, keys = shape
    rows = query.tensor().broadcast_to((*query.shape[:-2], queries, query.shape[-1]))
    out = _result(xp, (*batch, queries, value.shape[-1]))
    attend_any(rows, key_t.tensor().broadcast_to((*key_t.shape[:-1], keys)), value.tensor(), out, epilogue, nan_to_zero)
    return xp.from_tensor(out)


@overrides(attended_heads)
def _attended_heads(
    xp: LazyModule, query: LazyArray, key: LazyArray, value: LazyArray, scale: float, scoring: Scoring
) -> Any:
    (batch, heads, queries, _), (_, groups, keys, _) = query.shape, key.shape
    shape = (batch, heads, queries, keys)
    if query.dtype != FLOAT32 or (epilogue := xp.as_epilogue(lambda x: scoring(x * scale), shape, FLOAT32)) is None:
        return NotImplemented

    def grouped(x: Tensor) -> Tensor:
        """The heads that share a key head get an axis of their own."""
        return x.reshape((batch, groups, x.shape[1] // groups, *x.shape[2:]))

    out = _result(xp, (batch, heads, queries, value.shape[3]))
    q, k, v = (grouped(x.tensor()) for x in (query, key, value))
    attend_any(q, k.moveaxis(-1, -2), v, grouped(out), epilogue.reshape((*q.shape[:-1], keys)), False)
    return xp.from_tensor(out)
