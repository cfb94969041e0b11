"""Exact integer convolutions, on bytes or int16. Depthwise filters use floats, which hold their short sums exactly."""

from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32, INT8, INT16, INT32
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.arithmetic import INT16_PAIRS
from arrayort.eps.cpu.kernels.narrowing import as_words
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.windows import per_channel
from arrayort.eps.cpu.overrides.convolution import (
    by_group,
    depthwise_filters,
    is_depthwise,
    multiply_patches,
    padded_image,
)
from arrayort.eps.cpu.overrides.quantized import BYTES, arithmetic_on_bytes, centred, weight_sums
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.checks.windows import Windows
from arrayort.ops.quantized_products import EXACT_DEPTH, integer_convolution


def _depthwise_filters(xp: LazyModule, w: LazyArray, zero_point: LazyArray | None) -> Tensor:
    return depthwise_filters(xp, centred(w, zero_point, FLOAT32))


def _panels(xp: LazyModule, w: LazyArray, zero_point: LazyArray | None, *, groups: int, dtype: DType) -> Tensor:
    words = as_words(xp.moveaxis(centred(w, zero_point, dtype), 1, -1).tensor(in_c_order=True))
    return pack(words.reshape((groups, len(w) // groups, prod(words.shape[1:]))).moveaxis(1, 2))


@overrides(integer_convolution)
def _integer_convolution(
    xp: LazyModule,
    x: LazyArray,
    w: LazyArray,
    x_zero: LazyArray | None,
    w_zero: LazyArray | None,
    windows: Windows,
    groups: int,
) -> Any:
    if x.dtype not in BYTES or w.dtype not in BYTES:
        return NotImplemented
    shape, kernel = (len(x), len(w), *windows.output), "integer convolution"

    def widened(dtype: DType) -> Tensor:
        return xp.moveaxis(centred(x, x_zero, dtype), 1, -1).tensor(in_c_order=True).moveaxis(-1, 1)

    if is_depthwise(w, groups) and prod(w.shape[2:]) <= EXACT_DEPTH:
        floats, filters, is_weight = widened(FLOAT32), xp.prepared(_depthwise_filters, w, w_zero), xp.is_weight(w)

        def slide(epilogue: Formula) -> Tensor:
            return per_channel(floats, windows, "weighted", filters, epilogue, fixed_window=is_weight)

        return xp.deferred(kernel, shape, FLOAT32, slide).astype(INT32)

    in_bytes = arithmetic_on_bytes(xp, x, w, w_zero) if groups == 1 else None
    panels = xp.prepared(_panels, w, w_zero, groups=groups, dtype=INT8 if in_bytes else INT16)
    if in_bytes:
        image = padded_image(x.tensor(), windows, None if x_zero is None else x_zero.tensor())
    else:
        image = padded_image(widened(INT16), windows)

    def finish(epilogue: Formula) -> Tensor:
        return multiply_patches(as_words(by_group(image, groups)), panels, windows, epilogue, in_bytes or INT16_PAIRS)

    sums = xp.deferred(kernel, shape, INT32, finish)
    if not in_bytes or x_zero is None:
        return sums
    totals = xp.from_tensor(xp.prepared(weight_sums, w, w_zero, axes=tuple(range(1, w.ndim))))
    return sums - totals.reshape(len(w), *[1] * (x.ndim - 2)) * x_zero.astype(INT32)
