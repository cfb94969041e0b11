"""The providers in examples/, alone and on MiniLM and ResNet-50 split across providers."""

from collections import Counter

import ml_dtypes
import numpy as np
import pytest

import arrayort
from arrayort.errors import Fail
from bench.models import MINILM, tokens
from tests.eps.lab import CPU, EXAMPLES, Lab, added_transposes, by_name, copies, open_session, taking
from tests.plugins.resnet import resnet50
from tests.support import assert_same, build, floats, node, peer, session

pytestmark = pytest.mark.usefixtures("private_registries")

BFLOAT16, NPU = "BFloat16ExecutionProvider", "ExampleNpuExecutionProvider"
PIXELS = {"pixels": floats(1, 3, 64, 96)}
FEEDS = {"x": floats(2, 16, 5, 7)}
LAYERS = build(
    [
        node("Conv", ["x", "v"], ["a"], "first"),
        node("Relu", ["a"], ["b"], "relu"),
        node("Conv", ["b", "w"], ["c"], "second"),
        node("ArgMax", ["c"], ["y"], "choice", axis=1),
    ],
    FEEDS,
    {"v": floats(16, 16, 1, 1), "w": floats(16, 16, 1, 1, seed=1)},  # 1 KiB each.
    outputs=["c", "y"],
)


def register_npu(name="npu", **options):
    arrayort.register_execution_provider_library(name, EXAMPLES / "npu_provider.py", options)


def places(opened):
    return Counter((entry["provider"], entry["device"]) for entry in by_name(opened).values() if entry["provider"])


def test_the_small_provider_is_small_and_rounds_the_factors_of_products():
    path = EXAMPLES / "bfloat16_provider.py"
    assert len(path.read_text().splitlines()) < 60
    arrayort.register_execution_provider_library("bfloat16", path)
    feeds = {"a": floats(5, 64), "b": floats(64, 3)}
    nodes = [node("MatMul", ["a", "b"], ["p"]), node("Einsum", ["a", "b"], ["e"], equation="ij,jk->ik")]
    model = build([*nodes, node("Erf", ["a"], ["y"])], feeds, outputs=["p", "e", "y"])
    opened = open_session(model, BFLOAT16)
    assert places(opened) == {(BFLOAT16, "cpu:0"): 3}
    a, b = (x.astype(ml_dtypes.bfloat16).astype(np.float32) for x in feeds.values())
    assert_same(opened.run(None, feeds), [a @ b, a @ b, peer(model).run(["y"], feeds)[0]], atol=1e-5)
    assert abs(a @ b - feeds["a"] @ feeds["b"]).max() > 1e-3


@pytest.mark.parametrize(
    ("kibibytes", "devices"), [(2, ["npu:0"] * 3), (1, ["npu:0", "npu:0", "npu:1"]), (0.5, ["cpu:0", "npu:0", "cpu:0"])]
)
def test_the_npu_fills_its_memories_as_its_environment_options_size_them(kibibytes, devices):
    register_npu(memory_mib=kibibytes / 1024)
    opened = open_session(LAYERS, NPU)
    assert_same(opened.run(None, FEEDS), peer(LAYERS).run(None, FEEDS), atol=1e-4)
    entries = by_name(opened)
    assert [entries[name]["device"] for name in ("first", "relu", "second")] == devices
    assert entries["choice"]["declined"] == {NPU: "the NPU has no ArgMax"}


def test_the_npu_fuses_in_nhwc_and_a_session_may_override_its_options():
    register_npu(memory_mib=0)
    opened = open_session(LAYERS, (NPU, {"memory_mib": 1}))
    fused, rest = opened.get_provider_graph_assignment_info()
    assert ([each.name for each in fused.get_nodes()], rest.ep_name) == (["first", "relu", "second"], CPU)
    assert by_name(opened)["first"]["layout"] == "NHWC"


def test_the_npu_can_be_virtual():
    register_npu("npu.virtual")
    opened = open_session(LAYERS, NPU)
    assert by_name(opened)["first"]["device"] == "npu:0 (virtual)"
    with pytest.raises(Fail, match="virtual device"):
        opened.run(None, FEEDS)


def test_minilm_split_across_providers_gives_the_same_outputs():
    register_npu(memory_mib=16)
    opened = open_session(MINILM(), Lab(taking("LayerNormalization", "Gather")), NPU, optimize=True)
    assert set(places(opened)) == {("Lab", "lab:0"), (NPU, "npu:0"), (NPU, "npu:1"), (CPU, "cpu:0")}
    whole = session(MINILM(), native=False)
    for feeds in (tokens(1, 16), tokens(2, 9, padded=True)):
        assert_same(opened.run(None, feeds), whole.run(None, feeds), atol=2e-5)


@pytest.fixture(scope="module")
def resnet():
    model = resnet50(PIXELS)
    return model.SerializeToString(), peer(model).run(None, PIXELS)


def assert_classifies(opened, expected):
    assert_same(opened.run(None, PIXELS), expected, atol=1e-5 * abs(expected[0]).max())


@pytest.mark.parametrize("optimize", [False, True])
def test_resnet50_in_nhwc_keeps_at_most_two_transposes(resnet, optimize):
    opened = open_session(resnet[0], Lab(nhwc=True), optimize=optimize)
    assert {entry["layout"] for entry in by_name(opened).values() if entry["op_type"] == "Conv"} == {"NHWC"}
    assert len(added_transposes(opened)) <= 2
    assert_classifies(opened, resnet[1])


def test_resnet50_split_across_providers_gives_the_same_outputs(resnet):
    register_npu(memory_mib=24)
    opened = open_session(resnet[0], NPU, optimize=True, native=True)
    assert set(places(opened)) == {(NPU, "npu:0"), (NPU, "npu:1"), (CPU, "cpu:0")}
    assert any(route == ["npu:0", "npu:1"] for _, *route in copies(opened))
    assert len(added_transposes(opened)) <= 2
    assert_classifies(opened, resnet[1])
