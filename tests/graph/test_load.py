import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import arrayort
from arrayort import errors
from arrayort.graph import schema_inference
from arrayort.graph.load import load_model
from arrayort.ops import registry
from tests.declared import FLOAT, INT64, RUNTIMES, assert_both_raise, load, model, tensor
from tests.support import assert_matches_peer, assert_same, floats, node

pytestmark = pytest.mark.quick
X = {"x": floats(3, 2)}
ADD = [node("Add", ["x", "w"], ["y"], name="add")]


def sparse(indices, name=""):
    values = numpy_helper.from_array(np.float32([5, 7]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [3, 2])


@pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes(), onnx.load])
def test_sources(tmp_path, form):
    onnx.save(model(), tmp_path / "m.onnx")
    assert_same(arrayort.InferenceSession(form(tmp_path / "m.onnx")).run(None, X), [np.maximum(X["x"], 0)])


def test_a_proto_is_neither_changed_nor_aliased():
    proto = model(ADD, weights={"w": np.float32([1, 2])})
    before = proto.SerializeToString()
    session = arrayort.InferenceSession(proto)
    assert proto.SerializeToString() == before
    proto.graph.initializer[0].raw_data = bytes(8)
    proto.Clear()
    assert_same(session.run(None, X), [X["x"] + np.float32([1, 2])])


@pytest.mark.parametrize(
    ("content", "class_name", "cause"),
    [
        (None, "NoSuchFile", "does not exist"),
        ("directory", "InvalidProtobuf", "a directory"),
        (b"not a model", "InvalidProtobuf", "not an ONNX model"),
        (model().SerializeToString()[:30], "InvalidProtobuf", "30 bytes"),
        (b"\n<!DOCTYPE html>\n<html></html>", "InvalidProtobuf", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "InvalidProtobuf", "LFS pointer"),
        (b"PK\x03\x04archive/data.pkl", "InvalidProtobuf", "a zip archive"),
    ],
)
def test_bad_files_are_named(tmp_path, content, class_name, cause):
    path = tmp_path / "bad.onnx"
    if content == "directory":
        if os.name == "nt":
            pytest.skip("only ONNX Runtime raises another class there")
        path.mkdir()
    elif content is not None:
        path.write_bytes(content)
    assert_both_raise(class_name, [str(path), cause], lambda runtime: runtime.InferenceSession(path))


@pytest.mark.parametrize(
    ("source", "class_name", "word"), [(b"", "InvalidArgument", "empty"), (bytearray(b"x"), "TypeError", "bytearray")]
)
def test_bad_sources(source, class_name, word):
    assert_both_raise(class_name, [word], lambda runtime: runtime.InferenceSession(source))


def one(op_type, inputs=("x",), domain="", **attributes):
    return [node(op_type, inputs, ["y"], name="culprit", domain=domain, **attributes)]


