"""Small codes packed into words, with the least significant bit or digit first."""

import numpy as np
from onnx import TensorProto

from arrayort.array.dtypes import INT64, UINT8, from_onnx
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.packing import check_word_count, checked_packing
from arrayort.ops.registry import op


@op("Pack", since=29, host_only=True)
def pack(
    xp: ArrayModule,
    x: Array,
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
    output_type: int = TensorProto.UINT8,
) -> Array:
    packing, axis, word = checked_packing(bits, radix, group_size), checked_axis(axis, x.ndim), from_onnx(output_type)
    codes, word_bits = x.shape[axis], 8 * word.itemsize
    groups = _joined(x.swapaxes(axis, -1), packing.groups(codes), packing.group_size, packing.radix, INT64)
    stream = _digits(groups, packing.width, 2)
    return _joined(stream, packing.words(codes, word_bits), word_bits, 2, word).swapaxes(axis, -1)


@op("Unpack", since=29, host=("count",), host_only=True)
def unpack(
    xp: ArrayModule,
    x: Array,
    count: int | list[int],
    *,
    axis: int = -1,
    bits: int | None = None,
    radix: int | None = None,
    group_size: int | None = None,
) -> Array:
    packing, axis = checked_packing(bits, radix, group_size), checked_axis(axis, x.ndim)
    codes, word_bits = scalar("count", count), 8 * x.dtype.itemsize
    check_word_count(x.shape[axis], codes, packing, word_bits)
    groups = _joined(_digits(x.swapaxes(axis, -1), word_bits, 2), packing.groups(codes), packing.width, 2, INT64)
    return _digits(groups, packing.group_size, packing.radix)[..., :codes].swapaxes(axis, -1)


def _digits(numbers: Array, width: int, base: int) -> Array:
    """Each number along the last axis, replaced by its `width` digits."""
    digits = np.empty((*numbers.shape[:-1], numbers.shape[-1] * width), UINT8)
    for place in range(width):
        digits[..., place::width] = numbers // base**place % base
    return digits


def _joined(digits: Array, count: int, width: int, base: int, dtype: DType) -> Array:
    """`count` numbers of `width` digits from the last axis. Missing digits are 0, and spare ones are ignored."""
    numbers = np.zeros((*digits.shape[:-1], count), dtype)
    for place in range(width):
        column = digits[..., place : count * width : width]
        numbers[..., : column.shape[-1]] += column.astype(dtype) * base**place
    return numbers
