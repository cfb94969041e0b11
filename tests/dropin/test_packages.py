"""Published packages, unchanged, each in a process of its own on both runtimes."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.dropin import programs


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


def test_magika(on_both):
    (labels, scores), theirs = on_both("file_types")
    assert labels == theirs[0] == ["python", "html"]
    np.testing.assert_allclose(scores, theirs[1], atol=1e-5)


def test_skl2onnx(on_both):
    (labels, chances), theirs = on_both("classic")
    np.testing.assert_array_equal(labels, theirs[0])
    np.testing.assert_allclose(chances, theirs[1], atol=1e-6)


def test_the_quantiser_of_onnxruntime(on_both):
    ours, theirs = on_both("calibration")
    assert len(ours) >= 4
    assert ours == pytest.approx(theirs, rel=1e-5)
