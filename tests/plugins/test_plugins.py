"""The optional providers, on the real engines."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import arrayort
from arrayort import errors
from arrayort.conformance.cases import backend_cases
from arrayort.ops import registry
from arrayort.testing import check_conformance
from bench.models import MODELS, tokens
from tests.eps.lab import CPU, Lab, open_session
from tests.plugins.resnet import resnet50
from tests.support import assert_same, build, floats, node, peer, session

pytestmark = pytest.mark.usefixtures("private_registries")

TORCH, OPENVINO, ORT = PLUGINS = "TorchExecutionProvider", "OpenVINOExecutionProvider", "OrtExecutionProvider"
NUMPY = CPU, {"native": "0"}


def opened_on(provider, model, **options):
    return arrayort.InferenceSession(model, providers=[(provider, options), NUMPY], enable_fallback=False)


def on_cpu(opened):
    return {a.op_type for a in opened._assignments if a.provider == CPU and not a.is_shape_arithmetic}


@pytest.fixture(scope="module", params=["minilm", "resnet50"])
def network(request):
    """A model, the operator that a split leaves to the CPU, and feeds with ONNX Runtime's results."""
    if request.param == "minilm":
        model, left, all_feeds = (
            onnx.load(MODELS["minilm"].fetch()),
            "Softmax",
            [tokens(3, 9, padded=True), tokens(1, 5)],
        )
    else:
        all_feeds = [{"x": floats(1, 3, 48, 40)}]
        model, left = resnet50(all_feeds[0]), "MaxPool"
    oracle = peer(model)
    return model.SerializeToString(), left, [(feeds, oracle.run(None, feeds)) for feeds in all_feeds]


@pytest.mark.parametrize("is_split", [False, True], ids=["whole", "split"])
@pytest.mark.parametrize("provider", PLUGINS)
def test_a_network(network, provider, is_split):
    model, left, examples = network
    with opened_on(provider, model, op_types_to_exclude=left if is_split else "") as opened:
        assert on_cpu(opened) == ({left} if is_split else set())
        for feeds, expected in examples:
            assert_same(opened.run(None, feeds), expected, rtol=1e-4, atol=1e-4 * np.abs(expected[0]).max())


def test_the_fused_groups_of_an_old_model_are_valid():
    def claims(offer, devices):
        parts = offer.groups(offer.nodes, key=lambda each: each.op_type == "DotProductAttention")
        groups.extend(map(offer.to_onnx, parts[:4]))
        return []

    groups = []
    open_session(MODELS["minilm"].fetch(), Lab(claims), optimize=True)
    assert {"LayerNormalization", "Gelu", "Softmax"} <= {each.op_type for g in groups[:4] for each in g.graph.node}
    for group in groups:
        onnx.checker.check_model(group, full_check=True)


def test_pytorch_under_the_kit():
    report = check_conformance("torch")
    assert report, report
    assert report.counts["passed"] >= 0.9 * sum(map(numpy_may_take, backend_cases()))


def numpy_may_take(case):
    """True of every case that the NumPy array provider takes, without the time to run them."""
    graph = case.model.graph
    found = (registry.find(each.domain, each.op_type, 99) for each in graph.node)
    types = {info.type.tensor_type.elem_type for info in (*graph.input, *graph.output)}
    return TensorProto.STRING not in types and not any(definition and definition.host_only for definition in found)


def test_pytorch_reaches_its_own_kernels(monkeypatch):
    from torch.nn import functional

    called = set()
    for name in (names := {"conv2d", "max_pool2d", "layer_norm", "scaled_dot_product_attention"}):
        own = getattr(functional, name)
        monkeypatch.setattr(functional, name, lambda *a, name=name, own=own, **k: called.add(name) or own(*a, **k))
    steps = [("Conv", "xw", {}), ("MaxPool", "0", {"kernel_shape": [2, 2]}), ("LayerNormalization", "1s", {})]
    steps += [("Attention", "222", {})]
    feeds = {"x": floats(1, 3, 5, 5)}
    nodes = [node(op_type, list(inputs), [str(at)], **more) for at, (op_type, inputs, more) in enumerate(steps)]
    model = build(nodes, feeds, {"w": floats(2, 3, 2, 2), "s": floats(3)}, opset=23)
    assert_same(opened_on(TORCH, model).run(None, feeds), session(model).run(None, feeds), atol=1e-5)
    assert called == names


@pytest.mark.parametrize(
    ("provider", "options", "message"),
    [
        (TORCH, {"device": "abacus"}, "PyTorch cannot use the device 'abacus'"),
        (ORT, {"providers": "AbacusExecutionProvider"}, "has no AbacusExecutionProvider; it has .*CPU"),
        (ORT, {"custom_ops_library": "absent.so"}, "absent.so"),
    ],
)
def test_a_bad_option_is_named(provider, options, message):
    with pytest.raises(errors.ERRORS, match=message):
        opened_on(provider, build([node("Neg", ["x"], ["y"])], {"x": floats(2)}), **options)


@pytest.mark.parametrize(
    ("provider", "name"), [(TORCH, "device_type"), (OPENVINO, "device"), (ORT, "DmlExecutionProvider.device_id")]
)
def test_an_option_that_has_no_effect_is_named(provider, name):
    with pytest.warns(UserWarning, match=rf"ignores the options \['{name}'\]"):
        opened_on(provider, build([node("Neg", ["x"], ["y"])], {"x": floats(2)}), **{name: "1"})


def test_openvino_hands_back_what_its_device_cannot_compile():
    feeds = {"x": floats(2)}
    with pytest.warns(UserWarning, match="hands back.*ABACUS"):
        opened = opened_on(OPENVINO, build([node("Neg", ["x"], ["y"])], feeds), device_type="ABACUS")
    assert_same(opened.run(None, feeds), [-feeds["x"]])


@pytest.mark.filterwarnings("ignore:.*hands back")
def test_a_tokenizer_runs_on_onnx_runtime_and_the_rest_on_arrayort():
    with patch.dict(os.environ):  # The import would put the programs that later tests start on a slow protobuf.
        from onnxruntime_extensions import get_library_path

    words = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]", "good", "bread", "##s"]
    feeds, table = {"text": np.array(["Good breads"], object)}, floats(len(words), 4)
    outputs = ["ids", "types", "mask", "offsets"]
    tokenizer = node("BertTokenizer", ["text"], outputs, domain="ai.onnx.contrib", vocab_file="\n".join(words))
    model = build(
        [tokenizer, node("Gather", ["table", "ids"], ["rows"]), node("Tanh", ["rows"], ["y"])], feeds, {"table": table}
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.contrib", 1))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    opened = opened_on(ORT, model, custom_ops_library=get_library_path())
    assert on_cpu(opened) == {"Gather", "Tanh"}
    assert_same(opened.run(None, feeds), [np.tanh(table[[1, 5, 6, 7, 2]])])
    with pytest.raises(errors.Fail, match=r"unknown custom operators: .*BertTokenizer.*OrtExecutionProvider"):
        opened_on(ORT, model)


def test_they_are_loaded_only_by_name():
    code = "import arrayort, sys; print(*arrayort.get_all_providers(), *sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert CPU in words and not {*PLUGINS, "torch", "openvino", "onnxruntime", "arrayort.array.standard"} & set(words)


@pytest.mark.parametrize("name", ["openvino.py", "ort.py"])
def test_an_engine_needs_under_a_hundred_lines(name):
    assert len((Path(arrayort.__file__).parent / "plugins" / name).read_text().splitlines()) < 100
