"""Models in ONNX Runtime's own format."""

import json
import pickle

import flatbuffers
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import arrayort
from arrayort import errors
from arrayort.tools.cli import main
from tests.declared import FLOAT, STRING, model, tensor
from tests.graph.saved_by_peer import RandomCnn, saved
from tests.ops.flow_models import TRUE, parsed
from tests.support import assert_same, floats, node, onnxruntime, peer, session

pytestmark = pytest.mark.filterwarnings("ignore:ONNX Runtime saved this model")
X = {"x": floats(3, 2)}


@pytest.fixture
def dense(tmp_path):
    nodes = [node("Gemm", ["x", "w"], ["a"], alpha=0.5), node("Relu", ["a"], ["b"]), node("Neg", ["b"], ["y"])]
    proto = model(nodes, weights={"w": floats(2, 5000)}, producer_name="tests", doc_string="dense", model_version=3)
    helper.set_model_props(proto, {"labels": "a,b"})
    return saved(proto, tmp_path / "m.ort")


def test_a_path_or_bytes_load_with_their_description(dense):
    theirs = onnxruntime.InferenceSession(dense)
    for source in (dense, dense.read_bytes()):
        ours = session(source, native=False)
        for each in (ours, pickle.loads(pickle.dumps(ours))):
            assert_same(each.run(None, X), theirs.run(None, X))
        ports = [[(p.name, p.type, p.shape) for p in (*s.get_inputs(), *s.get_outputs())] for s in (ours, theirs)]
        assert ports[0] == ports[1]
        for name in ("producer_name", "description", "version", "custom_metadata_map", "graph_name"):
            assert getattr(ours.get_modelmeta(), name) == getattr(theirs.get_modelmeta(), name)


def test_it_is_saved_as_onnx(dense, tmp_path):
    options = arrayort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "again.onnx")
    expected = arrayort.InferenceSession(dense, options, [("CPUExecutionProvider", {"native": "0"})]).run(None, X)
    assert_same(peer(onnx.load(tmp_path / "again.onnx")).run(None, X), expected)


def test_the_command_line_takes_it(dense, capsys):
    for command in (["run"], ["explain"], ["compare", "--providers", "onnxruntime,cpu"]):
        assert main([*command, str(dense)]) == 0
    capsys.readouterr()
    assert main(["info", str(dense), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["bytes"] == dense.stat().st_size


@pytest.mark.parametrize("seed", [1, 3])
def test_cnns(tmp_path, seed):
    cnn = RandomCnn(seed)
    loaded = session(saved(cnn.model, tmp_path / "m.ort"), native=False)
    assert_same(loaded.run(None, cnn.feeds), peer(cnn.model).run(None, cnn.feeds), rtol=1e-4, atol=1e-4)


def test_bodies_and_sequences(tmp_path):
    proto = parsed("""(float[n, 2] x, bool c) => (seq(float[]) y) <int64 m = {3}> {
        last = Loop(m, c, x) <body = step (int64 i, bool go, float[] a) => (bool again, float[] b) {
            again = Identity(go)
            b = If(go) <
                then_branch = yes () => (float[] p) <float k = {2}> { p = Mul(a, k) },
                else_branch = no () => (float[] q) { q = Add(a, x) }
            >
        }>
        y = SplitToSequence(last)
    }""")
    [y] = session(saved(proto, tmp_path / "m.ort"), native=False).run(None, X | {"c": TRUE})
    np.testing.assert_array_equal(np.concatenate(y), 8 * X["x"])


def test_maps_strings_and_sparse_weights(tmp_path):
    nodes = [
        node("Add", ["x", "sparse"], ["a"]),
        node("ZipMap", ["a"], ["y"], domain="ai.onnx.ml", classlabels_strings=["café", "tea"]),
        node("Concat", ["s", "words"], ["t"], axis=0),
    ]
    inputs, weights = [tensor("x", FLOAT, ["n", 2]), tensor("s", STRING, [1])], {"words": np.array(["é", ""], object)}
    proto = model(nodes, inputs, ["y", "t"], weights, opsets={"": 20, "ai.onnx.ml": 1})
    parts = numpy_helper.from_array(np.float32([5]), "sparse"), numpy_helper.from_array(np.int64([1]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2]))
    feeds = X | {"s": np.array(["a"], object)}
    y, t = session(saved(proto, tmp_path / "m.ort"), native=False).run(None, feeds)
    assert (y, t.tolist()) == (peer(proto).run(["y"], feeds)[0], ["a", "é", ""])


def test_a_producer_may_have_the_formats_mark_in_its_name():
    data = model(producer_name="ORTModule").SerializeToString()
    assert data[4:8] == b"ORTM"
    assert_same(session(data, native=False).run(None, X), [np.maximum(X["x"], 0)])


def test_truncated_files_are_refused(dense):
    data = dense.read_bytes()
    for length in range(8, len(data) - 2000, 499):
        with pytest.raises(errors.InvalidProtobuf, match=r"truncated or damaged \.ort"):
            arrayort.InferenceSession(data[:length])


class Writer:
    """Files that ONNX Runtime would not write."""

    def __init__(self):
        self.builder = flatbuffers.Builder()

    def table(self, offsets, numbers=None):
        self.builder.StartObject(13)
        for field, offset in offsets.items():
            self.builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, number in (numbers or {}).items():
            self.builder.PrependInt32Slot(field, number, 0)
        return self.builder.EndObject()

    def vector(self, offsets):
        self.builder.StartVector(4, len(offsets), 4)
        for offset in offsets:
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def nested(self, depth, width):
        graph = self.table({})
        for _ in range(depth):
            attribute = self.table({7: graph}, {2: onnx.AttributeProto.GRAPH})
            graph = self.table({2: self.vector([self.table({10: self.vector([attribute] * width)})])})
        return graph

    def shared_weights(self):
        weight = self.table({4: self.builder.CreateByteVector(bytes(10_000))}, {3: TensorProto.UINT8})
        return self.table({0: self.vector([weight] * 1000)})

    def shared_names(self):
        return self.table({5: self.vector([self.builder.CreateString("x" * 10_000)] * 1000)})

    def file(self, graph, version="6"):
        self.builder.Finish(self.table({0: self.builder.CreateString(version), 1: self.table({7: graph})}), b"ORTM")
        return bytes(self.builder.Output())


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda w: w.file(w.nested(32, 1)), "deeper than the limit of 31"),
        (lambda w: w.file(w.nested(30, 2)), "describes more than"),
        (lambda w: w.file(w.shared_weights()), "describes more than"),
        (lambda w: w.file(w.shared_names()), "describes more than"),
        (lambda w: w.file(w.table({}), "99"), "version '99'"),
    ],
)
def test_limits(write, words):
    with pytest.raises(errors.InvalidProtobuf, match=words):
        arrayort.InferenceSession(write(Writer()))
