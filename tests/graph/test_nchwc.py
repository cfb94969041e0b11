"""CNNs that ONNX Runtime saved with its channels in blocks."""

import pickle
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import arrayort
from arrayort import errors
from arrayort.graph.nchwc import survey
from tests.declared import FLOAT, model, tensor
from tests.graph.saved_by_peer import RandomCnn, saved
from tests.support import assert_same, floats, node, peer, session

pytestmark = pytest.mark.filterwarnings("ignore:ONNX Runtime saved this model")
NCHWC, NUMPY = "com.microsoft.nchwc", [("CPUExecutionProvider", {"native": "0"})]
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def test_random_cnns_give_the_results_of_their_originals(tmp_path):
    seen = set()
    for seed in range(20):
        cnn = RandomCnn(seed)
        path = saved(cnn.model, tmp_path / f"{seed}.onnx")
        seen |= {n.op_type for n in onnx.load(path).graph.node if n.domain == NCHWC}
        loaded = session(path, native=False, optimize=seed % 2 == 0)
        assert_same(loaded.run(None, cnn.feeds), peer(cnn.model).run(None, cnn.feeds), **CLOSE)
    assert len(seen) in (8, 0)  # Every operator, or a processor for which ONNX Runtime has no blocks.


def test_native_kernels_take_the_result():
    blocked, original = pair(16, 20)
    assert_same(session(blocked).run(None, X), peer(original).run(None, X), **CLOSE)


def test_a_branch_may_be_blocked(tmp_path):
    def branch(name):
        conv = node("Conv", ["x", "w"], [name], pads=[1] * 4, strides=[len(name)] * 2)
        return helper.make_graph([conv], name, [], [tensor(name, FLOAT, None)])

    inputs = [tensor("x", FLOAT, [1, 16, 4, 4]), tensor("c", TensorProto.BOOL, [])]
    choice = node("If", ["c"], ["y"], then_branch=branch("a"), else_branch=branch("bb"))
    proto = model([choice], inputs, weights={"w": floats(20, 16, 3, 3)})
    loaded = session(saved(proto, tmp_path / "m.onnx"), native=False)
    for condition in (True, False):
        feeds = {"x": floats(1, 16, 4, 4), "c": np.array(condition)}
        assert_same(loaded.run(None, feeds), peer(proto).run(None, feeds), **CLOSE)


def blocked_filters(filters, size, *, blocks_inputs):
    """Element by element, in the order in which ONNX Runtime writes them."""
    step = size if blocks_inputs else 1
    padded = np.pad(filters, [(0, -filters.shape[0] % size), (0, -filters.shape[1] % step), (0, 0), (0, 0)])
    outputs, inputs, height, width = padded.shape
    order = np.ndindex(outputs // size, inputs // step, height, width, step, size)
    return np.reshape([padded[o * size + bo, i * step + bi, h, w] for o, i, h, w, bi, bo in order], padded.shape)


def pair(size, channels):
    """A model as a processor with this block size saves it, and its original."""
    weights = {"a": floats(channels, 3, 2, 2), "b": floats(channels, 1, 2, 2), "c": floats(channels, channels, 1, 2)}
    inputs, padded = [tensor("x", FLOAT, [1, 3, 5, 5])], channels + -channels % size

    def convs(domain, group, last):
        return [
            node("Conv", ["x", "a"], ["p"], domain=domain),
            node("Conv", ["p", "b"], ["q"], domain=domain, group=group),
            node("Conv", ["q", "c"], [last], domain=domain),
        ]

    nodes = [*convs(NCHWC, padded, "r"), node("ReorderOutput", ["r"], ["y"], domain=NCHWC, channels=channels)]
    blocked = {name: blocked_filters(w, size, blocks_inputs=name == "c") for name, w in weights.items()}
    original = model(convs("", channels, "y"), inputs, weights=weights)
    return model(nodes, inputs, weights=blocked, opsets={"": 20, NCHWC: 1}), original


X = {"x": floats(1, 3, 5, 5)}


def with_block_size(proto, size):
    options = arrayort.SessionOptions()
    options.add_session_config_entry("session.nchwc_block_size", str(size))
    return arrayort.InferenceSession(proto, options, NUMPY)


@pytest.mark.parametrize(("size", "channels"), [(4, 10), (8, 18), (16, 20)])
def test_padding_tells_the_block_size(size, channels):
    blocked, original = pair(size, channels)
    with warnings.catch_warnings(action="error"):
        loaded = session(blocked, native=False)
    assert_same(loaded.run(None, X), peer(original).run(None, X), **CLOSE)
    with pytest.raises(errors.InvalidArgument, match=rf"fit \[{size}\]"):
        with_block_size(blocked, 8 if size == 4 else 4)


@pytest.mark.parametrize("size", [4, 8, 16])
def test_the_block_size_may_be_given(size):
    blocked, original = pair(size, 16)
    with warnings.catch_warnings(action="error"):
        assert_same(with_block_size(blocked, size).run(None, X), peer(original).run(None, X), **CLOSE)
    with pytest.raises(errors.InvalidArgument, match="must be one of"):
        with_block_size(blocked, size + 1)


def test_an_assumed_block_size_warns_and_travels_with_a_pickle(monkeypatch):
    blocked, original = pair(8, 16)
    monkeypatch.setattr(survey, "_processor_block_size", lambda: 8)
    with pytest.warns(UserWarning, match=r"assumes 8.*session\.nchwc_block_size"):
        loaded = session(blocked, native=False)
    monkeypatch.setattr(survey, "_processor_block_size", lambda: 16)
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert_same(each.run(["y", "q"], X), session(original, native=False).run(["y", "q"], X), **CLOSE)


@pytest.mark.parametrize("seed", [0, 3])
def test_saving_gives_a_portable_model(tmp_path, seed):
    cnn, options = RandomCnn(seed), arrayort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "again.onnx")
    arrayort.InferenceSession(saved(cnn.model, tmp_path / "m.onnx"), options, NUMPY)
    again = onnx.load(tmp_path / "again.onnx")
    assert NCHWC not in {n.domain for n in again.graph.node}
    assert_same(peer(again).run(None, cnn.feeds), peer(cnn.model).run(None, cnn.feeds), **CLOSE)


@pytest.mark.parametrize(
    ("last", "error", "words"),
    [
        (node("Softmax", ["r"], ["y"]), errors.NotImplemented, "reads the blocked tensor 'r'"),
        (node("Relu", ["r"], ["y"]), errors.NotImplemented, "'y' is an output"),
        (node("ReorderOutput", ["x"], ["y"], domain=NCHWC, channels=3), errors.InvalidGraph, "must be blocked"),
        (node("ReorderOutput", ["r"], ["y"], domain=NCHWC, channels=17), errors.InvalidGraph, "17 channels"),
        (node("ReorderOutput", ["r"], ["y"], domain=NCHWC, channels="3"), errors.InvalidGraph, "cannot be str"),
        (node("Conv", ["r", "x"], ["y"], domain=NCHWC), errors.InvalidGraph, "must be a constant"),
    ],
)
def test_what_the_peer_never_writes_is_refused(last, error, words):
    blocked, _ = pair(16, 16)
    blocked.graph.node[-1].CopyFrom(last)
    with pytest.raises(error, match=words):
        session(blocked, native=False)
