import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

import arrayort
from arrayort.tools import demo
from arrayort.tools.cli import main
from arrayort.tools.text import brief
from tests.declared import FLOAT, INT64, STRING, model, tensor
from tests.support import assert_matches_peer, assert_same, floats, node

pytestmark = pytest.mark.quick
X = floats(3, 2)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """`arrayort run` in a folder that holds m.onnx and in.npz. Gives the exit code and all that was printed."""
    monkeypatch.chdir(tmp_path)
    onnx.save(model(), "m.onnx")
    np.savez("in.npz", x=X)
    return lambda *arguments: (main(["run", *arguments]), "".join(capsys.readouterr()))


def test_the_demo_shows_its_predictions(run):
    code, text = run()
    assert code == 0
    labels = [str(label) for label in np.load(demo.HELD_OUT)["labels"]]
    assert re.findall(r"predicted (\d), [\d.]+%", text) == re.findall(r"true label (\d)", text) == labels
    assert "8 of 8 correct" in text


def test_the_demo_model_agrees_with_the_peer():
    assert_matches_peer(onnx.load(demo.MODEL), demo.feeds(), rtol=1e-4)


def test_the_demo_model_takes_other_inputs(run):
    np.savez("blank.npz", images=np.zeros((1, 1, 8, 8), np.float32))
    code, text = run("--inputs", "blank.npz")
    assert (code, "probabilities: float32 [1, 10]" in text, "true label" in text) == (0, True, False)


def test_inputs_and_outputs(run):
    code, text = run("m.onnx", "--inputs", "in.npz", "--outputs", "result")
    assert code == 0
    assert re.search(
        r"y: float32 \[3, 2\].*CPUExecutionProvider: \d of 1 operations on native kernels.* m?s for", text, re.S
    )
    assert sorted(os.listdir()) == ["in.npz", "m.onnx", "result"]
    assert_same([np.load("result")["y"]], [np.maximum(X, 0)])


def test_made_up_inputs_are_seeded_and_announced(run):
    inputs = [tensor("x", FLOAT, [5, "n"]), tensor("i", INT64, ["n"]), tensor("s", STRING, [])]
    onnx.save(model([node("Gather", ["x", "i"], ["y"])], inputs, ["y", "s"]), "m.onnx")
    for name in ("a.npz", "b.npz"):
        code, text = run("m.onnx", "--outputs", name)
        assert (code, "made up with seed" in text) == (0, True)
    assert_same([np.load("a.npz")["y"]], [np.load("b.npz")["y"]])


def test_any_output_name_and_type_is_written(run):
    names = ["file", "allow_pickle", "a/b", "é\x1b[2J\n"]
    nodes = [node("Neg", ["x"], [name]) for name in names]
    nodes += [node("Cast", ["x"], ["narrow"], to=TensorProto.BFLOAT16), node("Constant", [], ["s"], value_string="hi")]
    onnx.save(model(nodes, outputs=[*names, "narrow", "s"]), "m.onnx")
    code, text = run("m.onnx", "--inputs", "in.npz", "--outputs", "out.npz")
    assert (code, "\x1b" in text, r"é\x1b[2J\n" in text) == (0, False, True)
    written = np.load("out.npz")
    assert_same([written[name] for name in names], [-X] * len(names))
    assert_same([written["narrow"], written["s"]], [X.astype(ml_dtypes.bfloat16).astype(np.float32), np.array("hi")])


@pytest.mark.parametrize(
    ("arguments", "expected_code", "message"),
    [
        ("gone.onnx", 1, "NoSuchFile: cannot load gone.onnx"),
        ("in.npz", 1, "InvalidProtobuf: cannot load in.npz"),
        ("m.onnx --inputs gone.npz", 2, "cannot read gone.npz"),
        ("m.onnx --inputs m.onnx", 2, "cannot read m.onnx: inputs may be .npz, .npy, .pb, .json, a .csv"),
        ("m.onnx --inputs pickled.npz", 2, "pickle"),
        ("m.onnx --inputs double.npz", 2, "double.npz does not fit the model: input 'x' expects tensor(float)"),
        ("m.onnx --inputs unnamed.npz", 2, "(['x']) are missing from input feed (['arr_0'])"),
        ("m.onnx --outputs gone/out.npz", 2, "the folder gone does not exist"),
        ("m.onnx --outputs .", 2, "not a regular file"),
        ("m.onnx --outputs m.onnx", 2, "this run reads it"),
    ],
)
def test_mistakes_get_one_line(run, arguments, expected_code, message):
    np.savez("pickled.npz", x=X.astype(object))
    np.savez("double.npz", x=X.astype(np.float64))
    np.savez("unnamed.npz", X)
    code, text = run(*arguments.split())
    assert (code, text.count("\n")) == (expected_code, 1)
    assert message in text


def test_a_failed_run_names_the_node_as_text(run):
    reshape = node("Reshape", ["x", "w"], ["y"], name="bad\x1b[2J")
    onnx.save(model([reshape], weights={"w": np.int64([5])}), "m.onnx")
    code, text = run("m.onnx")
    assert (code, r"'bad\x1b[2J'" in text, "--inputs" in text) == (1, True, True)


def test_a_failed_write_leaves_the_old_file(run, tmp_path, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.npz").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    assert run("m.onnx", "--outputs", "out.npz") == (
        2,
        "arrayort: error: cannot write out.npz: No space left on device\n",
    )
    assert (tmp_path / "out.npz").read_text() == "old"
    assert sorted(os.listdir()) == ["in.npz", "m.onnx", "out.npz"]


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32([]), "[]"),
        (np.array(2**62 + 1), "[4611686018427387905]"),
        (np.ones(7, bool), "[True, True, True, True, True, True, ...]"),
        (np.arange(7).astype(ml_dtypes.bfloat16), "[0, 1, 2, 3, 4, 5, ...]  min 0, mean 3, max 6"),
        (
            np.float32([1, 2, 3, 4, 5, np.nan, np.inf]),
            "[1, 2, 3, 4, 5, nan, ...]  min 1, mean 3, max 5, 2 NaN or infinite",
        ),
    ],
)
def test_values_in_brief(array, text):
    assert brief(array) == text


def test_version_as_a_module():
    printed = subprocess.check_output([sys.executable, "-m", "arrayort", "--version"], text=True)
    assert printed == f"arrayort {arrayort.__version__}\n"


def test_arrays_saved_without_names_get_advice(run):
    np.savez("in.npz", X)
    code, text = run("m.onnx", "--inputs", "in.npz")
    assert (code, "['x']" in text, "np.savez(file, name=array)" in text) == (2, True, True)
