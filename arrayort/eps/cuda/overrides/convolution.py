"""Convolutions and pools. A result keeps its channels last in memory if its kernel put them there.

16-bit convolutions always do: a row of their matrices is then a pixel's channels, which tensor cores can read aligned.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32, accumulator
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cuda.geometry import WIDEST, Divisor, ceil_div
from arrayort.eps.cuda.overrides.operands import FLOATS, dense, narrowed
from arrayort.eps.cuda.overrides.products import as_cublas_takes, multiply, with_epilogue
from arrayort.eps.cuda.overrides.table import overrides
from arrayort.eps.cuda.walks import walk
from arrayort.ops.checks.windows import Windows
from arrayort.ops.convolution import convolved
from arrayort.ops.pooling import Pooling, pooled

MOST_RANK = 5  # As in windows.cuh.
# Unfolding repeats each value once per tap, so a large batch is unfolded in parts of about this many elements.
_MOST_UNFOLDED = 2**28


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def is_depthwise(w: LazyArray, groups: int) -> bool:
    return w.shape[:2] == (groups, 1)


def _each_window(
    kernel: str, x: Tensor, windows: Windows, groups: int, is_last: bool, variant: Any, **more: Any
) -> None:
    """`is_last` says that the channels of the result lie last in memory."""
    (batch, channels, *sizes), vector = x.shape, min(WIDEST // x.dtype.itemsize, 8) if is_last else 1
    channels //= groups

    def in_three_axes(values: Any, filler: int) -> Shape:
        return (*[filler] * (MOST_RANK - x.ndim), *values)

    packs = ceil_div(channels, vector)
    x.recorder.each(
        *(kernel, batch * groups * packs * prod(windows.output), {"T": x.dtype, "VECTOR": vector, **variant}),
        x=x,
        strides=(x.strides[0], x.strides[1] * channels, x.strides[1], *in_three_axes(x.strides[2:], 0)),
        channels=channels,
        packs=Divisor(packs),
        groups=Divisor(groups),
        input=in_three_axes(sizes, 1),
        output=tuple(map(Divisor, in_three_axes(windows.output, 1))),
        kernel_sizes=in_three_axes(windows.kernel, 1),
        steps=in_three_axes(windows.strides, 1),
        dilations=in_three_axes(windows.dilations, 1),
        pads=in_three_axes(windows.pads_begin, 0),
        **more,
    )


def _slid(x: Tensor, windows: Windows, filters: Tensor | None, is_maximum: bool, epilogue: Formula) -> Tensor:
    is_last = x.strides[1] == 1 and x.shape[1] > 1
    out = x.recorder.empty(epilogue.shape, epilogue.dtype, channels_last(x.ndim) if is_last else None)
    y = walk(epilogue, out, images=[0], channels=[1], windows=range(2, x.ndim))
    _each_window("slide", x, windows, 1, is_last, {"IS_MAXIMUM": is_maximum}, y=y, filters=filters)
    return out


@overrides(pooled)
def _pooled(xp: LazyModule, x: LazyArray, windows: Windows, pooling: Pooling) -> Any:
    if x.dtype not in FLOATS or x.ndim > MOST_RANK:
        return NotImplemented
    image, shape = narrowed(x)[0].tensor(), (*x.shape[:2], *windows.output)
    y = xp.deferred("pool", shape, FLOAT32, lambda epilogue: _slid(image, windows, None, pooling == "max", epilogue))
    return y.astype(x.dtype, copy=False)


def unfolded(x: Tensor, windows: Windows, groups: int, is_last: bool, zero: Tensor | None = None) -> Tensor:
    """As [images, groups, channels * taps, windows], or if `is_last` as [groups, images * windows, taps * channels]."""
    (batch, channels, *sizes), taps, count = x.shape, prod(windows.kernel), prod(windows.output)
    channels //= groups
    if taps == prod(windows.strides) == 1 and windows.output == tuple(sizes):
        if is_last:
            return x.moveaxis(1, -1).reshape((batch * count, groups, channels)).moveaxis(1, 0)
        return x.reshape((batch, groups, channels, count))
    order = (1, 0, 4, 3, 2) if is_last else range(5)
    y = x.recorder.empty((batch, groups, channels, taps, count), x.dtype, order)
    _each_window("unfold", x, windows, groups, is_last, {}, y=y, y_strides=y.strides, zero=zero)
    shape = (groups, batch * count, taps * channels) if is_last else (batch, groups, channels * taps, count)
    return y.transpose(order).reshape(shape)


def batch_parts(x: Tensor, windows: Windows) -> Iterator[tuple[int, int]]:
    """The first image and the count of each part that is unfolded at once."""
    batch, size = x.shape[0], x.shape[1] * prod(windows.kernel) * prod(windows.output)
    if batch * size <= _MOST_UNFOLDED:
        yield 0, batch
        return
    step = max(_MOST_UNFOLDED // size, 1)
    yield from ((first, min(step, batch - first)) for first in range(0, batch, step))


@overrides(convolved)
def _convolved(xp: LazyModule, image: LazyArray, w: LazyArray, windows: Windows, groups: int) -> Any:
    if image.ndim > MOST_RANK or not w.size:
        return NotImplemented
    shape, rank, per_group = (image.shape[0], len(w), *windows.output), image.ndim, len(w) // groups
    if is_depthwise(w, groups) and image.dtype == FLOAT32:
        image, w = narrowed(image, w)
        x, taps = image.tensor(), dense(xp.moveaxis(w, 0, -1))
        return xp.deferred("depthwise convolution", shape, FLOAT32, lambda y: _slid(x, windows, taps, False, y))

    image, w = as_cublas_takes(image, w)
    x, is_last = image.tensor(), image.itemsize == 2 or xp.recorder.settings.prefer_nhwc
    filters = dense(w.transpose(channels_last(rank)) if is_last else w).reshape((groups, per_group, prod(w.shape[1:])))

    def product(dtype: DType) -> Tensor:
        out, count = xp.recorder.empty(shape, dtype, channels_last(rank) if is_last else None), prod(windows.output)
        for first, images in batch_parts(x, windows):
            patches, part = unfolded(x.part(0, first, images), windows, groups, is_last), out.part(0, first, images)
            if is_last:
                pixels = part.moveaxis(1, -1).reshape((images * count, groups, per_group))
                multiply(patches, filters.moveaxis(1, 2), pixels.moveaxis(1, 0))
            else:
                multiply(filters, patches, part.reshape((images, groups, per_group, count)))
        return out

    kernel = "convolution, channels last" if is_last else "convolution"
    return xp.deferred(kernel, shape, accumulator(x.dtype), lambda epilogue: with_epilogue(product, x.dtype, epilogue))
