"""Fused chains, the vector functions, and copies."""

import numpy as np
import pytest
import scipy.special
from onnx import TensorProto

from tests.eps.cpu.harness import assert_native_matches, kernels_of
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("each_target")

EDGES = np.float32(
    [0, 1e-45, 1e-38, 1e-20, 0.5, 1, 1.5, 2.5, 3.9, 9, 20, 87.5, 88.7, 88.8, 103, 105, 1e10, 3e38, np.inf]
)
LINE = np.concatenate([EDGES, -EDGES, floats(301) * 4, np.float32([np.nan])])


@pytest.mark.parametrize(
    "op_type",
    "Abs Neg Ceil Floor Round Sqrt Reciprocal Exp Log Erf Tanh Relu LeakyRelu ThresholdedRelu Elu Selu Celu Sigmoid "  # noqa: SIM905
    "HardSigmoid HardSwish Softplus Softsign Mish Gelu IsNaN IsInf".split(),
)
def test_unary(op_type):
    assert_native_matches([node(op_type, ["x"], ["y"])], {"x": LINE}, kernel="elementwise", rtol=2e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("op_type", "exact"),
    [("Exp", np.exp), ("Log", np.log), ("Log1p", np.log1p), ("Tanh", np.tanh), ("Erf", scipy.special.erf)],
)
def test_functions_are_accurate_over_all_floats(op_type, exact):
    x = np.arange(0, 2**32, 4099, dtype=np.uint64).astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    model = build([node(op_type, ["x"], ["y"])], {"x": x}, opset=29)
    assert_same(session(model).run(None, {"x": x}), [expected], rtol=5e-7, atol=3e-45)


@pytest.mark.parametrize(
    "op_type", ["Add", "Sub", "Mul", "Div", "Min", "Max", "PRelu", "Equal", "Less", "GreaterOrEqual"]
)
def test_binary_is_exact(op_type):
    feeds = dict(zip("ab", np.meshgrid(LINE[-310:-295], LINE), strict=True))
    assert_native_matches([node(op_type, ["a", "b"], ["y"])], feeds, kernel="elementwise", rtol=0, atol=0)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((), ()),
        ((1,), (1, 1, 1)),
        ((7, 1), (13,)),
        ((3, 1, 5, 1, 9), (2, 1, 4, 1)),
        ((2, 3, 37, 41), (3, 1, 1)),
        ((1001, 3), (3,)),
        ((100_003,), ()),
        ((3, 70_001), (3, 1)),
        ((0, 3), (3,)),
    ],
)
def test_a_chain_broadcasts_and_rounds_as_its_operators_do(a, b):
    nodes = [
        node("Mul", ["a", "b"], ["product"]),
        node("Add", ["product", "half"], ["sum"]),
        node("Less", ["sum", "a"], ["less"]),
        node("Not", ["less"], ["more"]),
        node("Where", ["more", "sum", "b"], ["y"]),
    ]
    feeds = {"a": floats(*a), "b": floats(*b, seed=1)}
    assert_native_matches(nodes, feeds, {"half": np.float32([[0.5]])}, kernel="elementwise", rtol=0, atol=0)


@pytest.mark.parametrize("to", [TensorProto.FLOAT, TensorProto.BOOL])
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8, np.int16, np.int32, np.int64, np.float32])
def test_cast(dtype, to):
    x = (np.random.default_rng(0).integers(-(2**62), 2**62, (5, 19)) * (floats(5, 19) > 0)).astype(dtype)
    nodes = [node("Cast", ["x"], ["cast"], to=to), node("Neg" if to == TensorProto.FLOAT else "Not", ["cast"], ["y"])]
    assert_native_matches(nodes, {"x": x}, kernel="elementwise", rtol=0, atol=0)


@pytest.mark.parametrize("exponent", [2, 3.0, 1.7, 0.5, -0.5, -1.0])
def test_powers_are_native(exponent):
    weights = {"e": np.float32(exponent) if isinstance(exponent, float) else exponent}
    model = build([node("Pow", ["x", "e"], ["y"])], {"x": LINE}, weights)
    assert kernels_of(session(model)) == {"native elementwise"}
    with np.errstate(all="ignore"):  # Given one exponent of 0.5, NumPy takes the root, which is NaN at -inf.
        expected = np.power(LINE, np.full_like(LINE, exponent))
    assert_same(session(model).run(None, {"x": LINE}), [expected])


def test_a_very_long_chain_is_cut_into_kernels():
    nodes = [node("Add", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(60)]
    weights = {f"w{i}": floats(9, seed=i) for i in range(60)}
    assert_native_matches(nodes, {"x0": floats(3, 9)}, weights, kernel="elementwise", rtol=0, atol=0)


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("sizes", [(3, 1, 18), (0, 5), (0, 0)])
def test_concat(sizes, axis):
    feeds = {f"x{i}": np.moveaxis(floats(size, 4, 7), 0, axis) for i, size in enumerate(sizes)}
    assert_native_matches([node("Concat", list(feeds), ["y"], axis=axis)], feeds, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(3, 5, 11), (3, 0, 11)])
@pytest.mark.parametrize("pads", [[0, 1, 2, 3, 0, 9], [-1, 2, -3, 1, 1, -2], [-4, 0, 12, 3, 0, -12]])
def test_pad(pads, shape):
    pad, weights = node("Pad", ["x", "pads", "fill"], ["y"]), {"pads": pads, "fill": np.float32(-1.5)}
    assert_native_matches([pad], {"x": floats(*shape)}, weights, rtol=0, atol=0)


@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize("shape", [(4, 6, 5), (0, 6, 5)])
def test_views_of_feeds_and_of_results(shape, computed):
    nodes = [
        node("Neg" if computed else "Identity", ["x"], ["source"]),
        node("Transpose", ["source"], ["turned"], perm=[1, 0, 2]),
        node("Slice", ["turned", "starts", "ends", "axes", "steps"], ["sliced"]),
        node("Split", ["source"], ["left", "right"], axis=1, num_outputs=2),
        node("Flatten", ["sliced"], ["flat"]),
        node("Expand", ["right", "larger"], ["expanded"]),
    ]
    weights = {"starts": [-1, 1], "ends": [0, 9], "axes": [0, 2], "steps": [-2, 3], "larger": [2, 1, 1, 1]}
    outputs = ["sliced", "left", "flat", "expanded"]
    assert_native_matches(nodes, {"x": floats(*shape)}, weights, kernel="view", outputs=outputs, rtol=0, atol=0)
