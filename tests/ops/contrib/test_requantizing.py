"""The operators that static quantisation puts between the products."""

import numpy as np
import pytest

from arrayort import errors
from tests.ops.contrib.harness import Weight, check, check_refused
from tests.ops.one_node import integers
from tests.support import floats

each_dtype = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def grid(scale, zero_point, dtype):
    """A scale, and a zero point that is counted from the lowest value."""
    return Weight(np.float32(scale)), Weight(dtype(np.iinfo(dtype).min + zero_point))


def triple(*shape, dtype, scale=0.0317, zero_point=120, seed=0):
    limits = np.iinfo(dtype)
    return integers(*shape, low=limits.min, high=limits.max, dtype=dtype, seed=seed), *grid(scale, zero_point, dtype)


@each_dtype
@pytest.mark.parametrize(
    ("op_type", "scale", "attributes"),
    [
        ("QLinearSigmoid", 1 / 255, {}),
        ("QLinearLeakyRelu", 0.0133, {}),
        ("QLinearLeakyRelu", 0.0133, {"alpha": 0.3}),
        ("QLinearGlobalAveragePool", 0.0071, {}),
        ("QLinearGlobalAveragePool", 0.0071, {"channels_last": 1}),
        ("QLinearAveragePool", 0.0171, {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
        ("QLinearAveragePool", 0.0171, {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1}),
        ("QLinearAveragePool", 0.0171, {"kernel_shape": [3, 3], "pads": [1] * 4, "channels_last": 1}),
    ],
)
def test_one_operand(op_type, scale, attributes, dtype):
    check(op_type, *triple(2, 4, 6, 5, dtype=dtype), *grid(scale, 40, dtype), **attributes)


@each_dtype
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [{}, {"axis": 1}])
def test_softmax(axis, opset, dtype):
    inputs = *triple(2, 4, 5, dtype=dtype), *grid(1 / 256, 0, dtype)
    check("QLinearSoftmax", *inputs, attributes={"opset": opset}, **axis)


@each_dtype
def test_concat(dtype):
    parts = *triple(2, 3, dtype=dtype), *triple(2, 5, dtype=dtype, scale=0.0113, zero_point=7)
    check("QLinearConcat", *grid(0.0317, 120, dtype), *parts, axis=-1)


def test_concat_refuses_a_part_without_a_zero_point():
    inputs = *grid(0.1, 0, np.uint8), *triple(2, dtype=np.uint8)[:2]
    check_refused(errors.Fail, "2 inputs", "QLinearConcat", *inputs, axis=0)


@each_dtype
def test_where(dtype):
    branches = *triple(4, 3, dtype=dtype), *triple(3, dtype=dtype, scale=0.0113, zero_point=7)
    check("QLinearWhere", floats(4, 1) > 0, *branches, *grid(0.0271, 100, dtype))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_quantize_and_dequantize(shape, dtype):
    parameters = np.asarray(np.abs(floats(*shape)) / 100), np.full(shape, 9, dtype)
    check("QuantizeLinear", floats(2, 3, 4), *parameters)
    check("DequantizeLinear", triple(2, 3, 4, dtype=dtype)[0], *parameters)
