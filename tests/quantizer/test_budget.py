"""The search, its inputs and its report."""

import json
import re
import tracemalloc

import numpy as np
import onnx
import pytest

from arrayort import errors, quantize
from arrayort.quantizer.measuring import Error
from arrayort.tools import demo
from arrayort.tools.cli import main
from tests.quantizer.models import WIDTH, error, matrix, methods, perceptron, rows, typed
from tests.support import build, floats, node, session


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "small.onnx"


def branches():
    """The sum of three products. `loud` gives most of it, and so most of the error."""
    sizes = {"quiet": 0.05, "loud": 1, "soft": 0.1}
    nodes = [node("MatMul", ["x", f"{name}_w"], [f"{name}_y"], name) for name in sizes]
    weights = {f"{name}_w": matrix(WIDTH, WIDTH, seed) * size for seed, (name, size) in enumerate(sizes.items())}
    return typed(build([*nodes, node("Sum", [f"{name}_y" for name in sizes], ["y"])], rows()[0], weights))


@pytest.mark.parametrize(
    ("max_error", "in_int8"),
    [(0.02, {"quiet", "loud", "soft"}), (0.003, {"quiet", "soft"}), (0.0006, {"quiet"}), (0.0001, set())],
)
def test_the_layers_that_hurt_most_stay_in_float(max_error, in_int8, path):
    report = quantize(branches(), rows(), path, max_error=max_error)
    assert {name for name, method in methods(report).items() if method == "int8"} == in_int8
    assert report.error == pytest.approx(error(branches(), session(path), rows()[1::3]))
    assert report.error <= max_error
    harms = {layer.name: layer.harm for layer in report.layers}
    assert harms["loud"] / harms["soft"] == pytest.approx(10, rel=0.2)


def test_nothing_is_written_over_budget(path):
    path.write_text("earlier")
    with pytest.raises(errors.Fail, match=r"least error reached is (\S+), but max_error is 1e-09") as caught:
        quantize(branches(), rows(), path, max_error=1e-9)
    assert ([file.name for file in path.parent.iterdir()], path.read_text()) == ([path.name], "earlier")
    least = float(re.search(r"reached is (\S+),", str(caught.value))[1])
    assert quantize(branches(), rows(), path, max_error=1.01 * least).error == pytest.approx(least, rel=0.01)


def test_held_out_feeds_do_not_calibrate(path):
    feeds, other = rows(), path.with_name("other.onnx")
    quantize(perceptron(), feeds, path)
    feeds[1::3] = rows(2, first=50)
    quantize(perceptron(), iter(feeds), other)
    assert path.read_bytes() == other.read_bytes()


def test_a_metric_replaces_the_error(path):
    def widest(reference_outputs, outputs):
        return np.abs(outputs[0] - reference_outputs[0]).max()

    report = quantize(branches(), rows(), path, max_error=0.01, metric=widest)
    assert methods(report) == {"quiet": "int8", "loud": "float16", "soft": "int8"}
    each = [widest(session(branches()).run(None, feeds), session(path).run(None, feeds)) for feeds in rows()[1::3]]
    assert report.error == pytest.approx(np.mean(each))
    assert report.uncertainty == pytest.approx(abs(each[0] - each[1]) / 2, rel=1e-3)
    assert "the mean of widest" in str(report)


@pytest.mark.parametrize(
    ("reference", "outputs", "expected"),
    [
        ([np.float32([3, 4]), np.float32([100])], [np.float32([3, 5]), np.float32([100])], 0.2),
        ([np.float32([3, 4, -np.inf])], [np.float32([3, 5, -np.inf])], 0.2),
        ([np.int64([1]), [{0: 3.0, 1: 4.0}]], [np.int64([7]), [{0: 3.0, 1: 5.0}]], 0.2),
        ([np.int64([1, 2, 3, 4])], [np.int64([1, 2, 3, 9])], 0.25),
        ([np.float32([3, 4])], [np.float32([3, np.nan])], np.inf),
        ([np.float32([3, 4])], [np.float32([3])], np.inf),
        ([np.float32([0])], [np.float32([0])], 0),
    ],
)
def test_the_error_is_that_of_the_worst_output(reference, outputs, expected):
    (measured := Error(None)).add(reference, outputs)
    assert measured.value == pytest.approx(expected)


def test_excluded_nodes_keep_their_weights(path):
    report = quantize(branches(), rows(), path, exclude=["quiet", "s*"])
    assert methods(report) == {"quiet": "float32", "loud": "int8", "soft": "float32"}
    assert branches().graph.initializer[0] in onnx.load(path).graph.initializer
    assert re.search(r"quiet .* excluded", str(report))


def test_one_feed_is_cut_into_rows(path):
    report = quantize(perceptron(), {"x": floats(48, WIDTH)}, path)
    assert (report.calibration_feeds, report.held_out_feeds) == (8, 4)


