"""The benchmark's models against ONNX Runtime. Published files always run; `--all-models` adds the exported ones."""

import pytest

from bench.agreement import choices_agree, difference, tolerance
from bench.models import MODELS
from bench.runtimes import open_session

PUBLISHED = ["minilm", "minilm-short", "minilm-int8", "piper"]


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", list(MODELS) if metafunc.config.getoption("--all-models") else PUBLISHED)


@pytest.mark.parametrize("runtime", ["arrayort", "numpy"])
def test_agrees_with_onnxruntime(name, runtime):
    model = MODELS[name]
    ours, peer = open_session(runtime, model.fetch()), open_session("onnxruntime", model.fetch())
    # The first feeds come again at the end, to replay their recording after the others have used its workspace.
    for make_feeds in (model.feeds, *model.other_feeds, model.feeds):
        feeds = make_feeds()
        actual, expected = ours.run(None, feeds), peer.run(None, feeds)
        assert difference(actual[0], expected[0]) <= tolerance(model, feeds, expected[0])
        assert choices_agree(actual, expected)


def test_products_and_normalisations_are_native(name):
    heavy = {"MatMul", "Gemm", "MatMulInteger", "Conv", "ConvTranspose", "Softmax", "Erf", "LayerNormalization"}
    assignments = open_session("arrayort", MODELS[name].fetch())._assignments
    kernels = {a.kernel for a in assignments if any(origin.op_type in heavy for origin in a.origins)}
    assert kernels
    assert "numpy" not in kernels
