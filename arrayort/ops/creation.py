"""Operators that make a tensor from a description of it."""

from collections.abc import Sequence
from math import ceil, isfinite
from sys import float_info

from arrayort.array.dtypes import FLOAT32, INT64, accumulator, from_onnx, is_integer
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import InvalidArgument
from arrayort.limits import check_size
from arrayort.ops.checks.arguments import scalar, sizes, whole
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.operands import along
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@op("ConstantOfShape", since=9, host=("shape",), light=True)
def constant_of_shape(xp: ArrayModule, shape: Sequence[int], *, value: Array | None = None) -> Array:
    fill, dtype = (0, FLOAT32) if value is None else (scalar("value", value.ravel().tolist()), value.dtype)
    return xp.broadcast_to(xp.full((), fill, dtype=dtype), sizes("shape", shape))


@op("Range", since=11, host=("limit", "delta"), reads=("start",), varies=True, traits=Trait.JUMPS)
def range_(xp: ArrayModule, start: Array, limit: float, delta: float, *, stash_type: int = 1) -> Array:
    """`start` stays an array, to give the result its type."""
    first, limit, delta = (
        scalar("start", xp.to_host(start).tolist()),
        scalar("limit", limit),
        scalar("delta", delta),
    )
    if delta == 0 or not all(map(isfinite, (first, limit, delta))):
        raise InvalidArgument(f"cannot count from {first} to {limit} in steps of {delta}")
    if is_integer(start.dtype):
        count, wide = -((first - limit) // delta), INT64
    else:
        count = ceil(min(max((limit - first) / delta, 0), float_info.max))  # The quotient may overflow.
        wide = start.dtype if accumulator(start.dtype) == start.dtype else from_onnx(stash_type)
    y: Array = xp.arange(max(count, 0)).astype(wide, copy=False)
    if delta != 1:
        y *= delta
    if delta != 1 or first != 0:
        y += first
    return y.astype(start.dtype, copy=False)


@op("EyeLike", since=9)
def eye_like(xp: ArrayModule, x: Array, *, dtype: int | None = None, k: int = 0) -> Array:
    if x.ndim != 2:
        raise InvalidArgument(f"the input must be a matrix, but has shape {list(x.shape)}")
    return (diagonal_numbers(xp, *x.shape) == k).astype(x.dtype if dtype is None else from_onnx(dtype))


@op("OneHot", since=9, host=("depth",), traits=Trait.JUMPS)
def one_hot(xp: ArrayModule, indices: Array, depth: float, values: Array, *, axis: int = -1) -> Array:
    classes = whole("depth", scalar("depth", depth))
    if classes < 1:
        raise InvalidArgument(f"depth must be positive, not {classes}")
    if values.shape != (2,):
        raise InvalidArgument(f"values must be [off, on], but have shape {list(values.shape)}")
    axis = checked_axis(axis, indices.ndim + 1)
    hot = indices.astype(INT64, copy=False).reshape(*indices.shape[:axis], 1, *indices.shape[axis:])
    check_size((*indices.shape, classes), values.dtype.itemsize)
    is_on = xp.where(hot < 0, hot + classes, hot) == along(xp.arange(classes), axis, hot.ndim)
    return xp.where(is_on, values[1:], values[:1])


def diagonal_numbers(xp: ArrayModule, rows: int, columns: int) -> Array:
    """The diagonal that each element of a matrix lies on: 0 for the main one, and positive above it."""
    check_size((rows, columns), INT64.itemsize)
    return xp.arange(columns) - xp.arange(rows)[:, None]
