"""Real models and the race's networks through the CUDA provider, with bounds on their copies and waits."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from onnx.numpy_helper import from_array

import arrayort
from bench.agreement import difference
from bench.gpu.host import CASES as HOST_CASES
from bench.gpu.networks import NETWORKS, TINY
from bench.gpu.onnx_layers import INPUT, written
from bench.models import MODELS, phonemes, tokens
from tests.eps.cuda.sessions import CUDA, RUNS, assert_matches_cpu, left_to_cpu, on_gpu, steady_counts
from tests.eps.cuda.stand_in.kernels import in_mode
from tests.support import build, floats, node, session

pytestmark = pytest.mark.filterwarnings("error:a CUDA graph")


@pytest.mark.parametrize("options", [{}, {"enable_cuda_graph": True}], ids=str)
def test_minilm(options, stand_in):
    path, feeds = MODELS["minilm"].fetch(), tokens(2, 5, padded=True)
    ours = on_gpu(path, **options)
    assert not left_to_cpu(ours)
    assert difference(ours.run(None, feeds)[0], session(path, native=False).run(None, feeds)[0]) < 1e-5
    assert stand_in.counts["uploaded bytes"] < 1.05 * path.stat().st_size
    with in_mode(runs_kernels=False):
        counts = steady_counts(stand_in, ours, feeds)
    assert counts["uploaded bytes"] == sum(feed.nbytes for feed in feeds.values())
    assert (counts["downloads"], counts["waits"]) == (2, 3)  # For the result and the flag, and for the stream.
    assert counts["replays"] == ("enable_cuda_graph" in options)


@pytest.mark.parametrize("name", HOST_CASES)
def test_launches_at_batch_1(name, stand_in):
    """BERT-base has its twelve layers, but narrow ones. A decoder's longer text needs no new kernel."""
    case = HOST_CASES[name]
    with in_mode(runs_kernels=False):
        runner = case.runner(TINY._replace(layers=12))
        runner(2)()
        stand_in.counts.clear()
        runner(3)()
        assert 0 < stand_in.counts["launches"] <= case.most_launches
        for length in (4, 5, 31, 32, 33, 200) if case.has_cache else ():
            runner(length)()
            assert not stand_in.counts["compiles"]


@pytest.mark.parametrize("name", ["gpt2", "resnet50"])
def test_new_sizes_are_right_once_templates_record_them(name, cupy):
    network, scale = NETWORKS[name], TINY._replace(layers=1, blocks=(1,))
    model = written(network, scale, np.float32).model
    for axis, size in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
        size.dim_param = f"axis{axis}"
    ours, plain = on_gpu(model), session(model, native=False)
    for batch, size in ((2, 9), (3, 10), (2, 11), (3, 13), (2, 16), (1, 12), (2, 35)):
        feeds = {INPUT: network.example(scale._replace(tokens=size, pixels=size), batch, np.float32)}
        assert difference(ours.run(None, feeds)[0], plain.run(None, feeds)[0]) < 1e-5


def test_a_table_of_positions_is_uploaded_once_for_all_lengths(stand_in):
    nodes = [
        node("Shape", ["x"], ["n"], end=1),
        node("Slice", ["table", "one", "n"], ["rows"]),
        node("Mul", ["rows", "y"], ["z"]),
    ]
    model = build(nodes, {"x": floats(3), "y": floats(32)}, {"table": floats(50, 32), "one": np.int64([1])})
    ours = on_gpu(model)
    for length in (9, 20, 50):
        stand_in.counts.clear()
        assert_matches_cpu(ours, model, {"x": floats(length), "y": floats(32)})
    assert stand_in.counts["uploaded bytes"] == RUNS * floats(32).nbytes


def test_a_profile_times_each_group(cupy, tmp_path):
    model, feeds = written(NETWORKS["bert-base"], TINY, np.float32).model, {INPUT: np.int64([[1, 2, 3, 4, 5]])}
    options = arrayort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    ours = arrayort.InferenceSession(model, options, [CUDA])
    assert_matches_cpu(ours, model, feeds, atol=1e-4)
    events = json.loads(Path(ours.end_profiling()).read_text())
    timed = Counter(event["args"]["kernel"] for event in events if event["args"].get("provider") == CUDA)
    assert timed["cuda product"] == RUNS * 4 * TINY.layers
    assert timed["cuda attention"] == RUNS * TINY.layers


def test_sizes_that_pass_through_a_tensor_of_unknown_shape_cost_no_wait(stand_in):
    """As PyTorch exports `expand`, on a result whose rank is not known at load."""
    nodes = [
        node("Squeeze", ["x"], ["squeezed"]),
        node("Shape", ["squeezed"], ["sizes"]),
        node("Shape", ["sizes"], ["rank"]),
        node("ConstantOfShape", ["rank"], ["ones"], value=from_array(np.int64([1]))),
        node("Max", ["sizes", "ones"], ["shape"]),
        node("Expand", ["squeezed", "shape"], ["y"]),
    ]
    feeds = {"x": floats(2, 1, 3)}
    assert steady_counts(stand_in, on_gpu(build(nodes, feeds)), feeds)["downloads"] == 1


def test_piper_waits_only_where_shapes_depend_on_data(stand_in):
    path, feeds = MODELS["piper"].fetch(), phonemes(1, 4)
    ours = on_gpu(path, tuned=False)
    assert not left_to_cpu(ours)
    stand_in.counts.clear()
    (waveform,) = ours.run(None, feeds)
    # Its length in frames, each NonZero, and the three at the end.
    assert stand_in.counts["waits"] == 1 + sum(a.op_type == "NonZero" for a in ours._assignments) + 3
    assert difference(waveform, session(path, native=False).run(None, feeds)[0]) < 1e-3


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_of_the_race_is_one_graph(name, stand_in):
    network = NETWORKS[name]
    ours = on_gpu(written(network, TINY, np.float16).model, enable_cuda_graph=True)
    counts = steady_counts(stand_in, ours, {INPUT: network.example(TINY, 2, np.float16)})
    assert (counts["replays"], counts["launches"], counts["uploads"]) == (1, 0, 1)
    assert counts["waits"] <= 3
    assert all(a.kernel.startswith("cuda ") for a in ours._assignments)
