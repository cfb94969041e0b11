"""Operators on packed weights and on 8-bit tensors."""

import ml_dtypes
import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import Weight, check, check_refused, run, run_peer
from tests.ops.one_node import integers
from tests.support import assert_same, floats


def steps(*shape, dtype=np.uint8, seed=0):
    """int8 stays within ±63, where ONNX Runtime's products cannot saturate."""
    low, high = (0, 255) if dtype == np.uint8 else (-63, 63)
    return integers(*shape, low=low, high=high, dtype=dtype, seed=seed)


def scales(*shape, seed=0):
    return np.asarray((1 + np.abs(floats(*shape, seed=seed))) / 128)


def packed_matrix(depth, bits, block_size, zero_points=None, columns=6):
    """MatMulNBits' B, scales and zero points, and its attributes."""
    blocks = -(-depth // block_size)
    zeros = {"packed": steps(columns, -(-blocks * bits // 8)), "float": 3 + floats(columns, blocks), None: None}
    inputs = [steps(columns, blocks, block_size * bits // 8), scales(columns, blocks), zeros[zero_points]]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block_size}


def weights(inputs):
    return [None if x is None else Weight(x) for x in inputs]


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("depth", "block_size"), [(64, 32), (41, 16), (100, 128)])
@pytest.mark.parametrize("zero_points", [None, "packed"])
def test_matmul_n_bits(bits, depth, block_size, zero_points):
    inputs, attributes = packed_matrix(depth, bits, block_size, zero_points)
    check("MatMulNBits", floats(2, 3, depth), *weights(inputs), atol=1e-4, **attributes)


GROUPS = integers(48, low=0, high=2, dtype=np.int32)


@pytest.mark.parametrize("zero_points", [None, "float"])
@pytest.mark.parametrize("groups", [None, GROUPS])
def test_matmul_n_bits_with_groups_and_bias(zero_points, groups):
    inputs, attributes = packed_matrix(48, 4, 16, zero_points)
    check("MatMulNBits", floats(3, 48), *weights([*inputs, groups, floats(6)]), **attributes)


def test_groups_take_packed_zero_points_as_they_do_floats():
    (b, scale, packed), attributes = packed_matrix(48, 4, 16, "packed")
    zeros = np.stack([packed & 15, packed >> 4], 2).reshape(6, 4)[:, :3].astype(np.float32)
    expected = run_peer("MatMulNBits", floats(3, 48), b, scale, zeros, GROUPS, **attributes)
    assert_same(run("MatMulNBits", floats(3, 48), b, scale, packed, GROUPS, **attributes), expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(48,), (0, 48)])
def test_matmul_n_bits_with_fed_and_flat_parameters(shape):
    (b, scale, zeros), attributes = packed_matrix(48, 4, 16, "packed")
    check("MatMulNBits", floats(*shape), b, scale.ravel(), zeros.ravel(), **attributes)


def test_matmul_n_bits_in_float16():
    (b, scale, _), attributes = packed_matrix(64, 4, 32)
    inputs = floats(3, 64, dtype=np.float16), *weights([b, scale.astype(np.float16)])
    check("MatMulNBits", *inputs, rtol=2e-3, atol=2e-3, **attributes)


def test_matmul_n_bits_without_weights_gives_the_bias():
    (b, scale, _), attributes = packed_matrix(64, 4, 32)
    check("MatMulNBits", floats(3, 64), *weights([b[:0], scale, None, None, floats(6)]), **attributes)


INDICES = np.int64([[0, 39, -1], [17, -40, 3]])


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_bytes(bits, has_zero_points):
    zeros = steps(40, -(-3 * bits // 8)) if has_zero_points else None
    data, scale, zeros = weights([steps(40, 48 * bits // 8), scales(40, 3), zeros])
    check("GatherBlockQuantized", data, INDICES, scale, zeros, bits=bits, block_size=16)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (0, 0), (1, 0), (-1, -1)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_nibbles(dtype, gather_axis, quantize_axis, has_zero_points):
    shape = (3, 40) if quantize_axis == 0 else (40, 3)
    zeros = steps(*shape).astype(dtype) if has_zero_points else None
    data, scale, zeros = weights([steps(40, 40).astype(dtype), scales(*shape), zeros])
    attributes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    check("GatherBlockQuantized", data, INDICES, scale, zeros, **attributes)


def test_gather_from_float8_with_one_scale():
    data = floats(40, 5).astype(ml_dtypes.float8_e4m3fn)
    check("GatherBlockQuantized", Weight(data), np.int32(7), Weight(scales(1, 1)), block_size=0)


def test_gather_out_of_range_gives_zeros():
    check("GatherBlockQuantized", Weight(steps(4, 8)), np.int64([4, 1, -5]), Weight(scales(4, 1)), block_size=16)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("parameters", [(), (1,), (5,)])
@pytest.mark.parametrize("is_full", [False, True])
def test_products_to_float(dtype, parameters, is_full):
    b, b_scale = weights([steps(20, 5, dtype=dtype), scales(*parameters)])
    a_zero, b_zero, bias = weights([steps(), steps(*parameters, dtype=dtype), floats(5)] if is_full else [None] * 3)
    check("DynamicQuantizeMatMul", floats(2, 3, 20), b, b_scale, b_zero, bias)
    check("MatMulIntegerToFloat", steps(2, 3, 20), b, scales(seed=1), b_scale, a_zero, b_zero, bias)


def test_integer_product_with_its_scales_swapped():
    check("MatMulIntegerToFloat", steps(3, 20), steps(20, 5), scales(5), scales())


@pytest.mark.parametrize(("a_type", "b_type"), [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)])
@pytest.mark.parametrize(("trans_a", "trans_b", "parameters"), [(0, 0, ()), (1, 1, (5,))])
@pytest.mark.parametrize("is_quantized", [False, True])
def test_quantized_gemm(a_type, b_type, trans_a, trans_b, parameters, is_quantized):
    a, b = steps(3, 9, dtype=a_type), steps(9, 5, dtype=b_type)
    left = a.T if trans_a else a, scales(), steps(dtype=a_type)
    right = b.T if trans_b else b, scales(*parameters), steps(*parameters, dtype=b_type)
    result = [np.float32(0.07), a_type(11)] if is_quantized else []
    c = integers(5, low=-999, high=999, dtype=np.int32)
    check("QGemm", *left, *right, c, *result, alpha=0.5, transA=trans_a, transB=trans_b)


@pytest.mark.parametrize("op_type", ["QLinearAdd", "QLinearMul"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("shape", [(), (3, 1), (2, 3, 7)])
def test_quantized_arithmetic(op_type, dtype, shape):
    a_zero, b_zero, c_zero = steps(3, dtype=dtype)
    a, b = steps(2, 3, 7, dtype=dtype), steps(*shape, dtype=dtype, seed=1)
    check(op_type, a, scales(), a_zero, b, scales(seed=1), b_zero, scales(seed=2), c_zero)


def test_omitted_zero_points_are_zero():
    one = np.float32(1)
    actual = run("QLinearAdd", np.int8([-3, 100]), one, None, np.int8([1, 100]), one, None, one)
    assert_same(actual, [np.int8([-2, 127])])


@pytest.mark.parametrize(("direction", "count"), [("forward", 1), ("reverse", 1), ("bidirectional", 2)])
@pytest.mark.parametrize(("dtype", "parameters"), [(np.uint8, ()), (np.int8, (16,))])
@pytest.mark.parametrize("lengths", [None, [2, 2], [5, 2], [1, 4], [0, 3]], ids=str)
def test_dynamic_quantize_lstm(direction, count, dtype, parameters, lengths):
    zero = np.full((count, *parameters), 128 if dtype == np.uint8 else 0, dtype)
    matrices = steps(count, 6, 16, dtype=dtype), steps(count, 4, 16, dtype=dtype)
    optional = floats(count, 32), lengths and np.int32(lengths), *floats(2, count, 2, 4), floats(count, 12)
    quantization = scales(count, *parameters) / 2, zero, scales(count, *parameters, seed=1) / 2, zero
    inputs = floats(5, 2, 6), *weights(matrices), *optional, *weights(quantization)
    check("DynamicQuantizeLSTM", *inputs, hidden_size=4, direction=direction, outputs=(0, 1, 2))


@pytest.mark.parametrize(
    ("error", "text", "changes"),
    [
        (errors.Fail, "its last size must be K, 32", {"K": 32}),
        (errors.InvalidArgument, "B has shape [6, 2, 16], but needs [6, 2, 32]", {"bits": 8}),
        (errors.Fail, "power of 2", {"block_size": 24}),
        (errors.Fail, "not '3'", {"bits": 3}),
        (errors.NotImplemented, "weight_prepacked", {"weight_prepacked": 1}),
    ],
)
def test_bad_packed_matrix(error, text, changes):
    inputs, attributes = packed_matrix(64, 4, 32)
    check_refused(error, text, "MatMulNBits", floats(3, 64), *inputs, **attributes | changes)


def test_bad_block_scales():
    inputs = steps(4, 16), np.int64([0]), scales(4, 3)
    check_refused(errors.InvalidArgument, "but needs [4, 2]", "GatherBlockQuantized", *inputs, block_size=16)


def test_integer_sums_do_not_saturate():
    a, b = np.full((1, 64), 255, np.uint8), np.full((64, 1), 127, np.int8)
    assert_same(run("MatMulIntegerToFloat", a, b, np.float32(1), np.float32(1)), [np.float32([[64 * 255 * 127]])])
