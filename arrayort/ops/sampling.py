"""Reading images between their pixels: GridSample, AffineGrid and DeformConv, of any spatial rank."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from math import prod
from operator import iadd, mul
from typing import Any, NamedTuple

from arrayort import errors
from arrayort.array.dtypes import INT64, is_integer, limits
from arrayort.array.protocol import Array, ArrayModule
from arrayort.interruption import stop_if_terminated
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.sampling import affine_grid_sizes, check_deformation, checked_grid_mode
from arrayort.ops.checks.windows import conv_windows
from arrayort.ops.operands import along, shape_of
from arrayort.ops.padding import pad
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import op
from arrayort.ops.resize import cubic_weight
from arrayort.ops.traits import Trait

# The slope of the cubic kernel at a distance of one pixel.
_CUBIC_SLOPE = -0.75
# No kernel reaches a pixel from this far away.
_OUT_OF_REACH = 3


class Tap(NamedTuple):
    """For each point, one pixel's position along an axis and its share of the result."""

    pixel: Array
    weight: Array


def weighted_corners(pixels: Array, images: Array, taps: Sequence[Sequence[Tap]]) -> Iterator[Array]:
    """The terms [*points, channels] of an interpolation, one for each choice of a tap on every axis.

    `pixels` is [batch, *spatial, channels], and `images` tells which of the batch each point lies in.
    """
    for corner in product(*taps):
        stop_if_terminated()
        yield pixels[images, *(tap.pixel for tap in corner)] * reduce(mul, (tap.weight for tap in corner))[..., None]


def channels_last(x: Array) -> Array:
    """A copy in which each pixel's channels lie together, and so are gathered at once."""
    return x.transpose(0, *range(2, x.ndim), 1).copy()


def _sampled(
    xp: ArrayModule, x: Array, coordinates: Sequence[Array], mode: str, padding_mode: str, align_corners: bool
) -> Array:
    """`x` at points [batch, *points] in pixels, one array for each spatial axis, as [batch, *points, channels]."""
    check_size((*coordinates[0].shape, x.shape[1]), x.dtype.itemsize)
    margins = [int(padding_mode == "zeros")] * len(coordinates)
    pixels = channels_last(pad(xp, x, [0, 0, *margins] * 2))
    images = along(xp.arange(len(x)), 0, coordinates[0].ndim)
    taps = [
        _taps(xp, positions, size, mode, padding_mode, align_corners)
        for positions, size in zip(coordinates, x.shape[2:], strict=True)
    ]
    if mode == "nearest":
        return pixels[images, *(tap.pixel for (tap,) in taps)]
    return reduce(iadd, weighted_corners(widen(pixels), images, taps))


def _taps(xp: ArrayModule, positions: Array, size: int, mode: str, padding_mode: str, align_corners: bool) -> list[Tap]:
    def index(whole: Array) -> Array:
        if padding_mode == "zeros":  # The image has a margin of one pixel.
            return xp.fmax(whole + 1, 0).clip(0, size + 1).astype(INT64)
        if padding_mode == "reflection":
            period = max(2 * (size - 1), 1) if align_corners else 2 * size
            whole = whole % period
            whole = xp.minimum(whole, period - whole - int(not align_corners))
        return xp.fmax(whole, 0).clip(0, size - 1).astype(INT64)  # fmax takes NaN to a pixel too.

    if padding_mode != "reflection":  # Keeps the weights finite at infinity.
        positions = positions.clip(-_OUT_OF_REACH, size + _OUT_OF_REACH)
    if mode == "nearest":
        return [Tap(index(xp.rint(positions)), positions)]
    below = xp.floor(positions)
    rest = positions - below
    if mode == "linear":
        return [Tap(index(below), 1 - rest), Tap(index(below + 1), rest)]
    return [Tap(index(below + step), cubic_weight(xp, _CUBIC_SLOPE, xp.abs(rest - step))) for step in range(-1, 3)]


@op("GridSample", since=16, traits=Trait.LAYOUT_SENSITIVE | Trait.USES_FLOAT64_FOR_INTEGERS)
def grid_sample(
    xp: ArrayModule, x: Array, grid: Array, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Array:
    mode = checked_grid_mode(x.shape, grid.shape, mode, padding_mode)
    if x.dtype.hasobject and mode != "nearest":
        raise errors.NotImplemented("strings can only be sampled in mode 'nearest'")
    coordinates = []
    for axis, size in enumerate(x.shape[2:], 1):
        shifted = widen(grid[..., -axis]) + 1  # The grid lists the innermost axis first.
        coordinates.append(shifted / 2 * (size - 1) if align_corners else (shifted * size - 1) / 2)
    y = _sampled(xp, x, coordinates, mode, padding_mode, bool(align_corners))
    if mode == "cubic" and is_integer(x.dtype):  # The kernel overshoots.
        y = y.clip(*limits(x.dtype))
    return y.transpose(0, -1, *range(1, y.ndim - 1)).astype(x.dtype, copy=False)


@op("AffineGrid", since=20, host=("size",))
@in_accumulator
def affine_grid(xp: ArrayModule, theta: Array, size: Sequence[int], *, align_corners: int = 0) -> Array:
    sizes = affine_grid_sizes(theta.shape, size)
    check_size((len(theta), *sizes, len(sizes)), theta.dtype.itemsize)
    columns = theta.reshape(len(theta), *[1] * len(sizes), *theta.shape[1:])
    grid = columns[..., -1]
    for axis, count in enumerate(sizes, 1):
        doubled = 2 * xp.arange(count, dtype=theta.dtype)
        positions = (doubled / max(count - 1, 1) if align_corners else (doubled + 1) / count) - 1
        grid = grid + along(positions, axis, grid.ndim) * columns[..., -1 - axis]
    return grid


@op("DeformConv", since=19, traits=Trait.LAYOUT_SENSITIVE | Trait.MULTIPLIES)
@in_accumulator
def deform_conv(
    xp: ArrayModule,
    x: Array,
    w: Array,
    offset: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    dilations: Shape | None = None,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    placement: dict[str, Any] = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    windows = conv_windows(x.shape, w.shape, shape_of(bias), group=group, **placement)
    check_deformation(x.shape, offset.shape, shape_of(mask), windows, offset_group)
    (batch, channels, *sizes), rank = x.shape, x.ndim - 2
    # Each offset group is sampled as an image of its own, at points [images, *kernel, *output].
    images = batch * offset_group
    offsets = widen(offset).reshape(images, *windows.kernel, rank, prod(windows.output))
    coordinates = []
    for axis in range(rank):
        taps = along(xp.arange(windows.kernel[axis], dtype=x.dtype), axis, 2 * rank) * windows.dilations[axis]
        starts = along(xp.arange(windows.output[axis], dtype=x.dtype), axis, rank) * windows.strides[axis]
        shifts = offsets[..., axis, :].reshape(images, *windows.kernel, *windows.output)
        coordinates.append(taps + starts - windows.pads_begin[axis] + shifts)
    patches = _sampled(xp, x.reshape(images, channels // offset_group, *sizes), coordinates, "linear", "zeros", False)
    if mask is not None:
        patches *= widen(mask).reshape(*patches.shape[:-1], 1)
    depth = prod(w.shape[1:])
    columns = patches.transpose(0, -1, *range(1, patches.ndim - 1)).reshape(batch, group, depth, prod(windows.output))
    y = xp.matmul(widen(w).reshape(group, len(w) // group, depth), columns).reshape(batch, len(w), *windows.output)
    return y if bias is None else y + along(widen(bias), 1, y.ndim)
