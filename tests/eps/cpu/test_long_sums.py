"""Sums of very many values of one sign, in which float32's rounding errors pile up instead of cancelling."""

import numpy as np
import pytest

from tests.eps.cpu.harness import assert_native_matches, channels_last, kernels_of
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("each_target")


def similar(*shape):
    return (0.7 + 1e-6 * floats(*shape)).astype(np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def assert_accurate(nodes, feeds, weights=None, *, atol=0):
    def doubles(arrays):
        return {name: x.astype(np.float64) for name, x in (arrays or {}).items()}

    native = session(build(nodes, feeds, weights))
    (exact,) = session(build(nodes, doubles(feeds), doubles(weights))).run(None, doubles(feeds))
    assert "numpy" not in kernels_of(native)
    assert_same(native.run(None, feeds), [exact.astype(np.float32)], rtol=1e-5, atol=atol)


@pytest.mark.parametrize("is_fed", [False, True])
def test_a_product_with_ones(is_fed):
    feeds, right = {"x": similar(2, 300_001)}, {"w": ones(300_001, 1)}
    assert_accurate([node("MatMul", ["x", "w"], ["y"])], *((feeds | right,) if is_fed else (feeds, right)))


@pytest.mark.parametrize(
    ("w", "attributes"),
    [
        ((2, 3, 200, 300), {}),
        ((2, 3, 100, 150), {"dilations": [2, 2]}),
        ((3, 1, 200, 300), {"group": 3}),
        ((3, 1, 20_000, 3), {"group": 3}),
    ],
)
def test_a_convolution_with_ones(w, attributes):
    feeds = {"x": similar(1, 3, max(w[2], 200) + 1, min(2 * w[3], 300) + 1)}
    assert_accurate([node("Conv", ["x", "w"], ["y"], **attributes)], feeds, {"w": ones(*w)})


@pytest.mark.parametrize(("x", "w"), [((1, 700, 4, 6), (19, 700, 3, 3)), ((2, 3, 45, 44), (5, 3, 41, 43))])
def test_each_part_of_a_deep_product_meets_its_own_weights(x, w):
    conv = node("Conv", ["x", "w"], ["y"], pads=[1] * 4)
    assert_native_matches([conv], {"x": floats(*x)}, {"w": floats(*w) / 64}, kernel="convolution")


@pytest.mark.parametrize("layout", [np.asarray, channels_last])
@pytest.mark.parametrize(
    "pool", [node("GlobalAveragePool", ["x"], ["y"]), node("AveragePool", ["x"], ["y"], kernel_shape=[20_000, 30])]
)
def test_pools(pool, layout):
    assert_accurate([pool], {"x": layout(similar(1, 2, 20_000, 31))})


@pytest.mark.parametrize("op_type", ["Softmax", "LayerNormalization"])
def test_rows(op_type):
    x = np.tile(np.float32([0.7, 0.3]), (1, 6_000_000))
    weights = {} if op_type == "Softmax" else {"scale": ones(1)}
    assert_accurate([node(op_type, ["x", *weights], ["y"])], {"x": x}, weights)


@pytest.mark.parametrize("queries", [1, 2])
def test_attention_over_many_keys(queries):
    feeds = {"q": ones(1, 1, queries, 4), "k": ones(1, 1, 100_000, 4), "v": similar(1, 1, 100_000, 4)}
    model = build([node("Attention", ["q", "k", "v"], ["y"])], feeds, opset=23)
    assert_same(session(model).run(None, feeds), [np.full((1, 1, queries, 4), 0.7, np.float32)], atol=0)
