"""Products with, and rows of, weights that are quantised in blocks."""

from math import prod
from typing import Any

from arrayort import errors
from arrayort.array.dtypes import FLOAT32, INT32, INT64, UINT8
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.packed_weights import (
    check_block_parameters,
    check_coded_matrix,
    check_packed_matrix,
    packed_product_shape,
    values_per_byte,
)
from arrayort.ops.contrib.domain import Attributes, Types, contrib
from arrayort.ops.matmul import matmul
from arrayort.ops.operands import along, looked_up, shapes
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait


def unpacked(xp: ArrayModule, packed: Array, bits: int) -> Array:
    """The values in the bytes along the last axis, as float32."""
    per_byte = values_per_byte(bits)
    values = xp.empty((*packed.shape[:-1], packed.shape[-1] * per_byte), FLOAT32)
    for place in range(per_byte):
        values[..., place::per_byte] = (packed >> place * bits) & (2**bits - 1)
    return values


def check_packed_weights(
    b: Array, scales: Array, zero_points: Array | None, groups: Array | None, **sizes: Any
) -> None:
    are_packed = zero_points is not None and zero_points.dtype == UINT8
    check_packed_matrix(*shapes(b, scales, zero_points, groups), **sizes, has_packed_zero_points=are_packed)


def dequantized_matrix(
    xp: ArrayModule,
    b: Array,
    scales: Array,
    zero_points: Array | None,
    groups: Array | None,
    depth: int,
    bits: int,
    block_size: int,
) -> Array:
    """MatMulNBits' weights as a float32 [depth, columns]. `groups` says whose scale and zero point each row takes."""
    columns, blocks = b.shape[:2]
    weights, scales = unpacked(xp, b, bits), widen(scales).reshape(columns, blocks)
    if zero_points is None:
        zeros = xp.full((1, blocks), 2 ** (bits - 1), FLOAT32)
    else:
        zeros = zero_points.reshape(columns, zero_points.size // max(columns, 1))
        zeros = unpacked(xp, zeros, bits)[:, :blocks] if zeros.dtype == UINT8 else widen(zeros)
    if groups is not None:
        xp.check_indices(groups[:depth], blocks)
        rows = weights.reshape(columns, blocks * block_size)[:, :depth]
        return ((rows - zeros[:, groups[:depth]]) * scales[:, groups[:depth]]).T
    weights -= zeros[..., None]
    weights *= scales[..., None]
    return weights.reshape(columns, blocks * block_size)[:, :depth].T


def _infer_product(inputs: Types, attributes: Attributes) -> list[Type]:
    a = inputs[0]
    return [Type(a.dtype, a.shape and (*a.shape[:-1], attributes.get("N")))]


@contrib("MatMulNBits", weights=(1, 2, 3), infer=_infer_product, traits=Trait.MULTIPLIES | Trait.HAS_WEIGHTS)
@in_accumulator
def matmul_n_bits(
    xp: ArrayModule,
    a: Array,
    b: Array,
    scales: Array,
    zero_points: Array | None = None,
    groups: Array | None = None,
    bias: Array | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Array:
    """`accuracy_level` is the least precision to which A may be rounded, and float32 meets every level."""
    if weight_prepacked:
        raise errors.NotImplemented(f"weight_prepacked is {weight_prepacked}, a layout for CUDA kernels")
    shape = packed_product_shape(*shapes(a, bias), depth=K, columns=N)
    if b.size == 0:  # The schema's way to leave a projection out.
        y = xp.zeros(shape, a.dtype)
    else:
        check_packed_weights(b, scales, zero_points, groups, depth=K, columns=N, bits=bits, block_size=block_size)
        y = packed_product(xp, a, b, scales, zero_points, groups, bits, block_size)
    return y if bias is None else y + widen(bias)


@overridable
def packed_product(
    xp: ArrayModule,
    a: Array,
    b: Array,
    scales: Array,
    zero_points: Array | None,
    groups: Array | None,
    bits: int,
    block_size: int,
) -> Array:
    return matmul(xp, a, dequantized_matrix(xp, b, scales, zero_points, groups, a.shape[-1], bits, block_size))


# What the 16 codes of bitsandbytes stand for, by `quant_type`: FP4 and NF4.
_FP4_SIZES = (0.0, 1 / 192, 2 / 3, 1.0, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_CODE_VALUES = (
    (*_FP4_SIZES, *(-size for size in _FP4_SIZES)),
    (
        *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ),
)


def _infer_coded_product(inputs: Types, attributes: Attributes) -> list[Type]:
    a = inputs[0]
    return [Type(a.dtype, a.shape and (*a.shape[:-1], attributes.get("N" if attributes.get("transB", 1) else "K")))]


@contrib("MatMulBnb4", infer=_infer_coded_product, traits=Trait.MULTIPLIES)
@in_accumulator
def matmul_bnb4(
    xp: ArrayModule,
    a: Array,
    b: Array,
    absmax: Array,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,
) -> Array:
    """`b` is a flattened [N, K] matrix of codes, high bits first. Its blocks run on from one row to the next."""
    check_choice("quant_type", str(quant_type), ("0", "1"))
    check_coded_matrix(b.shape, absmax.shape, depth=K, columns=N, block_size=block_size)
    packed_product_shape(a.shape, None, depth=K if transB else N, columns=N if transB else K)
    values = _CODE_VALUES[quant_type]
    if transB and a.size == K and K % block_size == block_size % 2 == 0:  # One row reads the weights where they lie.
        packed, row = (
            b.reshape(N, K // block_size, block_size // 2).astype(INT32),
            a.reshape(K // block_size, block_size // 2, 2),
        )
        even, odd = xp.stack([row[..., 0], row[..., 1]])
        products = looked_up(xp, values, packed >> 4) * even + looked_up(xp, values, packed & 15) * odd
        return summed(products * widen(absmax).reshape(N, K // block_size, 1), (1, 2)).reshape(*a.shape[:-1], N)
    codes = xp.stack([b.ravel() >> 4, b.ravel() & 15], 1).ravel()[: N * K].astype(INT32)
    scales = xp.broadcast_to(widen(absmax).reshape(absmax.size, 1), (absmax.size, min(block_size, N * K)))
    weights = (looked_up(xp, values, codes) * scales.ravel()[: N * K]).reshape(N, K)
    return matmul(xp, a, weights.T if transB else weights)


def _infer_gather(inputs: Types, attributes: Attributes) -> list[Type]:
    data, indices, scales = inputs[:3]
    if data.dtype is None or data.shape is None or indices.shape is None:
        return [Type(scales.dtype)]
    axis, sizes = checked_axis(attributes.get("gather_axis", 0), len(data.shape)), list(data.shape)
    if data.dtype == UINT8:
        sizes[-1] = sizes[-1] * values_per_byte(attributes.get("bits", 4)) if isinstance(sizes[-1], int) else None
    return [Type(scales.dtype, (*sizes[:axis], *indices.shape, *sizes[axis + 1 :]))]


@contrib("GatherBlockQuantized", infer=_infer_gather)
def gather_block_quantized(
    xp: ArrayModule,
    data: Array,
    indices: Array,
    scales: Array,
    zero_points: Array | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Array:
    """Only what is gathered is dequantised. An index that is out of range gives zeros."""
    axis, blocked = checked_axis(gather_axis, data.ndim), checked_axis(quantize_axis, data.ndim)
    is_packed = data.dtype == UINT8
    per_byte = values_per_byte(bits) if is_packed else 1
    if per_byte > 1 and axis == data.ndim - 1:
        raise errors.InvalidArgument(f"gather_axis {gather_axis} is the axis along which the values are packed")
    check_block_parameters(*shapes(data, scales, zero_points), axis=blocked, block_size=block_size, per_byte=per_byte)
    sizes = (*data.shape[:-1], data.shape[-1] * per_byte)
    shape, block_size = (*sizes[:axis], *indices.shape, *sizes[axis + 1 :]), block_size or sizes[blocked]
    if prod(sizes) == 0:
        return xp.zeros(shape, scales.dtype)
    flat = indices.reshape(indices.size).astype(INT64)
    rows, leading = flat % sizes[axis], (slice(None),) * axis

    def numbers(stored: Array) -> Array:
        return unpacked(xp, stored, bits) if is_packed else stored.astype(FLOAT32)

    def of_rows(parameter: Array) -> Array:
        positions = rows // block_size if axis == blocked else rows
        return parameter[(*leading, positions % parameter.shape[axis])]

    def per_value(parameter: Array) -> Array:
        return parameter if axis == blocked else parameter.take(xp.arange(sizes[blocked]) // block_size, blocked)

    y = numbers(data[(*leading, rows)])
    if zero_points is not None:
        y -= per_value(numbers(of_rows(zero_points)))[..., : y.shape[-1]]
    elif is_packed:
        y -= 2 ** (bits - 1)
    y *= per_value(widen(of_rows(scales)))
    y = xp.where(along((flat < -sizes[axis]) | (flat >= sizes[axis]), axis, y.ndim), 0, y)
    return y.reshape(shape).astype(scales.dtype, copy=False)
