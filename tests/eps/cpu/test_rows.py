"""Softmax, normalisations, means and attention."""

import numpy as np
import pytest

from tests.eps.cpu.harness import assert_native_matches, kernels_of
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.usefixtures("each_target")

SHAPES = [(1, 1), (3, 7), (2, 5, 33), (131, 257), (0, 5), (3, 0)]


@pytest.mark.parametrize("opset", [11, 13])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", SHAPES)
def test_softmax(shape, axis, opset):
    softmax = node("Softmax", ["x"], ["y"], axis=axis)
    assert_native_matches([softmax], {"x": floats(*shape) * 30}, kernel="softmax", opset=opset, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("shape", SHAPES)
def test_layer_norm(shape, axis, bias):
    weights = {"scale": floats(*shape[axis:])} | ({"bias": floats(*shape[-1:], seed=1)} if bias else {})
    norm = node("LayerNormalization", ["x", *weights], ["y"], axis=axis, epsilon=1e-2)
    assert_native_matches([norm], {"x": floats(*shape)}, weights, kernel="layer norm")


def test_layer_norm_keeps_small_deviations_from_a_large_mean():
    norm = node("LayerNormalization", ["x", "scale"], ["y"])
    x = np.float32(4096) + np.rint(floats(3, 64))
    assert_native_matches([norm], {"x": x}, {"scale": floats(64)}, kernel="layer norm")


@pytest.mark.parametrize(("op_type", "opset"), [("RMSNormalization", 23), ("SimplifiedLayerNormalization", 17)])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("shape", SHAPES)
def test_rms_norm(shape, axis, op_type, opset):
    norm = node(op_type, ["x", "scale"], ["y"], axis=axis, epsilon=1e-2)
    weights = {"scale": floats(*shape[axis:])}
    assert_native_matches([norm], {"x": floats(*shape) + 1}, weights, kernel="layer norm", opset=opset)


@pytest.mark.parametrize(
    ("op_type", "groups"), [("InstanceNormalization", {}), ("GroupNormalization", {"num_groups": 2})]
)
@pytest.mark.parametrize("shape", [(3, 4), (1, 2, 1), (2, 6, 7, 5), (0, 4, 3), (2, 4, 0)])
def test_group_norm(shape, op_type, groups):
    norm = node(op_type, ["x", "scale", "bias"], ["y"], epsilon=1e-2, **groups)
    weights = {"scale": floats(shape[1]), "bias": floats(shape[1], seed=1)}
    assert_native_matches([norm], {"x": floats(*shape)}, weights, opset=21)


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("axes", [[-1], [-1, -2], [0], [1], [0, 2], []])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 37, 3, 5), (3, 5, 67), (0, 3, 2), (2, 3, 0)])
def test_mean(shape, axes, keepdims):
    mean = node("ReduceMean", ["x", "axes"], ["y"], keepdims=keepdims)
    assert_native_matches([mean], {"x": floats(*shape)}, {"axes": np.array(axes, np.int64)})


@pytest.mark.parametrize(
    ("shape", "opset", "attributes"),
    [((3, 5), 13, {"axes": [0]}), ((), 13, {}), ((3, 5), 18, {"noop_with_empty_axes": 1})],
)
def test_mean_without_an_axes_input(shape, opset, attributes):
    mean = node("ReduceMean", ["x"], ["y"], **attributes)
    assert_native_matches([mean], {"x": floats(*shape)}, opset=opset)


def attention(masking=(), guard=False):
    nodes = [node("MatMul", ["q", "k"], ["product"]), node("Mul", ["product", "scale"], ["s0"])]
    for number, (op_type, *inputs) in enumerate(masking):
        nodes.append(node(op_type, [f"s{number}" if name == "s" else name for name in inputs], [f"s{number + 1}"]))
    nodes.append(node("Softmax", [f"s{len(masking)}"], ["p"]))
    if guard:
        nodes += [node("IsNaN", ["p"], ["bad"]), node("Where", ["bad", "zero", "p"], ["guarded"])]
    return [*nodes, node("MatMul", ["guarded" if guard else "p", "v"], ["y"])]


CONSTANTS = {"scale": np.float32(0.25), "zero": np.float32(0), "fill": np.float32(-np.inf)}


def heads(batch, queries, keys, depth, features):
    return {"q": floats(*batch, queries, depth), "k": floats(*batch, depth, keys), "v": floats(*batch, keys, features)}


@pytest.mark.parametrize(
    "sizes",
    [
        ((), 1, 1, 1, 1),
        ((2, 3), 13, 17, 9, 5),
        ((1, 2), 1, 67, 32, 32),
        ((3,), 211, 101, 33, 71),
        ((), 31, 1601, 8, 24),
        ((0, 2), 3, 4, 5, 6),
        ((2,), 0, 4, 5, 6),
        ((2,), 3, 0, 5, 6),
        ((2,), 3, 4, 0, 6),
        ((2,), 3, 4, 5, 0),
    ],
)
def test_attention(sizes):
    assert_native_matches(attention(), heads(*sizes), CONSTANTS, kernel="attention")


@pytest.mark.parametrize("mask", [(2, 1, 1, 19), (2, 3, 11, 19), (11, 19), (11, 1), (19,), (4, 1, 1, 1, 19)])
@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize(
    "masking",
    [
        [("Add", "s", "bias")],
        [("Where", "keep", "s", "fill")],
        [("Where", "keep", "fill", "s"), ("Add", "s", "bias")],
    ],
)
def test_masked_attention(masking, guard, mask):
    keep = floats(*mask) > 0
    feeds = heads((2, 3), 11, 19, 8, 8) | {"keep": keep, "bias": np.where(keep, -np.inf, floats(*mask, seed=1))}
    native = assert_native_matches(attention(masking, guard), feeds, CONSTANTS, kernel="attention")
    assert kernels_of(native) == {"native attention"}


@pytest.mark.parametrize("guard", [False, True])
def test_whole_blocks_of_keys_may_be_masked(guard):
    first, last = np.array([[0, 0, 400, 799, 800], [800, 10, 800, 800, 800]])[..., None]
    bias = np.where((np.arange(800) >= first) & (np.arange(800) < last), np.linspace(0, 50, 800), -np.inf)
    feeds = heads((2,), 5, 800, 8, 8) | {"bias": bias.astype(np.float32)}
    assert_native_matches(attention([("Add", "s", "bias")], guard), feeds, CONSTANTS, kernel="attention")


def test_heads_may_share_keys_and_values():
    feeds = heads((2, 1), 5, 9, 8, 8) | {"q": floats(2, 4, 5, 8)}
    assert_native_matches(attention(), feeds, CONSTANTS, kernel="attention")


def test_a_mask_may_enlarge_the_scores():
    feeds = {"q": floats(1, 8), "k": floats(8, 1), "v": floats(9, 4), "bias": floats(5, 9)}
    assert_native_matches(attention([("Add", "s", "bias")]), feeds, CONSTANTS, kernel="attention")


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("repeats", [1, 40])
def test_softmax_keeps_subnormal_results(optimize, repeats, each_target):
    feeds = {"x": np.float32([[0, *[-90, -100, -120, -np.inf] * repeats]])}
    nodes = [node("Softmax", ["x"], ["shares"]), node("Log", ["shares"], ["y"])]
    shares, logs = session(build(nodes, feeds, outputs=["shares", "y"]), optimize=optimize).run(None, feeds)
    assert_same([shares], [np.exp(feeds["x"].astype(np.float64)).astype(np.float32)], atol=2e-45)
    assert_same([logs[0, :3]], [feeds["x"][0, :3]], rtol=1e-3)
