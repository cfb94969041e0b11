"""Capturing and replaying CUDA graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.eps.cuda.sessions import assert_matches_cpu, on_gpu, steady_counts
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.filterwarnings("error:a CUDA graph")
# The sizes of `h` shape a view, scale the values and are an output.
LAYERS = build(
    [
        node("MatMul", ["x", "w"], ["h"]),
        node("Shape", ["h"], ["sizes"]),
        node("Gather", ["sizes", "swap"], ["swapped"]),
        node("Reshape", ["h", "swapped"], ["r"], allowzero=1),
        node("ReduceProd", ["sizes"], ["count"]),
        node("Cast", ["count"], ["scale"], to=TensorProto.FLOAT),
        node("Div", ["r", "scale"], ["d"]),
        node("Tanh", ["d"], ["t"]),
        node("MatMul", ["t", "h"], ["y"]),
    ],
    {"x": floats(1, 4)},
    {"w": floats(4, 6), "swap": np.int64([1, 0])},
    outputs=["y", "sizes"],
)


def with_graphs(model, **options):
    return on_gpu(model, enable_cuda_graph=True, **options)


def assert_follows(ours, model, all_feeds):
    """No result changes when a later run takes place."""
    results, plain = [ours.run(None, feeds) for feeds in all_feeds], session(model, native=False)
    for feeds, actual in zip(all_feeds, results, strict=True):
        assert_same(actual, plain.run(None, feeds), atol=1e-5)


def test_new_values_and_changing_shapes(cupy):
    rows = [3, 3, 5, 3, 5, 0, 200, 5, 0, 3, 200, 0, 200, 3]
    assert_follows(with_graphs(LAYERS), LAYERS, [{"x": floats(n, 4, seed=seed)} for seed, n in enumerate(rows)])


def test_a_replay_is_one_graph_and_its_copies(stand_in):
    counts = steady_counts(stand_in, with_graphs(LAYERS), {"x": floats(3, 4)})
    assert counts == {"replays": 1, "copies": 2, "uploads": 1, "uploaded bytes": 48, "downloads": 1, "waits": 2}


def test_graphs_are_off_by_default(stand_in):
    assert steady_counts(stand_in, on_gpu(LAYERS), {"x": floats(3, 4)})["replays"] == 0


def test_each_host_value_has_its_own_graph(cupy):
    def feeds(start, seed):
        return {"x": floats(6, seed=seed), "start": np.int64([start]), "end": np.int64([start + 2])}

    model = build([node("Slice", ["x", "start", "end"], ["s"]), node("Exp", ["s"], ["y"])], feeds(0, 0))
    assert_follows(with_graphs(model), model, [feeds(start, seed) for seed in range(3) for start in (0, 3)])


def test_shapes_that_depend_on_data_come_between_graphs(cupy):
    nodes = [
        node("Relu", ["x"], ["r"]),
        node("NonZero", ["r"], ["places"]),
        node("Gather", ["x", "places"], ["g"]),
        node("ArgMax", ["x"], ["end"]),
        node("Slice", ["g", "zero", "end", "one"], ["y"]),
    ]
    model = build(nodes, {"x": floats(9)}, {"zero": np.int64([0]), "one": np.int64([1])})
    assert_follows(with_graphs(model), model, [{"x": floats(9, seed=seed)} for seed in range(12)])


def test_a_loop_collects_the_results_of_replays(cupy):
    def infos(**types):
        return [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()]

    body = helper.make_graph(
        [node("Sin", ["state"], ["next"]), node("Neg", ["next"], ["row"])],
        "body",
        infos(i=TensorProto.INT64, go=TensorProto.BOOL, state=TensorProto.FLOAT),
        infos(go=TensorProto.BOOL, next=TensorProto.FLOAT, row=TensorProto.FLOAT),
    )
    feeds = {"x": floats(3)}
    model = build([node("Loop", ["n", "", "x"], ["last", "rows"], body=body)], feeds, {"n": np.int64(5)})
    assert_matches_cpu(with_graphs(model), model, feeds)


def test_random_numbers_are_not_replayed(cupy):
    feeds = {"x": floats(8)}
    ours = with_graphs(build([node("RandomNormalLike", ["x"], ["noise"]), node("Add", ["x", "noise"], ["y"])], feeds))
    assert len({ours.run(None, feeds)[0].tobytes() for _ in range(4)}) == 4


def test_graphs_share_their_memory(stand_in):
    ours = with_graphs(LAYERS, gpu_mem_limit=50_000)  # The 40 graphs would need six times that apart.
    assert_follows(ours, LAYERS, [{"x": floats(rows, 4)} for rows in [*range(140, 100, -1), 140] for _ in range(2)])
    assert stand_in.counts["captures"] == 40


def test_a_graph_is_captured_again_when_the_shared_memory_has_moved(stand_in):
    assert_follows(with_graphs(LAYERS), LAYERS, [{"x": floats(rows, 4)} for rows in (3, 3, 500, 500, 3)])
    assert stand_in.counts["captures"] == 3


def test_a_failed_capture_warns_and_the_run_goes_on(stand_in, monkeypatch):
    def refuse(stream):
        raise RuntimeError("cudaErrorStreamCaptureUnsupported")

    monkeypatch.setattr(stand_in.cuda.Stream, "begin_capture", refuse)
    with pytest.warns(UserWarning, match="could not be captured.*Unsupported") as warned:
        assert_matches_cpu(with_graphs(LAYERS), LAYERS, {"x": floats(3, 4)}, atol=1e-5)
    assert len(warned) == 1


@pytest.mark.parametrize("graph", [False, True])
def test_threads_share_a_session(graph, cupy):
    ours, plain = on_gpu(LAYERS, enable_cuda_graph=graph), session(LAYERS, native=False)
    all_feeds = [{"x": floats(2 + seed % 2, 4, seed=seed)} for seed in range(40)]
    with ThreadPoolExecutor(4) as threads:
        for feeds, actual in zip(all_feeds, threads.map(lambda feeds: ours.run(None, feeds), all_feeds), strict=True):
            assert_same(actual, plain.run(None, feeds), atol=1e-5)
