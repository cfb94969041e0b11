"""Two models on the same inputs."""

import json
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from arrayort.testing import compare_models
from arrayort.tools.cli import main
from tests.comparison.models import layers, named, of_every_kind
from tests.declared import FLOAT, model, tensor
from tests.support import floats, onnxruntime

NUMPY = {"providers": [("CPUExecutionProvider", {"native": "0"})]}
FEEDS = [{"x": floats(2, length, 8, seed=length)} for length in (1, 5, 3)]


def harmed(weight="w2"):
    proto = layers()
    stored = next(each for each in proto.graph.initializer if each.name == weight)
    stored.CopyFrom(numpy_helper.from_array(np.round(numpy_helper.to_array(stored) * 3) / 3, weight))
    return proto


def offset_by(amounts, names=("x", "y"), dtype=np.float32):
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [named("Add", [names[0], "c"], names[1])]
    return model(nodes, [tensor(names[0], kind, ["n", 2])], [names[1]], {"c": np.array(amounts, dtype)})


def test_the_figures_are_over_all_the_feeds_of_an_iterator():
    comparison = compare_models(layers(), harmed(), iter(FEEDS), **NUMPY)
    sessions = [onnxruntime.InferenceSession(proto.SerializeToString()) for proto in (layers(), harmed())]
    expected, actual = ([s.run(None, feeds)[0].reshape(-1, 8) for feeds in FEEDS] for s in sessions)
    each = [np.linalg.norm(a - e) / np.linalg.norm(e) for a, e in zip(actual, expected, strict=True)]
    e, a, (output,) = np.concatenate(expected), np.concatenate(actual), comparison.outputs
    assert output.error == pytest.approx(np.linalg.norm(a - e) / np.linalg.norm(e), rel=1e-4)
    assert output.cosine == pytest.approx((a * e).sum() / np.linalg.norm(a) / np.linalg.norm(e), rel=1e-5)
    assert output.top1 == (a.argmax(1) == e.argmax(1)).mean()
    assert (output.worst_feed, output.worst_error) == (np.argmax(each), pytest.approx(max(each), rel=1e-4))
    assert (bool(comparison), comparison.feeds) == (False, 3)
    assert [layer.error > 0 for layer in comparison.layers] == [False] * 6 + [True] * 6
    assert comparison.layers[-1].error == pytest.approx(output.error, rel=1e-4)
    assert "first passes the limit at MatMul node 'product2'" in str(comparison)
    assert comparison.to_dataframe()["kind"].tolist() == ["output"] + ["layer"] * 12
    assert compare_models(layers(), harmed(), FEEDS, max_error=output.error * 1.01, layers=False, **NUMPY)


def test_many_layers_come_in_portions_and_the_text_shows_where_the_error_rises():
    comparison = compare_models(layers(30), layers(30), FEEDS[0], **NUMPY)
    assert [layer.node for layer in comparison.layers] == [node.name for node in layers(30).graph.node]
    assert (bool(comparison), len(str(comparison).splitlines()) < 30) == (True, True)


def test_a_model_agrees_with_itself_in_every_kind_of_output():
    comparison = compare_models(of_every_kind(), of_every_kind(), **NUMPY)
    assert [(output.error, output.top1) for output in comparison.outputs] == [(0, 1)] * 5


def test_labels_differ_by_their_share():
    a, b = offset_by([0, 0], dtype=np.int64), offset_by([0, 1], dtype=np.int32)
    (output,) = compare_models(a, b, {"x": np.int64([[5, 1000]])}, **NUMPY).outputs
    assert (output.error, output.top1, output.cosine, output.agrees) == (0.5, 0.5, None, False)


def test_a_float16_copy_with_other_names_is_paired_and_fed():
    comparison = compare_models(offset_by([1, 2]), offset_by([1, 2], "ab", np.float16), {"x": floats(9, 2)}, **NUMPY)
    assert (bool(comparison), 0 < comparison.outputs[0].error < 1e-3, len(comparison.notes)) == (True, True, 2)


@pytest.mark.parametrize(
    ("other", "detail"),
    [
        (offset_by([np.nan, 0]), "NaN or infinity is on one side only"),
        (model([named("Transpose", ["x"], "y")]), "the shape is [2, 3], not [3, 2]"),
        (model([named("Cast", ["x"], "y", to=TensorProto.INT64)]), "the type is int64, not float32"),
        (model([named("Abs", ["x"], "a"), named("Neg", ["x"], "b")], outputs="ab"), "the other model lacks it"),
    ],
)
def test_what_cannot_be_measured_fails(other, detail):
    comparison = compare_models(offset_by([0, 0]), other, {"x": floats(3, 2)}, max_error=1e9, **NUMPY)
    assert (bool(comparison), detail in comparison.verdict) == (False, True)
    assert json.loads(comparison.to_json(), parse_constant=pytest.fail)["outputs"][0]["error"] is None
    assert 'class="title failed"' in comparison._repr_html_()


@pytest.mark.parametrize("mask", [-3e38, -np.inf, np.nan])
def test_a_mask_that_both_have_hides_no_error(mask):
    comparison = compare_models(offset_by([mask, 2]), offset_by([mask, 3]), {"x": np.float32([[0, 0]])}, **NUMPY)
    assert comparison.outputs[0].error == 0.5


@pytest.mark.parametrize(("x", "is_noted"), [([[np.nan, np.nan]], True), (np.zeros((0, 2)), True), ([[1, 2]], False)])
def test_outputs_without_a_number_to_compare_are_pointed_out(x, is_noted):
    comparison = compare_models(offset_by([0, 0]), offset_by([1, 1]), {"x": np.float32(x)}, **NUMPY)
    assert ("prove nothing" in str(comparison)) == is_noted


def test_mistakes():
    with pytest.raises(ValueError, match="no feeds"):
        compare_models(layers(), layers(), [], **NUMPY)
    with pytest.raises(ValueError, match=r"needs the inputs \['z'\]"):
        compare_models(model(), model(inputs=[tensor(name, FLOAT, [1, 2]) for name in "xz"]), **NUMPY)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(layers(), "a.onnx")
    onnx.save(harmed(), "b.onnx")
    for number, feeds in enumerate(FEEDS):
        np.savez(f"{number}.npz", **feeds)
    line = "compare a.onnx --against b.onnx --providers numpy --inputs 0.npz --inputs 1.npz --inputs 2.npz"
    assert main(f"{line} --json --junit j.xml".split()) == 3
    report = json.loads(capsys.readouterr().out)
    assert (report["version"], report["passed"], report["feeds"]) == (1, False, 3)
    assert ElementTree.parse("j.xml").find("testsuite").get("failures") == "1"
    codes = [main(f"{line} {more}".split()) for more in ("--max-error 1", "--rtol 1", "--junit b.onnx")]
    assert codes == [0, 2, 2]
