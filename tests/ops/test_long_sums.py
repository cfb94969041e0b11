"""Sums of a million like values, which lose three digits or more when they are added one by one in float32."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from arrayort.array.sums import running_sums, summed
from tests.ops.expectations import ints
from tests.ops.one_node import BFLOAT16, run
from tests.support import assert_same, build, floats, node, session

SIDE = 1000
PIXELS = ints([2, 3])
ONES, ZEROS = np.ones(3, np.float32), np.zeros(3, np.float32)


def alike(*shape):
    return 0.75 + np.abs(floats(*shape)) / 100


IMAGE = alike(1, SIDE, SIDE, 3)  # Channels last, as a convolution leaves them.
IMAGE[0, ::100] += 0.3  # So that deviations and exponentials are alike too, yet not tiny.


def assert_accurate(nodes, feeds, rtol=3e-6, atol=0):
    """Against the same model in float64."""
    wide = {name: x.astype(np.float64) if x.dtype == np.float32 else x for name, x in feeds.items()}
    actual, expected = (
        session(build(nodes, each, opset=23), native=False, optimize=False).run(None, each) for each in (feeds, wide)
    )
    assert_same(actual, [y.astype(np.float32) for y in expected], rtol, atol)


def check_image(op_type, *others, shape=(1, 3, SIDE, SIDE), atol=0, **attributes):
    feeds = {f"p{position}": x for position, x in enumerate(others)}
    nodes = [
        node("Transpose", ["image"], ["planes"], perm=[0, 3, 1, 2]),
        node("Reshape", ["planes", "shape"], ["x"]),
        node(op_type, ["x", *feeds], ["y"], **attributes),
    ]
    assert_accurate(nodes, {"image": IMAGE, "shape": ints(shape), **feeds}, atol=atol)


def test_the_sum_over_twelve_million_pixels():
    feeds = {"image": np.full((3000, 4000, 3), 0.7501, np.float32), "axes": ints([1, 2])}
    nodes = [node("Transpose", ["image"], ["x"], perm=[2, 0, 1]), node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)]
    assert_same(session(build(nodes, feeds), native=False).run(None, feeds), [ONES * 0.7501 * 12e6], rtol=2e-6)


@pytest.mark.parametrize("name", ["Sum", "Mean", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"])
def test_reductions(name):
    check_image(f"Reduce{name}", PIXELS)


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalLpPool"])
def test_global_pools(op_type):
    check_image(op_type)


@pytest.mark.parametrize("op_type", ["AveragePool", "LpPool"])
def test_long_windows(op_type):
    assert_accurate([node(op_type, ["x"], ["y"], kernel_shape=[20_000])], {"x": np.full((1, 1, 20_001), 0.7, "f")})


@pytest.mark.parametrize(
    ("op_type", "parameters", "attributes"),
    [
        ("InstanceNormalization", [ONES, ZEROS], {}),
        ("GroupNormalization", [ONES, ZEROS], {"num_groups": 3}),
        ("LayerNormalization", [ONES[:1]], {"axis": 2}),
        ("RMSNormalization", [ONES[:1]], {"axis": 2}),
        ("MeanVarianceNormalization", [], {}),
    ],
)
def test_normalizations(op_type, parameters, attributes):
    check_image(op_type, *parameters, atol=3e-5, **attributes)


def test_batch_statistics():
    feeds = {"x": IMAGE.reshape(-1, 3), "one": ONES, "zero": ZEROS}
    train = node("BatchNormalization", ["x", "one", "zero", "zero", "zero"], ["y", "mean", "variance"], training_mode=1)
    assert_accurate([train, node("Concat", ["mean", "variance"], ["both"], axis=0)], feeds)


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "LpNormalization"])
def test_along_a_strided_axis(op_type):
    check_image(op_type, shape=(3, SIDE * SIDE), axis=1)


@pytest.mark.parametrize("reverse", [0, 1])
def test_running_sums(reverse):
    check_image("CumSum", ints(1), shape=(3, SIDE * SIDE), reverse=reverse)


@pytest.mark.parametrize("op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(op_type):
    check_image(op_type, np.zeros((1, SIDE, SIDE), np.int64), alike(3))


@pytest.mark.parametrize("equation", ["nchw->c", "nchw->", "...hw->...", "nchw,nchw->c", "nchw,nd->cd", "achw,bdhw"])
def test_einsum(equation):
    second = {"nchw": [alike(1, 3, SIDE, SIDE)], "bdhw": [alike(1, 2, SIDE, SIDE)], "nd": [alike(1, 2)], "": []}
    check_image("Einsum", *second[equation.partition("->")[0].partition(",")[2]], equation=equation)


@pytest.mark.parametrize(("left", "right"), [((), ()), ((1,), (3,)), ((2, 2), ())], ids=str)
def test_deep_products(left, right):
    feeds = {"a": alike(*left, SIDE * SIDE), "b": alike(SIDE * SIDE, *right)}
    assert_accurate([node("MatMul", ["a", "b"], ["y"])], feeds)


@pytest.mark.parametrize("places", [2, 3 * SIDE * SIDE])
@pytest.mark.parametrize("op_type", ["ScatterElements", "ScatterND"])
def test_many_updates_of_one_place(op_type, places):
    indices = np.ones((SIDE * SIDE, 1) if op_type == "ScatterND" else SIDE * SIDE, np.int64)
    feeds = {"data": alike(places), "indices": indices, "updates": alike(SIDE * SIDE)}
    assert_accurate([node(op_type, list(feeds), ["y"], reduction="add")], feeds)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_many_narrow_updates_of_one_place(dtype):
    ones = np.ones(4096, dtype)
    actual = run("ScatterElements", np.zeros(2, dtype), ones.astype(np.int64), ones, reduction="add")
    assert_same(actual, [np.array([0, 4096], dtype)], rtol=0, atol=0)


VIEWS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "reversed": lambda x: x[::-1, :, ::-1],
    "gapped": lambda x: x[:, 1::2, :-1],
    "broadcast": lambda x: np.broadcast_to(x[:1, :, :1], x.shape),
    "overlapping": lambda x: np.lib.stride_tricks.sliding_window_view(x[:, :, 0], min(x.shape[1], 3), 1),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("shape", [(70_001, 2, 3), (3, 5, 40_003), (67, 131, 65), (0, 99, 99)], ids=str)
def test_sum_over_any_axes_of_any_view(shape, view):
    x = VIEWS[view](np.full(shape, 0.7, np.float32) + (floats(*shape) > 2))
    for axes in (axes for count in range(4) for axes in combinations(range(3), count)):
        expected = x.sum(axes, np.float64, keepdims=True).astype(np.float32)
        assert_same([summed(x, axes, keepdims=True)], [expected], rtol=3e-6, atol=0)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_narrow_sums_are_rounded_once(dtype):
    ones = np.ones((4096, 2), dtype)
    assert_same([summed(ones, 0)], [np.full(2, 4096, dtype)], rtol=0, atol=0)


def test_another_librarys_array_sums_itself():
    foreign = SimpleNamespace(dtype=ONES.dtype, sum=ONES.sum, cumsum=ONES.cumsum)
    assert_same([summed(foreign, 0), running_sums(foreign, 0)], [np.float32(3), np.float32([1, 2, 3])])
