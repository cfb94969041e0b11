"""The search for a diverging node stays within a few times the memory of a run."""

import tempfile
import tracemalloc

import numpy as np
import onnx
import pytest

import arrayort
from arrayort.comparison import search
from arrayort.comparison.differences import Tolerance
from arrayort.testing import compare_providers
from tests.comparison.models import ill_conditioned, layers
from tests.support import floats


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True)
def small_portions(monkeypatch):
    monkeypatch.setattr(search, "_LEAST_PORTION_BYTES", 1)


@pytest.mark.parametrize(("width", "length"), [(8, 65536), (512, 64)], ids=["activations", "weights"])
@pytest.mark.parametrize(
    ("fault", "nodes"), [("wrong=shift7", ["shift7"]), ("fused=shift7+squash7", ["shift7", "squash7"])]
)
def test_a_deep_model_is_searched_in_three_times_the_memory_of_a_run(tmp_path, width, length, fault, nodes):
    onnx.save(layers(10, width), path := tmp_path / "m.onnx")
    feeds = {"x": floats(1, length, width)}
    compare_providers(layers(1), providers=["numpy", "Planted:wrong=shift0"])  # Imports what the search needs.
    _, run = peak_of(lambda: arrayort.InferenceSession(path, providers=["Planted"]).run(None, feeds))
    comparison, searched = peak_of(lambda: compare_providers(path, feeds, ["numpy", f"Planted:{fault}"]))
    assert comparison.divergence.nodes == nodes
    assert searched < 3 * (run + feeds["x"].nbytes)


def test_rounding_adds_up_from_one_portion_to_the_next():
    found = compare_providers(ill_conditioned(), providers=["numpy", "Planted:rounding=2"]).divergence
    assert (found.cause, found.node) == ("accumulated rounding", "wave")


@pytest.mark.parametrize("reference", ["numpy", "onnxruntime"])
@pytest.mark.parametrize("storage", ["inside", "external", "numbers"])
def test_large_weights_reach_the_pieces_and_leave_no_file(tmp_path, monkeypatch, reference, storage):
    proto, path = layers(2, 128), tmp_path / "m.onnx"
    for weight in proto.graph.initializer if storage == "numbers" else ():
        weight.float_data.extend(np.frombuffer(weight.raw_data, np.float32))
        weight.ClearField("raw_data")
    onnx.save(proto, path, save_as_external_data=storage == "external")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    assert compare_providers(path, providers=[reference, "Planted:wrong=product1"]).divergence.nodes == ["product1"]
    assert not list(scratch.iterdir())


def test_a_search_without_room_for_its_files_keeps_the_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    result = compare_providers(layers(), providers=["numpy", "Planted:wrong=shift0"]).results[1]
    assert (result.status, "No such file" in result.reason) == ("differs", True)


def test_a_large_tensor_is_judged_as_a_whole():
    expected = np.full((5, 50_000), 2, np.float32)
    expected[:2] = -1e9  # A mask, which the scale leaves out.
    actual = expected.copy()
    actual[2, 0], actual[3, 7], actual[4, -1] = 2.5, 3, 2.25
    found = Tolerance().difference("y", actual, expected)
    assert (found.mismatched, found.max_error, found.detail) == (3, 1, "at [3, 7] it is 3.0, not 2.0")
    assert found.atol == pytest.approx(2e-4)
