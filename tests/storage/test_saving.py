import logging

import numpy as np
import onnx
import pytest
from onnx import parser

import arrayort
from arrayort import errors
from arrayort.storage import saving
from bench.models import MINILM, tokens
from tests.declared import FLOAT, RUNTIMES, model, tensor
from tests.support import assert_same, floats, node, onnxruntime

X = floats(3, 2)
DATA_NAME = "session.optimized_model_external_initializers_file_name"
LAYER = model([node("MatMul", ["x", "w"], ["y"])], weights={"w": floats(2, 700)})


def parsed(text, opset=17, ir_version=10, imports=""):
    return parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["": {opset}{imports}]> {text}')


def save(source, path, config=None, runtime=arrayort, options=None):
    options = options or runtime.SessionOptions()
    options.optimized_model_filepath = str(path)
    for entry in (config or {}).items():
        options.add_session_config_entry(*entry)
    return runtime.InferenceSession(source if isinstance(source, str) else source.SerializeToString(), options)


def check(source, path, feeds, config=None, **tolerances):
    """The saved model is valid, and gives the session's results on both runtimes. Returns its operators."""
    expected = save(source, path, config).run(None, feeds)
    onnx.checker.check_model(path, full_check=True)
    for runtime in (arrayort, onnxruntime):
        assert_same(runtime.InferenceSession(path).run(None, feeds), expected, **tolerances)
    return [saved.op_type for saved in onnx.load(path, load_external_data=False).graph.node]


GELU = """net (float[n, 2] x) => (float[n, 2] y) <float root = {1.4142135}, float one = {1}, float two = {2}> {
    half = Div(one, two)  a = Div(x, root)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)
}"""


@pytest.mark.parametrize(("opset", "operators"), [(20, ["Gelu"]), (13, ["Div", "Erf", "Add", "Mul", "Mul"])])
def test_only_what_the_opset_has_is_fused(tmp_path, opset, operators):
    assert check(parsed(GELU, opset), tmp_path / "m.onnx", {"x": X}) == operators
    assert [(o.domain, o.version) for o in onnx.load(tmp_path / "m.onnx").opset_import] == [("", opset)]


def test_a_real_transformer(tmp_path):
    operators = check(str(MINILM()), tmp_path / "m.onnx", tokens(2, 9, padded=True), atol=2e-5)
    assert len(operators) < len(onnx.load(MINILM()).graph.node)
    assert {"Constant", "DotProductAttention"}.isdisjoint(operators)


MODELS = {
    "outputs that are inputs, constants or equal": parsed(
        """net (float[n, 2] x) => (float[n, 2] x, float[n, 2] a, float[n, 2] b, float[n, 2] c, float d) {
            a = Identity(x)  b = Neg(x)  c = Neg(x)  d = Constant<value_float = 2.0>()
        }"""
    ),
    "bodies that capture": parsed(
        """net (float[n, 2] x) => (float[n, 2] y, float[3] z) <int64 trips = {3}, float k = {2}> {
            t = Relu(x)
            y, z = Loop(trips, "", x) <
              body = step (int64 i, bool go, float[n, 2] s) => (bool go, float[n, 2] r, float e) {
                total = ReduceSum<keepdims = 0>(s)
                positive = Greater(total, k)
                r = If(positive) <
                    then_branch = a () => (float[n, 2] u) { u = Identity(t) },
                    else_branch = b () => (float[n, 2] u) { v = Mul(k, k)  u = Add(s, v) }>
                e = Identity(k)
            }>
        }"""
    ),
    "functions": parsed(
        """net (float[n, 2] x) => (float[n, 2] y) { a = mine.f<c = 2.0>(x)  y = mine.f<c = 0.5>(a) }
        <domain: "mine", opset_import: ["": 17]> f <c> (p) => (q) {
            t = LeakyRelu<alpha: float = @c>(p)  q = Neg(t)
        }""",
        imports=', "mine": 1',
    ),
    "a default": parsed("net (float[n, 2] x, float[2] b) => (float[n, 2] y) <float[2] b = {1, 2}> { y = Add(x, b) }"),
    "old weights among the inputs": parsed(
        "net (float[n, 2] x, float[2] b) => (float[n, 2] y) <float[2] b = {1, 2}> { y = Add(x, b) }", 8, ir_version=3
    ),
    "an implied domain": model([node("Scaler", ["x"], ["y"], domain="ai.onnx.ml", scale=[2.0], offset=[1.0])]),
}


@pytest.mark.parametrize("name", MODELS)
def test_saved_models_mean_the_same(tmp_path, name):
    assert check(MODELS[name], tmp_path / "m.onnx", {"x": X})


def test_what_cannot_be_expressed_is_saved_as_it_came(tmp_path, caplog):
    proto = parsed(
        """net (float[n, 2] x) => (float[n, 2] y) { y = mine.f(x) }
        <domain: "mine", opset_import: ["": 11]> f (p) => (q) { q = Softmax<axis = 0>(p) }""",
        imports=', "mine": 1',
    )
    with caplog.at_level(logging.WARNING, "arrayort"):
        save(proto, tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == proto
    assert "without rewrites" in caplog.text


@RUNTIMES
def test_metadata_and_fixed_sizes_are_saved(tmp_path, runtime):
    proto, options = model(outputs=[tensor("y", FLOAT, ["n", 2])], doc_string="about"), runtime.SessionOptions()
    onnx.helper.set_model_props(proto, {"labels": "a,b"})
    options.add_free_dimension_override_by_name("n", 3)
    save(proto, tmp_path / "m.onnx", runtime=runtime, options=options)
    saved = arrayort.InferenceSession(tmp_path / "m.onnx")
    assert (saved.get_modelmeta().custom_metadata_map, saved.get_modelmeta().description) == (
        {"labels": "a,b"},
        "about",
    )
    assert saved.get_inputs()[0].shape == [3, 2]


@pytest.mark.parametrize(("config", "name"), [({DATA_NAME: "w.bin"}, "w.bin"), ({}, "m.onnx.data")])
def test_weights_go_to_a_file_on_request_or_when_large(tmp_path, monkeypatch, config, name):
    monkeypatch.setattr(saving, "_MOST_INLINE_BYTES", 1 << 30 if config else 1000)
    check(LAYER, tmp_path / "m.onnx", {"x": X}, config)
    check(str(tmp_path / "m.onnx"), tmp_path / "m.onnx", {"x": X}, config)  # Over its own source.
    assert sorted(file.name for file in tmp_path.iterdir()) == sorted(["m.onnx", name])
    assert np.fromfile(tmp_path / name, np.float32).tolist() == floats(2, 700).ravel().tolist()


@pytest.mark.parametrize(
    ("name", "config", "error"),
    [
        ("absent/m.onnx", {}, errors.Fail),
        ("m.ort", {}, errors.NotImplemented),
        ("m.onnx", {DATA_NAME: "../w.bin"}, errors.InvalidArgument),
        ("m.onnx", {DATA_NAME: "m.onnx"}, errors.InvalidArgument),
        ("m.onnx", {DATA_NAME: "absent/w.bin"}, errors.Fail),
    ],
)
def test_a_failure_leaves_the_old_file(tmp_path, name, config, error):
    (tmp_path / "m.onnx").write_bytes(b"old")
    with pytest.raises(error, match="cannot save the optimised model"):
        save(LAYER, tmp_path / name, config)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"m.onnx": b"old"}
