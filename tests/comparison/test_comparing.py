import json
import os
import sys
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import onnx
import pytest

import arrayort
from arrayort.comparison.differences import Tolerance
from arrayort.comparison.subject import NUMPY, Subject
from arrayort.errors import Fail
from arrayort.testing import assert_providers_agree, compare_providers
from tests.comparison.models import layers, named, of_every_kind
from tests.declared import FLOAT, model, tensor
from tests.support import floats


def statuses(comparison):
    return [result.status for result in comparison.results]


def test_providers_that_agree():
    comparison = assert_providers_agree(layers(), providers=["numpy", "cpu", "onnxruntime", ("Planted", {})])
    assert (statuses(comparison), comparison.notes) == (["reference", "agrees", "agrees", "agrees"], [])
    assert "Passed: cpu, onnxruntime, Planted agree with numpy" in str(comparison)


def test_the_default_providers_are_those_of_the_variable(monkeypatch):
    monkeypatch.setenv("ARRAYORT_PROVIDERS", "numpy,Planted")
    assert [result.provider for result in compare_providers(layers()).results] == ["numpy", "Planted"]


@pytest.mark.parametrize(
    ("provider", "status", "reason"),
    [
        ("Plantd", "unavailable", "Did you mean 'Planted'"),
        ("Planted:only=Conv", "took no node", "it has only Conv"),
        ("Planted:crash=shift1", "failed", "the device is lost"),
    ],
)
def test_the_cpu_never_stands_in(provider, status, reason):
    comparison = compare_providers(layers(), providers=["cpu", provider])
    assert (bool(comparison), statuses(comparison)) == (False, ["reference", status])
    assert statuses(compare_providers(layers(), providers=[provider, "cpu"])) == [status, "not compared"]
    with pytest.raises(AssertionError, match=reason):
        assert_providers_agree(layers(), providers=["cpu", provider])


@pytest.mark.parametrize(("module", "reason"), [(None, "pip install onnxruntime"), (arrayort, "arrayort in its place")])
def test_the_peer_must_be_the_real_one(monkeypatch, module, reason):
    monkeypatch.setitem(sys.modules, "onnxruntime", module)
    comparison = compare_providers(layers(), providers="numpy,onnxruntime")
    assert (comparison.passed, reason in str(comparison)) == (False, True)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "needs two providers"),
        ({"providers": ["cpu"]}, "needs two providers"),
        ({"providers": ["cpu", "CPUExecutionProvider"]}, "the same provider"),
        ({"providers": ["cpu", "cpu:native=true:other=1"]}, "the same provider"),
        ({"providers": ["numpy", ("CPUExecutionProvider", {"native": 0})]}, "the same provider"),
        ({"providers": "numpy,cpu", "rtol": float("nan")}, "rtol must be"),
        ({"providers": "numpy,cpu", "sizes": {"bach": 2}}, "Did you mean 'batch'"),
        ({"providers": "numpy,cpu", "sizes": {"x": (1, 2, 3)}}, r"cannot be \[1, 2, 3\]"),
        ({"providers": "numpy,cpu", "sizes": {"batch": 2}, "inputs": {}}, "give inputs, or sizes"),
    ],
)
def test_mistakes(keywords, message):
    with pytest.raises(ValueError, match=message):
        compare_providers(layers(), **keywords)


def test_made_up_inputs_are_seeded_and_sized():
    def report(**keywords):
        return compare_providers(layers(1), providers="numpy,Planted:rounding=9", **keywords)

    assert report().results == report().results != report(seed=1).results
    assert "x [2, 16, 8]" in report().inputs
    assert "x [2, 3, 8]" in report(sizes={"length": 3}).inputs


@pytest.mark.parametrize("made", [named("Log", ["x"], "y"), named("Reshape", ["x", "one_row"], "y")])
def test_made_up_inputs_give_way_to_what_the_model_accepts(made):
    comparison = compare_providers(
        model([made], weights={"one_row": np.int64([2])}), None, "onnxruntime,Planted:wrong=y"
    )
    [output] = comparison.results[1].outputs
    assert output.mismatched == output.size


def test_what_proves_little_is_said():
    logarithm = model([named("Log", ["x"], "y")])
    assert "all NaN" in str(compare_providers(logarithm, {"x": [[-1, -2]]}, "numpy,Planted"))
    assert "ran the same code" in str(compare_providers(model([named("NonZero", ["x"], "y")]), None, "numpy,cpu"))


