import numpy as np
import pytest

from arrayort import errors
from arrayort.array.host import HOST
from arrayort.ops import registry
from tests.ops.one_node import BFLOAT16, check, check_rounded_once, run
from tests.support import assert_same, floats

X = floats(2, 6, 3, 5) * 2 + 1


def affine(*shape):
    return floats(*shape, seed=1), floats(*shape, seed=2)


def batch_parameters(*shape):
    return *affine(*shape), floats(*shape, seed=3), np.exp(floats(*shape, seed=4))


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("axis", [0, 2, -1])
def test_layer_norm(axis, outputs):
    check("LayerNormalization", X, *affine(*X.shape[axis:]), axis=axis, epsilon=0.01, outputs=outputs)


@pytest.mark.parametrize("shape", [(5,), (3, 1), (1,), (2, 1, 1, 5)], ids=str)
@pytest.mark.parametrize(
    ("op_type", "count"), [("LayerNormalization", 1), ("LayerNormalization", 2), ("RMSNormalization", 1)]
)
def test_scale_and_bias_broadcast(op_type, count, shape):
    check(op_type, X, *affine(*shape)[:count], axis=2, opset=23)


@pytest.mark.parametrize("x", [floats(0, 4), floats(3, 4, dtype=np.float64)], ids=["empty", "float64"])
def test_layer_norm_statistics_have_the_stash_type(x):
    check("LayerNormalization", x, np.ones(4, x.dtype), outputs=3)


def test_layer_norm_of_values_far_from_zero():
    actual = run("LayerNormalization", np.float32([[1e6 - 1, 1e6 + 1]]), np.float32([1, 1]), epsilon=0.0)
    assert_same(actual, [np.float32([[-1, 1]])])


@pytest.mark.parametrize("opset", [7, 9, 15])
@pytest.mark.parametrize("x", [X, floats(4, 6), floats(0, 6, 2)], ids=["4d", "2d", "empty"])
def test_batch_norm(opset, x):
    check("BatchNormalization", x, *batch_parameters(6), epsilon=0.01, opset=opset)


def test_batch_norm_of_a_vector():
    check("BatchNormalization", floats(5), *batch_parameters(1))


def test_batch_norm_by_position():
    check("BatchNormalization", X, *batch_parameters(6, 3, 5), spatial=0, opset=7)


def test_batch_norm_in_training():
    check("BatchNormalization", X, *batch_parameters(6), training_mode=1, momentum=0.7, outputs=3)


def test_training_before_opset_14():
    check("BatchNormalization", X, *batch_parameters(6), opset=9, outputs=5)


@pytest.mark.parametrize("x", [X, floats(1, 6, 7)], ids=["4d", "3d"])
def test_instance_norm(x):
    check("InstanceNormalization", x, *affine(6), epsilon=0.01)


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_group_norm(groups):
    check("GroupNormalization", X, *affine(6), num_groups=groups)


def test_group_norm_shares_parameters_before_opset_21():
    shared = affine(2)
    expected = run("GroupNormalization", X, *[parameter.repeat(3) for parameter in shared], num_groups=2)
    kernel = registry.find("", "GroupNormalization", 18).unbound({"num_groups": 2}, 1)
    assert_same(kernel(HOST, X, *shared), expected)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("axis", [0, -1])
def test_lp_norm_leaves_zeros(p, axis):
    check("LpNormalization", np.float32([[0, 0, 0], [0, -3, 4], [0, 1, 2]]), p=p, axis=axis)


@pytest.mark.parametrize("size", [1, 3, 15])
def test_lrn(size):
    check("LRN", X, size=size, alpha=0.3, beta=0.6, bias=1.5)


def test_even_lrn_window_reaches_forward():
    actual = run("LRN", np.float32([[1, 2, 3]]), size=2, alpha=2.0, beta=1.0, bias=0.0)
    assert_same(actual, [np.float32([[1 / 5, 2 / 13, 3 / 9]])])


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
@pytest.mark.parametrize(
    ("op_type", "parameters", "attributes"),
    [
        ("LayerNormalization", affine(5), {}),
        ("RMSNormalization", affine(5)[:1], {}),
        ("BatchNormalization", batch_parameters(6), {}),
        ("InstanceNormalization", affine(6), {}),
        ("LpNormalization", (), {}),
        ("LRN", (), {"size": 3}),
    ],
)
def test_narrow_floats_whose_squares_overflow(op_type, parameters, attributes, dtype):
    check_rounded_once(op_type, dtype, X * 300, *parameters, opset=23, **attributes)


@pytest.mark.parametrize(
    ("op_type", "parameters", "attributes", "message"),
    [
        ("LayerNormalization", affine(4), {}, r"scale of shape \[4\]"),
        ("LayerNormalization", (floats(5), floats(2, 5)), {}, r"bias of shape \[2, 5\]"),
        ("BatchNormalization", batch_parameters(5), {}, r"scale has shape \[5\], but the input needs \[6\]"),
        ("InstanceNormalization", (floats(6), floats(1)), {}, r"bias has shape \[1\]"),
        ("GroupNormalization", affine(6), {"num_groups": 4}, "6 channels cannot be split into 4 groups"),
    ],
)
def test_parameters_that_do_not_fit(op_type, parameters, attributes, message):
    with pytest.raises(errors.InvalidArgument, match=message):
        run(op_type, X, *parameters, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"opset": 7},
        {"opset": 8, "across_channels": 1},
        {"opset": 8, "normalize_variance": 0},
        {"opset": 9},
        {"opset": 13, "axes": [1, -1]},
    ],
)
def test_mean_variance_normalization(attributes):
    check("MeanVarianceNormalization", floats(2, 3, 4, 5) + 3, atol=1e-5, **attributes)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_mean_variance_normalization_is_rounded_once(dtype):
    check_rounded_once("MeanVarianceNormalization", dtype, floats(5, 2, 3, 3), opset=29)
