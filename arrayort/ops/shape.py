"""Operators that read a tensor's shape and none of its values."""

from math import prod

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.registry import Kind, op


@op("Shape", since=1, kind=Kind.SHAPE)
def shape(xp: ArrayModule, x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return xp.asarray(x.shape[start:end], dtype=INT64)


@op("Size", since=1, kind=Kind.SHAPE)
def size(xp: ArrayModule, x: Array) -> Array:
    return xp.asarray(prod(x.shape), dtype=INT64)