def test_tolerances_can_be_set():
    def passes(**tolerance):
        return compare_providers(layers(1), providers="numpy,Planted:wrong=squash0", **tolerance).passed

    assert [passes(), passes(rtol=0.03), passes(atol=0.03), passes(rtol=0.005)] == [False, True, True, False]


def test_values_of_every_kind():
    assert len(assert_providers_agree(of_every_kind(), providers="numpy,Planted").results[1].outputs) == 5


@pytest.mark.parametrize(
    ("dtype", "allowed"), [(np.float64, 1e-9), (np.float32, 1e-4), (np.float16, 1e-2), (ml_dtypes.bfloat16, 5e-2)]
)
def test_tolerances_follow_the_dtype(dtype, allowed):
    def agrees(error):
        return Tolerance().difference("y", np.array([100 + 100 * error], dtype), np.array([100], dtype)).agrees

    assert (agrees(allowed), agrees(3 * allowed)) == (True, False)


@pytest.mark.parametrize(
    ("actual", "expected", "mismatched"),
    [
        (np.float32([np.nan, np.inf, -0.0]), np.float32([np.nan, np.inf, 0]), 0),
        (np.float32([np.nan, 1, np.inf, 1]), np.float32([1, np.nan, -np.inf, np.inf]), 4),
        (np.float32([2e-12]), np.float32([1e-12]), 1),
        (np.float32([-3e38, 1.1]), np.float32([-3e38, 1]), 1),
        (np.float32([[1]]), np.float32([1]), 1),
        (np.float64([1]), np.float32([1]), 1),
        (np.int64([2**62 + 1, 30001]), np.int64([2**62, 30000]), 2),
        (np.uint8([0]), np.uint8([255]), 1),
        (np.array(True), np.array(False), 1),
        (np.array(["a", "b"], object), np.array(["a", "c"], object), 1),
        (np.complex64([1 + 1j]), np.complex64([1 - 1j]), 1),
        (np.array([3], ml_dtypes.int4), np.array([2], ml_dtypes.int4), 1),
        (np.array([2], ml_dtypes.float8_e4m3fn), np.array([1], ml_dtypes.float8_e4m3fn), 1),
        ([{"a": 0.5, "b": 0.25}], [{"b": 0.25000003, "a": 0.5}], 0),
        ([{"a": 0.5}], [{"b": 0.5}], 1),
        ([floats(2)], [floats(2), floats(2)], 1),
        (None, floats(2), 1),
    ],
)
def test_differences(actual, expected, mismatched):
    assert Tolerance().difference("y", actual, expected).mismatched == mismatched


def test_reports_keep_a_models_names_as_text():
    name = "<script>&\x1b[2J\x00"
    proto = model([named("Exp", ["x"], name)], [tensor("x", FLOAT, [2])], [name])
    comparison = compare_providers(proto, None, ["numpy", "onnxruntim", ("Planted", {"wrong": name}), "Planted"])
    assert "\x1b" not in str(comparison)
    page = comparison._repr_html_()
    assert ("<script>" in page, "&lt;script&gt;" in page, 'class="bar"' in page) == (False, True, True)
    report = json.loads(comparison.to_json(), parse_constant=pytest.fail)
    assert (report["passed"], report["results"][2]["divergence"]["node"]) == (False, name)
    suite = ElementTree.fromstring(comparison.to_junit()).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "errors")] == ["4", "1", "1"]
    assert r"Faulty node: Exp node '<script>&\x1b[2J\x00'" in suite.find("*/failure").get("message")


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("columns", [4, 200_000])
@pytest.mark.parametrize("replaced", [False, True])
def test_weights_that_change_during_a_comparison_are_not_blamed_on_a_provider(tmp_path, external, columns, replaced):
    proto = model([named("MatMul", ["x", "w"], "y")], weights={"w": floats(2, columns)})
    onnx.save(proto, path := tmp_path / "m.onnx", save_as_external_data=external, location="w", size_threshold=0)
    subject, file = Subject(path, None), tmp_path / "w" if external else path
    assert subject.attempt(NUMPY, [{"x": floats(1, 2)}]).outputs
    before, content = file.stat(), file.read_bytes()
    if replaced:
        file.unlink()
    file.write_bytes(content.replace(floats(2, columns)[0, :4].tobytes(), bytes(16)))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(Fail, match=f"{file.name} has changed"):
        subject.attempt(NUMPY, [{"x": floats(1, 2)}])


def test_the_cpu_can_be_compared_with_itself_under_other_options():
    comparison = compare_providers(layers(), providers=["cpu", "cpu:winograd=0", "cpu:precision=half"])
    assert (statuses(comparison), comparison.notes) == (["reference", "agrees", "failed"], [])
