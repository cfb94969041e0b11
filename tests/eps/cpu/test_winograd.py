"""Winograd's method is used only where no model can tell, and never costs exact values or much memory."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import arrayort
from arrayort.eps.cpu.kernels import winograd
from arrayort.eps.cpu.memory import Block
from tests.support import assert_same, build, floats, node, session

CONV = node("Conv", ["x", "w"], ["c"], pads=[1] * 4)
FILTERS = floats(32, 32, 3, 3)
FEEDS = {"x": floats(1, 32, 9, 9)}


@pytest.fixture
def uses_winograd(monkeypatch):
    calls, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, "convolve", lambda *arguments: calls.append(1) or convolve(*arguments))

    def run(native):
        calls.clear()
        native.run(None, FEEDS)
        return bool(calls)

    return run


def with_one_filter(values):
    filters = FILTERS.copy()
    filters[7] = values
    return filters


def test_a_mask_keeps_its_hole():
    feeds = {"x": np.ones((1, 64, 32, 32), np.float32)}
    feeds["x"][:, :, 9:22, 9:22] = 0
    weights = {"w": np.ones((64, 64, 3, 3), np.float32), "zero": np.float32(0)}
    (hole,) = session(build([CONV, node("Equal", ["c", "zero"], ["y"])], feeds, weights)).run(None, feeds)
    assert hole.sum(axis=(2, 3)).tolist() == [[121] * 64]


@pytest.mark.parametrize("largest", [1, 7, 1000])
def test_sums_of_integers_are_exact(largest):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.integers(-3, 4, (2, 32, 11, 9)).astype(np.float32)}
    model = build([CONV], feeds, {"w": rng.integers(-largest, largest + 1, FILTERS.shape).astype(np.float32)})
    assert_same(session(model).run(None, feeds), session(model, native=False).run(None, feeds), 0, 0)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (FILTERS, True),
        (FILTERS.astype(np.float16).astype(np.float32), True),
        (with_one_filter(0), True),
        (with_one_filter(1 / 9), False),
        (with_one_filter(np.sign(FILTERS[7])), False),
        (with_one_filter(np.rint(FILTERS[7] * 500) / 1024), False),
        (np.rint(FILTERS * 20) * floats(32, 1, 1, 1), False),
        (with_one_filter(np.where(FILTERS[7] > 2, np.inf, FILTERS[7])), False),
        (with_one_filter(np.where(FILTERS[7] > 2, np.nan, FILTERS[7])), False),
    ],
)
def test_filters_choose_the_method(filters, expected, uses_winograd):
    assert uses_winograd(session(build([CONV], FEEDS, {"w": filters}))) == expected


def test_a_grid_shows_through_batch_normalization(uses_winograd):
    weights = {"w": np.rint(FILTERS * 2), "scale": floats(32), "variance": floats(32) ** 2}
    nodes = [CONV, node("BatchNormalization", ["c", "scale", "scale", "scale", "variance"], ["y"])]
    assert not uses_winograd(session(build(nodes, FEEDS, weights)))


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [helper.make_empty_tensor_value_info(nodes[-1].output[0])])


def choose(name, *nodes):
    """An If that no optimiser can resolve, and that runs `nodes`."""
    other = branch(node("Neg", ["x"], ["negated"]))
    return [
        node("ReduceMax", ["x"], ["most"], keepdims=0),
        node("Cast", ["most"], ["chosen"], to=TensorProto.BOOL),
        node("If", ["chosen"], [name], then_branch=branch(*nodes), else_branch=other),
    ]


CHEAP = [CONV, node("Add", ["c", "x"], ["s"]), node("MaxPool", ["s"], ["p"], kernel_shape=[2, 2])]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        *(([*CHEAP, node(name, ["p"], ["y"])], False) for name in ("Floor", "Ceil", "Round", "Sign", "Hardmax")),
        *(([*CHEAP, node(name, ["p"], ["y"])], False) for name in ("ArgMax", "NonZero")),
        ([*CHEAP, node("Greater", ["p", "half"], ["y"])], False),
        ([*CHEAP, node("Cast", ["p"], ["y"], to=TensorProto.FLOAT16)], False),
        ([*CHEAP, node("QuantizeLinear", ["p", "half"], ["y"])], False),
        ([*CHEAP, node("TopK", ["p", "one"], ["y", "indices"])], False),
        ([CONV, *choose("y", node("Relu", ["c"], ["inner"]))], False),
        ([*choose("p", CONV), node("Sign", ["p"], ["y"])], False),
        (CHEAP, True),
        ([*CHEAP, node("Shape", ["p"], ["shape"]), node("Reshape", ["p", "shape"], ["y"])], True),
        ([*CHEAP, node("MatMul", ["p", "matrix"], ["m"]), node("ArgMax", ["m"], ["y"])], True),
    ],
)
def test_what_reads_the_result_chooses_the_method(nodes, expected, uses_winograd):
    weights = {"w": FILTERS, "half": np.float32(0.5), "one": np.int64([1]), "matrix": floats(8, 3)}
    assert uses_winograd(session(build(nodes, FEEDS, weights))) == expected


def test_options_turn_it_off(uses_winograd):
    model = build([CONV], FEEDS, {"w": FILTERS})
    without = arrayort.InferenceSession(model, providers=[("CPUExecutionProvider", {"winograd": "0"})])
    assert not uses_winograd(without)
    assert not uses_winograd(session(model, optimize=False))
    options = arrayort.SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")
    assert not uses_winograd(arrayort.InferenceSession(model, options))
    assert_same(without.run(None, FEEDS), session(model).run(None, FEEDS), atol=1e-3)
    with pytest.raises(arrayort.errors.InvalidArgument, match="'winograd' must be '0' or '1', not 'no'"):
        arrayort.InferenceSession(model, providers=[("CPUExecutionProvider", {"winograd": "no"})])


SIZES = [(32, 48), (144, 240)]  # For patches of 4 and of 2.


@pytest.mark.parametrize(("depth", "channels"), SIZES)
def test_an_image_gives_the_same_bits_in_any_batch(depth, channels, each_target):
    images = floats(24, depth, 13, 14)
    images[1, 3, 5, 5], images[2, 0, 0, 0], images[3, 9, 7, 2] = np.nan, np.inf, 1e9
    images[4] *= 1e6
    images[5] = 0
    model = build([CONV], {"x": images}, {"w": floats(channels, depth, 3, 3)})
    alone, threaded = session(model, threads=1), session(model)
    expected = np.concatenate([alone.run(None, {"x": image[None]})[0] for image in images])
    for count in (1, 6, 24):
        np.testing.assert_array_equal(threaded.run(None, {"x": images[:count]})[0], expected[:count])


@pytest.mark.parametrize(("depth", "channels"), SIZES)
@pytest.mark.parametrize("scale", [0, 1e-6])
def test_a_weak_window_is_not_drowned_by_its_neighbours(depth, channels, scale, each_target):
    feeds = {"x": floats(1, depth, 18, 17)}
    feeds["x"][:, :, 3:6, 2:5] *= scale
    feeds["x"][:, :, 9:, 7:] *= scale
    model = build([CONV], feeds, {"w": floats(channels, depth, 3, 3)})
    (actual,), (expected,) = (session(model, native=native).run(None, feeds) for native in (True, False))
    for weak in (np.s_[..., 4, 3], np.s_[..., 10:, 8:]):
        assert_same([actual[weak]], [expected[weak]], atol=1e-3 * scale)


def test_huge_pixels_do_not_overflow():
    feeds = {"x": FEEDS["x"] * 5e37}
    model = build([CONV], feeds, {"w": FILTERS / 1e4})
    assert_same(session(model).run(None, feeds), session(model, native=False).run(None, feeds), atol=1e31)


def test_four_layers_need_little_more_than_two_activations(monkeypatch):
    feeds = {"x0": floats(1, 32, 256, 256)}
    layers = [node("Conv", [f"x{at}", "w"], [f"x{at + 1}"], pads=[1] * 4) for at in range(4)]
    model = build(layers, feeds, {"w": FILTERS / 17})
    native, blocks, start = session(model, threads=2), [], Block.__init__
    monkeypatch.setattr(Block, "__init__", lambda block, nbytes: blocks.append(nbytes) or start(block, nbytes))
    results = native.run(None, feeds)
    assert 2 <= sum(blocks) / feeds["x0"].nbytes < 2.3
    assert_same(results, session(model, native=False).run(None, feeds), atol=1e-4)
