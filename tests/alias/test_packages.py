"""Published packages, unchanged, each in a process of its own on both runtimes."""

import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from tests.alias import programs
from tests.support import session


@pytest.fixture
def on_both(tmp_path):
    def run(runtime, name):
        command = [sys.executable, Path(programs.__file__), runtime, name, tmp_path / runtime]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return pickle.loads((tmp_path / runtime).read_bytes())

    return lambda name: (run("arrayort", name), run("onnxruntime", name))


def test_fastembed(on_both):
    ours, theirs = on_both("embeddings")
    assert ours.shape == (3, 384)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_rapidocr(on_both):
    (texts, scores, boxes), theirs = on_both("ocr")
    assert texts == theirs[0] == programs.LINES
    np.testing.assert_allclose(scores, theirs[1], atol=1e-4)
    np.testing.assert_array_equal(boxes, theirs[2])


def test_piper(on_both):
    ours, theirs = on_both("speech")
    assert len(ours) > 10_000
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def in_float64(path):
    model = onnx.load(path)
    for weight in (x for x in model.graph.initializer if x.data_type == TensorProto.FLOAT):
        weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float64), weight.name))
    for to in (x for cast in model.graph.node if cast.op_type == "Cast" for x in cast.attribute):
        to.i = TensorProto.DOUBLE if to.i == TensorProto.FLOAT else to.i
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.DOUBLE
    return session(model, native=False)


def test_magika(on_both):
    """The scores are held to float64's. ONNX Runtime's long sums leave it 5e-5 from those."""
    (labels, scores), theirs = on_both("file_types")
    assert labels == theirs[0] == ["python", "html"]
    (path,) = Path(find_spec("magika").origin).parent.glob("models/*/model.onnx")
    np.testing.assert_allclose(scores, programs.file_types(in_float64(path))[1], atol=1e-5)


def test_skl2onnx(on_both):
    (labels, chances), theirs = on_both("classic")
    np.testing.assert_array_equal(labels, theirs[0])
    np.testing.assert_allclose(chances, theirs[1], atol=1e-6)


def test_the_quantiser_of_onnxruntime(on_both):
    ours, theirs = on_both("calibration")
    assert len(ours) >= 4
    assert ours == pytest.approx(theirs, rel=1e-5)
