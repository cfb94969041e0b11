"""Tensors of bytes whose scale and zero point are known at load, and products of them."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT8, UINT8, to_onnx
from arrayort.array.protocol import Array, DType
from arrayort.graph.emitting import Emit, standard
from arrayort.graph.ir import Value
from arrayort.ops.quantized_products import EXACT_DEPTH
from arrayort.optimize.rewriting import Declined

UNKNOWN_STEPS = Declined("its operands are not bytes with constant float32 scales and zero points that fit them")


class Steps(NamedTuple):
    """A scale and a zero point. Each is one number, or a vector with a number for each channel."""

    scale: Array
    zero_point: Array


class Bytes(NamedTuple):
    data: Value | Emit
    steps: Steps

    def dequantized(self) -> Emit:
        return standard("DequantizeLinear", self.data, *self.steps)


def _parameter(value: Value | None, dtype: DType, channels: int) -> Array | None:
    if value is None or value.constant is None or value.dtype != dtype or value.shape not in ((), (1,), (channels,)):
        return None
    return value.constant.reshape(()) if value.constant.size == 1 else value.constant


def steps_of(dtype: DType | None, scale: Value | None, zero_point: Value | None, channels: int = 1) -> Steps | None:
    if dtype is None or dtype not in (INT8, UINT8):
        return None
    scales = _parameter(scale, FLOAT32, channels)
    zeros = np.zeros((), dtype) if zero_point is None else _parameter(zero_point, dtype, channels)
    return None if scales is None or zeros is None else Steps(scales, zeros)


def bytes_of(x: Value | None, scale: Value | None, zero_point: Value | None) -> Bytes | None:
    """A quantised tensor that has a single scale and zero point, or None."""
    return None if x is None or (steps := steps_of(x.dtype, scale, zero_point)) is None else Bytes(x, steps)


def bias_of(bias: Value | None, dtype: DType, channels: int) -> Array | Declined | None:
    """The bias as floats, if it is a constant with a value for each channel."""
    if bias is None:
        return None
    if bias.constant is None or bias.dtype != dtype or bias.shape != (channels,):
        return Declined("its bias is not a constant with one value for each channel")
    return bias.constant.astype(FLOAT32, copy=False)


def sums_of(op_type: str, x: Bytes, weights: Value | Array, steps: Steps, **attributes: Any) -> Emit:
    """The sums that ConvInteger or MatMulInteger gives, cast to floats."""
    sums = standard(op_type, x.data, weights, x.steps.zero_point, steps.zero_point, **attributes)
    return standard("Cast", sums, to=to_onnx(FLOAT32))


def suits_floats(filters: Array) -> bool:
    """Whether the filters are small and read fewer than four channels. Floats hold such sums exactly."""
    return filters.shape[1] < 4 and prod(filters.shape[1:]) <= (EXACT_DEPTH if filters.shape[1] == 1 else 32)


def by_channel(vector: Array, filters: Array) -> Array:
    """Reshapes a per-channel vector to broadcast against the convolution's result."""
    return vector.reshape(vector.shape + (1,) * (filters.ndim - 2) * vector.ndim)