def test_memory_does_not_grow_with_the_inputs(path):
    def peak(count):
        tracemalloc.start()
        quantize(perceptron(), ({"x": floats(512, WIDTH, seed=seed)} for seed in range(count)), path)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    quantize(perceptron(), rows(length=512), path)  # To compile.
    assert peak(120) < peak(12) + 10 * floats(512, WIDTH).nbytes


@pytest.mark.parametrize(
    ("changes", "kind", "message"),
    [
        ({"max_error": -1}, ValueError, "max_error must be a number from 0 up"),
        ({"max_error": float("nan")}, ValueError, "max_error must be"),
        ({"method": "int3"}, ValueError, "one of int8, int8-weights, int4-weights, float16, not 'int3'"),
        ({"metric": "cosine"}, TypeError, "metric must be a function"),
        ({"metric": lambda reference, outputs: None}, ValueError, "the metric must give one number, not None"),
        ({"exclude": "frist"}, ValueError, "no node 'frist' to exclude.*'first'"),
        ({"exclude": "*"}, errors.Fail, "all the layers are excluded"),
        ({"inputs": []}, ValueError, "no feeds"),
        ({"inputs": rows(1, length=1)}, ValueError, "one feed is too few"),
        ({"inputs": [{"z": floats(2, WIDTH)}]}, ValueError, "Required inputs"),
        ({"path": "missing/small.onnx"}, ValueError, "the folder missing does not exist"),
        ({"path": "model.onnx"}, ValueError, "this run reads it"),
        ({"model": build([node("Relu", ["x"], ["y"])], rows()[0])}, errors.Fail, "no product, convolution or lookup"),
    ],
)
def test_mistakes_are_named(changes, kind, message, path):
    onnx.save(perceptron(), "model.onnx")
    with pytest.raises(kind, match=message):
        quantize(**{"model": "model.onnx", "inputs": rows(), "path": path} | changes)
    assert not path.exists()


def test_external_weights_are_read_and_never_overwritten(path):
    onnx.save(perceptron(), "model.onnx", save_as_external_data=True, location="weights.bin")
    with pytest.raises(ValueError, match="this run reads it"):
        quantize("model.onnx", rows(), "weights.bin")
    report = quantize("model.onnx", rows(), path)
    assert report.bytes_before == sum(path.with_name(name).stat().st_size for name in ("model.onnx", "weights.bin"))
    assert report.bytes_after == path.stat().st_size


def test_the_report_in_each_format(path):
    model = perceptron()
    model.graph.node[0].name = "<script>\x1b"
    report = quantize(model, rows(), path)
    for text in (str(report), report._repr_html_()):
        assert all(word in text for word in ("size", "time of a run", f"{100 * report.error:.3g}%", "second", "int8"))
        assert "\x1b" not in text
    assert "<script>" not in report._repr_html_()
    assert json.loads(report.to_json())["layers"] == report.to_dataframe().to_dict("records")


def test_the_command(path, capsys):
    arguments = ["quantize", str(demo.MODEL), "--inputs", "images.npy", "-o", str(path)]
    np.save("images.npy", demo.feeds()["images"])
    assert main([*arguments, "--max-error", "1e-9"]) == 1
    assert "the least error reached" in capsys.readouterr().err
    assert main([*arguments, "--html", str(path)]) == 2
    assert not path.exists()
    assert main([*arguments, "--max-error", "0.05", "--html", "report.html", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["error"] <= 0.05
    assert "int8-static" in path.with_name("report.html").read_text()
    before, after = (session(each).run(None, demo.feeds())[0].argmax(1) for each in (demo.MODEL, path))
    assert before.tolist() == after.tolist()


def test_an_error_that_scatters_gets_more_room(path):
    def scattered(reference_outputs, outputs):
        """On the two held-out feeds, 0.1 and 1.9 times the relative error."""
        weight = 0.1 if np.array_equal(reference_outputs[0], first) else 1.9
        return weight * np.linalg.norm(outputs[0] - reference_outputs[0]) / np.linalg.norm(reference_outputs[0])

    (first,) = session(branches()).run(None, rows()[1])
    assert methods(quantize(branches(), rows(), path, max_error=0.012))["loud"] == "int8"
    assert methods(quantize(branches(), rows(), path, max_error=0.012, metric=scattered))["loud"] == "float16"


def test_a_narrow_layer_gets_integers_only_when_asked(path):
    model = typed(build([node("MatMul", ["x", "w"], ["y"], "narrow")], rows()[0], {"w": matrix(WIDTH, 8)}))
    assert methods(quantize(model, rows(length=200), path)) == {"narrow": "float16"}
    assert methods(quantize(model, rows(length=200), path, method="int8")) == {"narrow": "int8"}