BAD_MODELS = {
    "new opset": (model(opsets={"": 30}), "Fail", ["opset 30"]),
    "no opset": (model(opsets={}), "Fail", ["opset"]),
    "new IR": (model(ir_version=99), "Fail", ["IR version 99"]),
    "unknown operator": (model(one("Nope")), "InvalidGraph", ["Nope", "culprit"]),
    "operator of a later opset": (model(one("Gelu"), opsets={"": 13}), "InvalidGraph", ["Gelu", "13"]),
    "custom operator": (model(one("Nope", domain="my"), opsets={"": 20, "my": 1}), "Fail", ["my:Nope"]),
    "domain not imported": (model(one("Nope", domain="my")), "InvalidGraph", ["culprit", "'my'"]),
    "unknown attribute": (model(one("Relu", slope=1.0)), "InvalidGraph", ["culprit", "slope"]),
    "attribute's type": (model(one("Softmax", axis=1.0)), "InvalidGraph", ["culprit", "axis", "INT", "1.0"]),
    "list's type": (model(one("Transpose", perm=[1.0, 0.0])), "InvalidGraph", ["culprit", "perm", "INTS", "1.0"]),
    "number for a list": (model(one("Transpose", perm=0)), "InvalidGraph", ["culprit", "perm", "INTS"]),
    "missing attribute": (model(one("Concat")), "InvalidGraph", ["culprit", "axis"]),
    "missing input": (model(one("Add")), "InvalidGraph", ["culprit"]),
    "type outside the schema": (model(one("Sqrt"), [tensor("x", INT64, [1])]), "InvalidGraph", ["culprit", "int64"]),
    "mixed types": (model(ADD, weights={"w": np.int64([1])}), "Fail", ["'add'", "float32", "int64"]),
    "shape conflict": (model(ADD, weights={"w": floats(3)}), "Fail", ["'add'", "['n', 2]", "[3]"]),
    "dangling input": (model(ADD), "InvalidArgument", ["'add'", "'w'"]),
    "defined twice": (model([*one("Relu"), node("Abs", ["x"], ["y"], name="again")]), "Fail", ["again", "'y'"]),
    "cycle": (model([*ADD, node("Relu", ["y"], ["w"])]), "Fail", ["cycle"]),
    "missing output": (model(outputs=["z"]), "Fail", ["'z'"]),
    "output's type": (model(outputs=[tensor("y", INT64, None)]), "Fail", ["'y'", "int64", "float"]),
    "untyped input": (model(inputs=[helper.make_empty_tensor_value_info("x")]), "Fail", ["'x'"]),
    "input twice": (model(inputs=[tensor("x", FLOAT, [1])] * 2), "Fail", ["'x'"]),
    "default's shape": (model(weights={"x": floats(1, 3)}), "Fail", ["'x'", "[1, 3]"]),
    "empty Constant": (model(one("Constant", [])), "Fail", ["culprit", "value"]),
    "short weight": (
        model(ADD, weights={"w": TensorProto(name="w", data_type=FLOAT, dims=[2], raw_data=bytes(4))}),
        "Fail",
        ["initializer 'w'"],
    ),
}


@pytest.mark.parametrize(("proto", "class_name", "words"), BAD_MODELS.values(), ids=BAD_MODELS)
def test_bad_models(proto, class_name, words):
    assert_both_raise(class_name, words, lambda runtime: load(runtime, proto))


def test_all_missing_operators_are_listed():
    def contrib(op_type, source, result):
        return node(op_type, [source], [result], name=result, domain="com.microsoft")

    branch = helper.make_graph([contrib("AllReduce", "x", "inner")], "branch", [], [tensor("inner", FLOAT, None)])
    nodes = [node("If", ["w"], ["a"], then_branch=branch, else_branch=branch), contrib("AllToAll", "a", "y")]
    with pytest.raises(errors.NotImplemented, match=r"AllReduce \(opset 1, node 'inner'\), com.microsoft:AllToAll"):
        load_model(model(nodes, weights={"w": True}, opsets={"": 20, "com.microsoft": 1}))


def test_unknown_operators_of_every_kind_are_listed_together():
    operators = [("", "Nope"), ("", "Gelu"), ("unlisted", "One"), ("my", "Two"), ("com.microsoft", "AllReduce")]
    nodes = [node(op_type, ["x"], [op_type], domain=domain) for domain, op_type in operators]
    listing = r"not ONNX.*Nope.*later opset: Gelu.*not import: unlisted:One.*custom.*my:Two.*not implemented.*AllReduce"
    with pytest.raises(errors.InvalidGraph, match=listing):
        load_model(model(nodes, outputs=["Nope"], opsets={"": 17, "my": 1}))


def test_large_attributes_are_not_kept_after_loading():
    keys = list(range(5000))
    encoder = one("LabelEncoder", domain="ai.onnx.ml", keys_int64s=keys, values_int64s=keys)
    schema_inference._infer_cached.cache_clear()
    assert load_model(model(encoder, [tensor("x", INT64, [3])])).outputs[0].shape == (3,)
    assert schema_inference._infer_cached.cache_info().currsize == 0


def test_an_attribute_that_the_definition_lacks_is_refused(monkeypatch):
    monkeypatch.setitem(registry._DEFINITIONS, ("", "Elu"), {})
    registry.op("Elu", since=6)(lambda xp, x: x)
    with pytest.raises(errors.NotImplemented, match=r"'culprit'.*alpha"):
        load_model(model(one("Elu", alpha=2.0)))


def test_fused_operators_cannot_be_named():
    op_type = next(name for domain, name in registry.registered() if domain == registry.FUSED_DOMAIN)
    with pytest.raises(errors.Fail, match=op_type):
        load_model(model(one(op_type, domain=registry.FUSED_DOMAIN), opsets={"": 20, registry.FUSED_DOMAIN: 1}))


