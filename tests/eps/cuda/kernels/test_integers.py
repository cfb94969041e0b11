import numpy as np
import pytest

from arrayort.eps.cuda.overrides import convolution
from tests.eps.cuda.kernels.harness import assert_tuned, one_node
from tests.support import floats, node

each_pair = pytest.mark.parametrize(("left", "right"), [(np.uint8, np.int8), (np.int8, np.uint8)])


def octets(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape, np.uint8).view(dtype)


@each_pair
@pytest.mark.parametrize(
    ("a", "b", "a_zero", "b_zero"),
    [
        ((2, 19, 70), (70, 67), (), (67,)),
        ((33, 5), (5, 3), (33,), ()),
        ((2, 1, 3, 9), (4, 9, 2), (2, 1, 3, 1), (4, 1, 2)),
        ((7,), (7, 2), None, None),
    ],
    ids=str,
)
def test_products_are_exact(cupy, left, right, a, b, a_zero, b_zero):
    zeros = [None if shape is None else octets(t, *shape, seed=1) for t, shape in ((left, a_zero), (right, b_zero))]
    model = one_node("MatMulInteger", octets(left, *a), octets(right, *b), *zeros)
    assert_tuned(cupy, *model, constants=["x1", "x3"] if len(b) == 2 and b_zero else [], kernel="integer product")


def test_scales_by_row_and_by_column_are_the_products_epilogue(stand_in):
    nodes = [
        node("MatMulInteger", ["a", "b"], ["sums"]),
        node("Cast", ["sums"], ["wide"], to=1),
        node("Mul", ["wide", "by_row"], ["scaled"]),
        node("Mul", ["scaled", "by_column"], ["y"]),
    ]
    feeds = {
        "a": octets(np.int8, 2, 3, 20),
        "b": octets(np.int8, 20, 6),
        "by_row": floats(2, 3, 1),
        "by_column": floats(6),
    }
    comparison = assert_tuned(stand_in, nodes, feeds, constants=["b", "by_column"], tolerance=0)
    stand_in.counts.clear()
    comparison.run(stand_in, comparison.feeds)
    assert stand_in.counts["launches"] == 1


@each_pair
@pytest.mark.parametrize(
    ("w", "attributes", "kernel"),
    [
        ((4, 6, 3, 3), {"pads": (1, 2, 1, 0), "strides": (2, 1)}, "integer convolution"),
        ((4, 3, 1, 1), {"group": 2}, "integer convolution"),
        ((4, 3, 2, 2), {"group": 2, "pads": (1, 1, 1, 1)}, "integer convolution"),
        ((6, 1, 3, 3), {"group": 6, "pads": (1, 1, 1, 1)}, "depthwise convolution"),
    ],
    ids=str,
)
def test_convolutions_are_exact(cupy, left, right, w, attributes, kernel, monkeypatch):
    monkeypatch.setattr(convolution, "_MOST_UNFOLDED", 2000)
    inputs = octets(left, 3, 6, 5, 6), octets(right, *w), octets(left, seed=1), octets(right, w[0], seed=1)
    assert_tuned(cupy, *one_node("ConvInteger", *inputs, **attributes), constants=["x1", "x3"], kernel=kernel)


def test_a_quantised_convolution_with_a_scale_for_each_filter(cupy):
    image = octets(np.uint8, 1, 3, 6, 6), np.float32(0.02), np.uint8(120)
    filters = octets(np.int8, 5, 3, 3, 3), np.abs(floats(5)) / 50, np.zeros(5, np.int8)
    nodes, feeds = one_node(
        "QLinearConv", *image, *filters, np.float32(0.1), np.uint8(99), np.int32([5, -9, 0, 700, 3])
    )
    assert_tuned(cupy, nodes, feeds, constants=list(feeds)[1:], kernel="integer convolution")


def test_a_product_between_quantisers(cupy):
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["steps"]),
        node("DequantizeLinear", ["steps", "scale", "zero"], ["rounded"]),
        node("DequantizeLinear", ["w", "scales"], ["weights"], axis=1),
        node("MatMul", ["rounded", "weights"], ["y"]),
    ]
    weights = {"scale": np.float32(0.02), "zero": np.uint8(128), "w": octets(np.int8, 9, 4), "scales": floats(4) / 99}
    assert_tuned(cupy, nodes, {"x": floats(3, 9), **weights}, constants=list(weights), kernel="product", optimize=True)


@pytest.mark.parametrize(
    "x", [floats(3, 700), np.abs(floats(5)), np.zeros(3, np.float32)], ids=["mixed", "positive", "0"]
)
def test_dynamic_quantisation(cupy, x):
    assert_tuned(cupy, *one_node("DynamicQuantizeLinear", x, outputs=3), tolerance=0, kernel="quantisation")
