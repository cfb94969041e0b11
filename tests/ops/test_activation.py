import numpy as np
import pytest

from arrayort import errors
from tests.ops.expectations import check_gives, ints
from tests.ops.one_node import BFLOAT16, SIGNED, SPECIAL, UNSIGNED, check, check_rounded_once, integers, run
from tests.support import assert_same, build, floats, node, session

PLAIN = ["Relu", "Sigmoid", "HardSwish", "Softplus", "Softsign", "Mish", "Gelu", "HardSigmoid"]
WITH_ALPHA = ["LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "Swish"]
ACTIVATIONS = [
    *((name, {}) for name in PLAIN + WITH_ALPHA),
    *((name, {"alpha": 1.5}) for name in WITH_ALPHA),
    ("LeakyRelu", {"alpha": -0.5}),
    ("LeakyRelu", {"alpha": 0.0}),
    ("Selu", {"gamma": 3.0}),
    ("HardSigmoid", {"alpha": 0.4, "beta": 0.1}),
    ("Gelu", {"approximate": "tanh"}),
]
SOFTMAXES = ["Softmax", "LogSoftmax", "Hardmax"]


@pytest.mark.parametrize(("op_type", "attributes"), ACTIVATIONS, ids=str)
@pytest.mark.parametrize("x", [floats(5, 7) * 3, SPECIAL, floats(), floats(0)], ids=["plain", "special", "0d", "empty"])
def test_activation(op_type, attributes, x):
    check(op_type, x, opset=24, **attributes)


@pytest.mark.parametrize("op_type", [*PLAIN, *WITH_ALPHA, "Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_narrow_floats(op_type, dtype):
    check_rounded_once(op_type, dtype, floats(4, 9) * 5, opset=28)


@pytest.mark.parametrize("optimize", [False, True])
def test_the_logarithm_of_a_subnormal_probability_is_finite(optimize):
    feeds = {"x": np.float32([0, -90, -100])}
    model = build([node("Softmax", ["x"], ["p"]), node("Log", ["p"], ["y"])], feeds)
    # float32 holds exp(-100) as 27 times its least value, so to within 2%.
    assert_same(session(model, native=False, optimize=optimize).run(None, feeds), [feeds["x"]], atol=0.02)


def test_the_sum_of_a_narrow_softmax_does_not_overflow():
    assert_same(run("Softmax", np.zeros(2**17, np.float16)), [np.full(2**17, 2**-17, np.float16)], rtol=0, atol=0)


def test_float64_keeps_its_precision():
    assert_same(run("Softplus", np.float64([0, 800])), [np.float64([np.log(2), 800])], rtol=1e-15, atol=0)


@pytest.mark.parametrize("dtype", [np.int8, np.int32])
def test_relu_of_integers(dtype):
    check("Relu", np.array([-3, 0, 5], dtype))


@pytest.mark.parametrize("slope_shape", [(), (4,), (3, 1), (2, 3, 4)], ids=str)
def test_prelu(slope_shape):
    check("PRelu", floats(2, 3, 4), floats(*slope_shape, seed=1))


def test_unknown_gelu_approximation():
    with pytest.raises(errors.InvalidArgument, match="'cubic'"):
        run("Gelu", floats(2), approximate="cubic")


@pytest.mark.parametrize("op_type", SOFTMAXES)
@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 4)], ids=str)
def test_softmax_family(op_type, opset, axis, shape):
    check(op_type, floats(*shape), opset=opset, axis=axis)


@pytest.mark.parametrize("op_type", SOFTMAXES)
def test_softmax_family_on_large_masked_and_equal_scores(op_type):
    check(op_type, np.float32([[1e4, 1e4 + 1, 0], [-np.inf, 1, 2], [5, 5, 5]]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, *SIGNED, *UNSIGNED])
def test_shrink(dtype):
    x = integers(20, low=0 if dtype in UNSIGNED else -9, high=9).astype(dtype)
    check("Shrink", x, lambd=2.5, bias=2.0)
    check("Shrink", x)


def test_shrink_keeps_large_integers_exact():
    check_gives(ints([2**62 + 2, -(2**62) - 2]), "Shrink", ints([2**62 + 3, -(2**62) - 3]), bias=1.0)
