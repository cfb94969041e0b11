"""Profiles in one call, the summary of an explanation, and the fold by module."""

import os
import re
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

import arrayort
from arrayort.reports.members import module_path
from arrayort.testing import compare_providers
from tests.comparison.models import named
from tests.declared import FLOAT, model, tensor
from tests.eps.lab import Lab, claim, open_session
from tests.reports.test_displays import Page
from tests.support import floats, node, session

pytestmark = pytest.mark.usefixtures("private_registries")

FEEDS = {"x": floats(4, 32)}
NODES = [
    named("Relu", ["x"], "/net/a/Relu"),
    named("MatMul", ["/net/a/Relu", "w"], "/net/a/MatMul"),
    named("MatMul", ["/net/a/MatMul", "w"], "/net/b/tied"),
    named("MatMul", ["/net/b/tied", "v"], "/net/b/MatMul"),
]
WEIGHTS = {"w": floats(32, 32), "v": floats(32, 16)}
MODEL = model(NODES, [tensor("x", FLOAT, ["n", 32])], ["/net/b/MatMul"], WEIGHTS)


def test_a_profile_in_one_call_leaves_no_file_and_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened = session(MODEL)
    profile = opened.profile(FEEDS, runs=3)
    frame = profile.to_dataframe()
    assert (profile.runs, set(frame["calls"]), frame["share"].sum()) == (3, {1}, pytest.approx(1))
    assert sorted(frame["nodes"].sum()) == sorted(each.name for each in NODES)
    assert (opened.profile(FEEDS, runs=1).runs, opened.end_profiling(), os.listdir()) == (1, "", [])
    with pytest.raises(ValueError, match="runs must be"):
        opened.profile(FEEDS, 0)


def test_a_profile_reaches_into_bodies_apart_from_the_sessions_own_trace(tmp_path):
    ports = [tensor("i", TensorProto.INT64, []), tensor("go", TensorProto.BOOL, []), tensor("h", FLOAT, None)]
    body = helper.make_graph([named("Sin", ["h"], "sin")], "body", ports, [ports[1], tensor("sin", FLOAT, None)])
    options = arrayort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    looping = model([named("Loop", ["n", "", "x"], "y", body=body)], weights={"n": np.int64(5)})
    opened = open_session(looping, options=options)
    assert {group.name: group.calls for group in opened.profile({"x": floats(1, 2)}).steps}["sin"] == 5
    assert arrayort.Profile.load(opened.end_profiling()).runs == 1


def test_a_plugins_group_is_named_as_a_group():
    opened = open_session(MODEL, Lab(lambda offer, devices: [claim(offer, list(offer.nodes), devices[0])]))
    profile = opened.profile(FEEDS, runs=1)
    (group,) = [each for each in profile.steps if each.op_type != "Memcpy"]
    assert (group.op_type, group.operators, len(group.nodes)) == ("Group", ["Relu", "MatMul"], 4)
    assert sum(len(each.nodes) for each in profile.steps) == 4, "a copy is no node"
    assert ("group: Relu+MatMul" in str(profile), "step" in str(profile)) == (True, False)
    assert {"group of 4 nodes ", "from a to b"} <= set(Page(profile).texts)


def test_modules_have_shapes_weights_and_after_a_profile_time():
    opened = session(MODEL, native=False)
    frame = opened.explain().to_dataframe()
    assert frame.groupby("module")["weight_bytes"].sum().to_dict() == {"net/a": 4096, "net/b": 2048}
    assert set(opened.explain().to_dict()["nodes"][0]) < set(frame.columns)
    texts = Page(opened.explain()).texts
    assert (texts[texts.index("net") :][:4], "time" in texts) == (["net", "4", "[n, 16]", "6.0 KiB"], False)
    assert {"MatMul: 3 operations", "Relu: 1 operation"} <= set(texts), "one provider's picture has lanes too"
    opened.profile(FEEDS, runs=1)
    opened.close()
    texts = Page(opened.explain()).texts
    assert (texts[texts.index("net") + 5], "Slowest" in str(opened.explain())) == ("100.0%", True)


@pytest.mark.parametrize(
    ("name", "output", "scopes", "path"),
    [
        ("/encoder/layer.0/MatMul", "y", "", ("encoder", "layer.0")),
        ("node_MatMul_7", "y", "['', 'encoder', 'encoder.layer.0.query', 'linear']", ("encoder", "layer.0", "query")),
        ("Conv_0", "model/conv1/Conv2D;model/bn/Add:0", "", ("model", "conv1")),
        ("features.0.conv", "y", "", ("features.0",)),
        ("Relu_3", "17", "", ()),
    ],
)
def test_each_exporters_names_give_modules(name, output, scopes, path):
    assert module_path(name, [output], scopes) == path


def test_the_summary_fits_a_screen_with_what_is_declined_first():
    def declining(offer, devices):
        for each in offer.nodes:
            offer.decline(each, f"{each.name} is {'much ' * 99}too odd")
        return []

    nodes = [node("Sin", [f"v{at}"], [f"v{at + 1}"], f"{'long/' * 60}{at}") for at in range(99)]
    opened = open_session(model(nodes, [tensor("v0", FLOAT, [2])], ["v99"]), Lab(declining))
    opened.profile({"v0": floats(2)}, runs=1)
    summary = str(explanation := opened.explain())
    assert (len(summary.splitlines()) <= 60, max(map(len, summary.splitlines())) <= 120) == (True, True)
    assert re.search(r"Slowest.*Declined\n  Lab, 1 x Sin.*and \d+ more\n\nKernels", summary, re.DOTALL)
    assert all(each.name in explanation.details() for each in nodes)


def test_a_failed_comparison_looks_failed(monkeypatch):
    noisy = model([named("RandomNormalLike", ["x"], "y")])
    failed, passed = (compare_providers(proto, providers="numpy,onnxruntime") for proto in (noisy, model()))
    kinds = [{attributes.get("class") for _, attributes in Page(each).elements} for each in (failed, passed)]
    assert [each & {"title failed", "title passed", "bad"} for each in kinds] == [
        {"title failed", "bad"},
        {"title passed"},
    ]
    assert failed.to_dataframe()[["provider", "name", "agrees"]].values.tolist() == [["onnxruntime", "y", False]]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        failed.to_dataframe()
