"""Convolutions of float32. They compute in NHWC, and hand on their results as NCHW views of that memory."""

from dataclasses import replace
from math import prod
from operator import mul
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import winograd
from arrayort.eps.cpu.kernels.arithmetic import FLOATS, Arithmetic
from arrayort.eps.cpu.kernels.narrowing import bfloat16_bits
from arrayort.eps.cpu.kernels.padding import padded
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.kernels.windows import by_pixel, per_channel
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.eps.cpu.overrides.winograd_choice import patch_side
from arrayort.ops.checks import Shape
from arrayort.ops.checks.windows import Windows
from arrayort.ops.convolution import convolved

_WIDEST_GROUPED_WINDOW = 7  # Its taps are unrolled for each channel of a group.


def by_group(x: Tensor, groups: int) -> Tensor:
    """[..., C] as [groups, ..., C / groups]."""
    return x.reshape((*x.shape[:-1], groups, x.shape[-1] // groups)).moveaxis(-2, 0)


def window_view(x: Tensor, windows: Windows, positions: Shape) -> Tensor:
    """Views [groups, N, *spatial, C] as [groups, N, *positions, *taps, C]. The caller ensures that the windows fit."""
    steps = x.strides[2:-1]
    strides = (*x.strides[:2], *map(mul, steps, windows.strides), *map(mul, steps, windows.dilations), x.strides[-1])
    return x.restrided((*x.shape[:2], *positions, *windows.kernel, x.shape[-1]), strides)


def padded_image(x: Tensor, windows: Windows, zero: Tensor | None = None) -> Tensor:
    """The image as [N, *spatial, C], with its pads filled."""
    if not any(windows.pads_begin + windows.pads_end):
        return x.moveaxis(1, -1).with_dense_lines()
    sizes = map(sum, zip(windows.pads_begin, x.shape[2:], windows.pads_end, strict=True))
    return padded(x.moveaxis(1, -1), (x.shape[0], *sizes, x.shape[1]), (0, *windows.pads_begin, 0), zero)


def multiply_patches(
    image: Tensor, panels: Tensor, windows: Windows, epilogue: Formula, arithmetic: Arithmetic = FLOATS
) -> Tensor:
    """`image` is [groups, N, *spatial, C] with its pads filled. The epilogue and the result are [N, C, *spatial]."""
    groups, (batch, channels, *sizes) = image.shape[0], epilogue.shape
    out, pixels = image.recorder.empty((batch, *sizes, channels), epilogue.dtype), batch * prod(sizes)
    matrices = by_group(out.reshape((pixels, channels)), groups)
    epilogue = by_pixel(epilogue).reshape((pixels, groups, channels // groups)).transpose((1, 0, 2))
    patches = Rows(window_view(image, windows, windows.output), 1, 1 + len(sizes))
    multiply(patches, panels, matrices, epilogue, arithmetic, fixed_depth=arithmetic is FLOATS)
    return out.moveaxis(-1, 1)


def is_depthwise(w: LazyArray, groups: int) -> bool:
    return w.shape[:2] == (groups, 1) and groups > 1 and w.ndim <= 4


def _has_narrow_groups(xp: LazyModule, w: LazyArray, groups: int) -> bool:
    """Whether several groups fit in one vector, of which a product would fill only one group's lanes."""
    size, is_small = w.shape[1], w.ndim <= 4 and max(w.shape[2:]) <= _WIDEST_GROUPED_WINDOW
    fits = groups > 1 and len(w) == groups * size and size in (2, 4, 8) and size < xp.recorder.target.lanes
    return fits and is_small and xp.is_weight(w)


def depthwise_filters(xp: LazyModule, w: LazyArray) -> Tensor:
    """[*window, the channels of a group, C]."""
    return w.transpose([*range(2, w.ndim), 1, 0]).tensor(in_c_order=True)


def _direct_panels(xp: LazyModule, w: LazyArray, *, groups: int, narrow: bool) -> Tensor:
    panels = pack(w.tensor().moveaxis(1, -1).reshape((groups, len(w) // groups, prod(w.shape[1:]))).moveaxis(1, 2))
    return bfloat16_bits(panels) if narrow else panels


def _winograd_panels(xp: LazyModule, w: LazyArray, *, side: int) -> Tensor:
    return winograd.pack_filters(w.tensor(), side)


def _is_finite(w: Array) -> bool:
    return bool(np.isfinite(w).all())


def _depthwise(xp: LazyModule, x: Tensor, w: LazyArray, windows: Windows, shape: Shape) -> LazyArray:
    # The kernel skips the pads. That equals multiplying by the pads' zeros only if all weights are finite.
    is_weight = xp.is_weight(w)
    skips_pads, filters = is_weight and xp.answer(_is_finite, w), xp.prepared(depthwise_filters, w)

    def finish(epilogue: Formula) -> Tensor:
        if skips_pads:
            return per_channel(x, windows, "weighted", filters, epilogue)
        none, image = (0,) * (x.ndim - 2), padded_image(x, windows).moveaxis(-1, 1)
        unpadded = replace(windows, pads_begin=none, pads_end=none)
        return per_channel(image, unpadded, "weighted", filters, epilogue, fixed_window=is_weight)

    return xp.deferred("convolution", shape, FLOAT32, finish)


@overrides(convolved)
def _convolved(xp: LazyModule, image: LazyArray, w: LazyArray, windows: Windows, groups: int) -> Any:
    if image.dtype != FLOAT32:
        return NotImplemented
    x, recorder, is_weight = image.tensor(), xp.recorder, xp.is_weight(w)
    shape, side = (image.shape[0], len(w), *windows.output), 0
    if is_depthwise(w, groups) or _has_narrow_groups(xp, w, groups):
        return _depthwise(xp, x, w, windows, shape)
    if (
        is_weight
        and recorder.winograd
        and not xp.must_be_exact
        and {groups, *windows.strides, *windows.dilations} == {1}
    ):
        side = xp.answer(patch_side, w)
    panels = xp.prepared(_direct_panels, w, groups=groups, narrow=is_weight and recorder.bfloat16 and not side)
    transformed = xp.prepared(_winograd_panels, w, side=side) if side else None

    def finish(epilogue: Formula) -> Tensor:
        if transformed is None:
            return multiply_patches(by_group(padded_image(x, windows), groups), panels, windows, epilogue)
        out = recorder.empty((shape[0], *shape[2:], shape[1]), epilogue.dtype)
        winograd.convolve(x.moveaxis(1, -1), (panels, transformed), side, windows.pads_begin, out, by_pixel(epilogue))
        return out.moveaxis(-1, 1)

    return xp.deferred("convolution", shape, FLOAT32, finish)
