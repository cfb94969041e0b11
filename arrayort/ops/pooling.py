"""Pools of any spatial rank."""

from collections.abc import Iterator
from itertools import product
from math import inf, prod
from operator import add
from typing import Literal, TypeAlias

from arrayort.array.dtypes import INT64, accumulator, is_integer, limits
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.errors import InvalidArgument
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks import Shape
from arrayort.ops.checks.windows import Windows, global_pool_windows, pool_windows, window_counts
from arrayort.ops.operands import along
from arrayort.ops.padding import padded_for_windows
from arrayort.ops.precision import combined_in_pairs, in_accumulator
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait

Pooling: TypeAlias = Literal["max", "sum"]


@op("MaxPool", since=1, traits=Trait.LAYOUT_SENSITIVE)
def max_pool(
    xp: ArrayModule,
    x: Array,
    *,
    kernel_shape: Shape,
    storage_order: int = 0,
    output_count: int,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array | tuple[Array, Array]:
    windows = pool_windows(
        x.shape,
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        dilations=dilations,
        pads=pads,
        strides=strides,
    )
    y = pooled(xp, x, windows, "max")
    return y if output_count == 1 else (y, _positions_of(xp, y, x, windows, column_major=bool(storage_order)))


@op("AveragePool", since=1, traits=Trait.LAYOUT_SENSITIVE)
def average_pool(
    xp: ArrayModule,
    x: Array,
    *,
    kernel_shape: Shape,
    count_include_pad: int = 0,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    windows = pool_windows(
        x.shape,
        kernel_shape=kernel_shape,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        dilations=dilations,
        pads=pads,
        strides=strides,
    )
    wide = accumulator(x.dtype)
    sums = pooled(xp, x.astype(wide, copy=False), windows, "sum")
    counts = (window_counts(windows, x.shape[2:], axis, bool(count_include_pad)) for axis in range(x.ndim - 2))
    distinct = (count if len(set(count)) > 1 else count[:1] for count in counts)
    divisor = prod(along(xp.asarray(count, dtype=wide), axis, x.ndim) for axis, count in enumerate(distinct, 2))
    return (sums / divisor).astype(x.dtype, copy=False)


@op("LpPool", since=1, traits=Trait.LAYOUT_SENSITIVE)
@in_accumulator
def lp_pool(
    xp: ArrayModule,
    x: Array,
    *,
    p: float = 2,
    kernel_shape: Shape,
    strides: Shape | None = None,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> Array:
    windows = pool_windows(
        x.shape,
        kernel_shape=kernel_shape,
        strides=strides,
        dilations=dilations,
        pads=pads,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
    )
    return pooled(xp, xp.abs(x) ** p, windows, "sum") ** _root(p)


@op("GlobalAveragePool", since=1, traits=Trait.LAYOUT_SENSITIVE)
def global_average_pool(xp: ArrayModule, x: Array) -> Array:
    count = prod(global_pool_windows(x.shape).kernel)
    sums = summed(x, tuple(range(2, x.ndim)), accumulator(x.dtype), keepdims=True)
    return (sums / count).astype(x.dtype, copy=False)


@op("GlobalMaxPool", since=1, traits=Trait.LAYOUT_SENSITIVE)
def global_max_pool(xp: ArrayModule, x: Array) -> Array:
    global_pool_windows(x.shape)
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@op("GlobalLpPool", since=1, traits=Trait.LAYOUT_SENSITIVE)
@in_accumulator
def global_lp_pool(xp: ArrayModule, x: Array, *, p: float = 2) -> Array:
    global_pool_windows(x.shape)
    return summed(xp.abs(x) ** p, tuple(range(2, x.ndim)), keepdims=True) ** _root(p)


def _root(p: float) -> float:
    if p == 0:
        raise InvalidArgument("p must not be 0")
    return 1 / p


def tap_slices(windows: Windows, axis: int) -> Iterator[slice]:
    """For each tap along a spatial axis, where all the windows have it in the padded input."""
    stride, dilation = windows.strides[axis], windows.dilations[axis]
    for tap in range(windows.kernel[axis]):
        stop_if_terminated()
        yield slice(tap * dilation, tap * dilation + windows.output[axis] * stride, stride)


@overridable
def pooled(xp: ArrayModule, x: Array, windows: Windows, pooling: Pooling) -> Array:
    """The "max" or the "sum" of each window. Padding counts for neither."""
    # One axis at a time, which takes the sum of the kernel's sizes in passes rather than their product.
    lowest = limits(x.dtype)[0] if is_integer(x.dtype) else -inf
    y, combine = (
        padded_for_windows(xp, x, windows, lowest if pooling == "max" else 0),
        xp.maximum if pooling == "max" else add,
    )
    for axis in range(x.ndim - 2):
        before = (slice(None),) * (axis + 2)
        y = combined_in_pairs(combine, map(y.__getitem__, ((*before, tap) for tap in tap_slices(windows, axis))))
    return y


def _positions_of(xp: ArrayModule, maxima: Array, x: Array, windows: Windows, column_major: bool) -> Array:
    """Where each window first has its maximum, as an index into all of `x`; -1 for a window that misses `x`."""
    order = (0, 1, *reversed(range(2, x.ndim))) if column_major else tuple(range(x.ndim))
    numbers = xp.arange(x.size, dtype=INT64).reshape([x.shape[axis] for axis in order]).transpose(order)
    values, numbers = padded_for_windows(xp, x, windows, 0), padded_for_windows(xp, numbers, windows, -1)
    found = xp.full(maxima.shape, -1, dtype=INT64)
    for tap in product(*(tap_slices(windows, axis) for axis in range(x.ndim - 2))):
        stop_if_terminated()
        value = values[:, :, *tap]
        found = xp.where((found < 0) & ((value == maxima) | xp.isnan(value)), numbers[:, :, *tap], found)
    return found