def test_sparse_inputs_are_refused():
    with pytest.raises(errors.NotImplemented, match=r"input 'x'.*sparse_tensor"):
        load_model(model([], [helper.make_sparse_tensor_value_info("x", FLOAT, None)], ["x"]))


def test_damaged_files_raise_only_the_documented_classes():
    nodes = [*ADD, node("Constant", [], ["c"], value_ints=[-1]), node("Reshape", ["y", "c"], ["z"], allowzero=0)]
    intact = model(nodes, outputs=["z"], weights={"w": floats(2)}).SerializeToString()
    refused = 0
    for position in range(len(intact)):
        for byte in (0, 3, 0x7F, 0xFF):
            try:
                arrayort.InferenceSession(intact[:position] + bytes([byte]) + intact[position + 1 :])
            except errors.ERRORS:
                refused += 1
    assert refused > len(intact)


@pytest.mark.parametrize(
    "attribute",
    [
        {"value": numpy_helper.from_array(np.float16([[1, 2]]))},
        {"value_float": 1.5},
        {"value_floats": [1.5, 2.5]},
        {"value_int": 2**62 + 1},
        {"value_ints": [1, -2]},
        {"value_string": "é"},
        {"value_strings": ["a", "bc"]},
    ],
    ids=lambda attribute: next(iter(attribute)),
)
def test_constant_nodes(attribute):
    proto = model([node("Constant", [], ["c"], **attribute), node("Identity", ["c"], ["y"])], [])
    assert_matches_peer(proto, {})
    assert [n.op_type for n in load_model(proto).graph.nodes] == ["Identity"]


@pytest.mark.parametrize("indices", [[1, 4], [[0, 1], [2, 0]]], ids=["flat", "coordinates"])
def test_sparse_weights(indices):
    as_initializer = model(ADD)
    as_initializer.graph.sparse_initializer.append(sparse(indices, "w"))
    assert_matches_peer(as_initializer, X)
    assert_matches_peer(model([node("Constant", [], ["w"], sparse_value=sparse(indices)), *ADD]), X)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [1]])
def test_bad_sparse_indices(indices):
    with pytest.raises((errors.Fail, errors.InvalidGraph), match="Constant node"):
        load_model(model([node("Constant", [], ["w"], sparse_value=sparse(indices)), *ADD]))


def with_default(ir_version):
    inputs = [tensor("x", FLOAT, ["n", 2]), tensor("w", FLOAT, ["k"])]
    return model(ADD, inputs, weights={"w": np.float32([1, 2])}, opsets={"": 8}, ir_version=ir_version)


@RUNTIMES
def test_an_initializer_that_is_an_input_may_be_fed(runtime):
    session = load(runtime, with_default(4))
    assert [x.name for x in session.get_inputs()] == ["x"]
    assert [x.name for x in session.get_overridable_initializers()] == ["w"]
    assert_same(session.run(None, X | {"w": np.float32([7])}), [X["x"] + 7])
    for feeds in (X, X | {"w": None}):
        assert_same(session.run(None, feeds), [X["x"] + np.float32([1, 2])])


def test_before_ir_4_such_an_initializer_is_constant():
    assert load(arrayort, with_default(3)).get_overridable_initializers() == []
    feeds = X | {"w": np.float32([7, 7])}
    assert_both_raise("InvalidArgument", ["'w'"], lambda runtime: load(runtime, with_default(3)).run(None, feeds))


def test_unsorted_unnamed_nodes_in_the_long_named_domain():
    nodes = [node("Neg", ["a"], ["y"], domain="ai.onnx"), node("Relu", ["x"], ["a"])]
    proto = model(nodes, opsets={"ai.onnx": 20})
    assert [(n.name, n.domain) for n in load_model(proto).graph.nodes] == [("Relu_1", ""), ("Neg_0", "")]
    assert_matches_peer(proto, X)


def test_trailing_omitted_outputs_are_dropped():
    proto = model([node("LayerNormalization", ["x", "w", ""], ["y", "", ""])], weights={"w": floats(2)})
    [norm] = load_model(proto).graph.nodes
    assert (len(norm.inputs), len(norm.outputs)) == (2, 1)


def test_the_newest_opset_loads():
    assert_same(load(arrayort, model(opsets={"": 29})).run(None, X), [np.maximum(X["x"], 0)])
