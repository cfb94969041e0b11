"""Exact integer products: on bytes where the CPU cannot saturate, and else on int16."""

from math import prod
from typing import Any

import numpy as np

from arrayort.array.checks import matmul_shape
from arrayort.array.dtypes import FLOAT32, INT8, INT16, INT32, UINT8
from arrayort.array.protocol import Array, DType
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.arithmetic import INT16_PAIRS, SMALL_WEIGHT, Arithmetic, byte_arithmetic
from arrayort.eps.cpu.kernels.narrowing import as_words, pack_words
from arrayort.eps.cpu.kernels.quantized_rows import quantize_rows
from arrayort.eps.cpu.overrides.matmul import product
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.quantized_products import integer_product
from arrayort.ops.quantized_rows import quantized_rows

BYTES = (INT8, UINT8)


def centred(x: LazyArray, zero_point: LazyArray | None, dtype: DType) -> LazyArray:
    """`x` minus its zero point, as `dtype`, which must hold every difference."""
    return (x if zero_point is None else x.astype(INT16) - zero_point.astype(INT16)).astype(dtype)


def _centred_range(w: Array, zero_point: Array | None) -> tuple[bool, bool]:
    """Whether the weights minus their zero points fit in int8, and whether they are within SMALL_WEIGHT."""
    zeros = np.broadcast_to(0 if zero_point is None else zero_point, w.shape)
    alike = tuple([axis for axis, stride in enumerate(zeros.strides) if not stride])
    zeros = zeros[tuple([slice(None if stride else 1) for stride in zeros.strides])].astype(INT32)
    low, high = (w.min(alike, keepdims=True) - zeros).min(), (w.max(alike, keepdims=True) - zeros).max()
    return bool(low >= -128 and high <= 127), bool(max(-low, high) <= SMALL_WEIGHT)


def arithmetic_on_bytes(xp: LazyModule, x: LazyArray, w: LazyArray, w_zero: LazyArray | None) -> Arithmetic | None:
    """A way to multiply the operands as bytes, or None if they must be widened."""
    if x.dtype != UINT8 or not w.size or not xp.is_weight(w, w_zero):
        return None
    are_bytes, are_small = xp.answer(_centred_range, w, w_zero)
    return byte_arithmetic(xp.recorder.target, are_small) if are_bytes else None


def weight_sums(xp: LazyModule, w: LazyArray, zero_point: LazyArray | None, *, axes: tuple[int, ...]) -> Tensor:
    """The sums of the centred weights. They correct for the rows' zero point, so the rows need not be centred."""
    return centred(w, zero_point, INT32).sum(axes, INT32).tensor(in_c_order=True)


def _panels(xp: LazyModule, b: LazyArray, zero_point: LazyArray | None, *, dtype: DType) -> Tensor:
    return pack_words(centred(b, zero_point, dtype).mT.tensor(in_c_order=True))


@overrides(integer_product)
def _integer_product(
    xp: LazyModule, a: LazyArray, b: LazyArray, a_zero: LazyArray | None, b_zero: LazyArray | None
) -> Any:
    if a.dtype not in BYTES or b.dtype not in BYTES:
        return NotImplemented
    in_bytes = arithmetic_on_bytes(xp, a, b, b_zero) if b.ndim == 2 else None
    panels = xp.prepared(_panels, b, b_zero, dtype=INT8 if in_bytes else INT16)
    rows = a.tensor() if in_bytes else centred(a, a_zero, INT16).tensor(in_c_order=True)

    def finish(epilogue: Formula) -> Tensor:
        return product(as_words(rows), panels, epilogue, in_bytes or INT16_PAIRS)

    sums = xp.deferred("integer product", matmul_shape(a.shape, b.shape), INT32, finish)
    if not in_bytes or a_zero is None:
        return sums
    return sums - xp.from_tensor(xp.prepared(weight_sums, b, b_zero, axes=(0,))) * a_zero.astype(INT32)


@overrides(quantized_rows)
def _quantized_rows(xp: LazyModule, x: LazyArray, centres: LazyArray, factors: LazyArray) -> Any:
    if x.dtype != FLOAT32:
        return NotImplemented
    xp.used("row quantiser")
    matrix, per_row = x.reshape(prod(x.shape[:-1]), x.shape[-1]).tensor(), (*x.shape[:-1], 1)
    results = quantize_rows(matrix, centres.tensor(), factors.tensor())
    shapes = x.shape, per_row, per_row
    return tuple(xp.from_tensor(result.reshape(shape)) for result, shape in zip(results, shapes, strict=True))
