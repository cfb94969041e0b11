"""Requests for too much memory. The message shows that arrayort refused them, and not the operating system."""

import time
import tracemalloc

import numpy as np
import pytest
from onnx import helper, numpy_helper

import arrayort
from arrayort import errors, limits
from arrayort.graph.load import load_model
from arrayort.optimize import optimize
from tests.declared import FLOAT, INT64, model, tensor
from tests.ops.flow_models import parsed
from tests.processes import ON_BOTH_PATHS
from tests.support import assert_same, build, floats, node, session

REFUSAL = r"would need [\d,]+ bytes, but the limit is"
M = 1 << 20
IMAGE = floats(1, 1, 2, 2)


def wide(*shape, dtype=np.float32):
    return np.broadcast_to(np.zeros((), dtype), shape)


# The operands of each, and its attributes.
REQUESTS = {
    "ConstantOfShape": ([np.int64([M, M])], {}),
    "Expand": ([floats(1), np.int64([M, M])], {}),
    "Range": ([np.int64(0), np.int64(M * M), np.int64(1)], {}),
    "Range of floats": ([np.float32(0), np.float32(1), np.float32(1e-12)], {}),
    "Tile": ([IMAGE, np.int64([1, 1, M, M])], {}),
    "Pad": ([IMAGE, np.int64([0, 0, 0, 0, 0, 0, M, M])], {}),
    "Pad by edges": ([IMAGE, np.int64([0, 0, 0, 0, 0, 0, M, M])], {"mode": "edge"}),
    "Resize to sizes": ([IMAGE, None, None, np.int64([1, 1, M, M])], {}),
    "Resize by scales": ([IMAGE, None, np.float32([1, 1, M + 0.1, M])], {"mode": "linear"}),
    "OneHot": ([wide(M, dtype=np.int64), np.int64(M), floats(2)], {}),
    "Add": ([wide(M, 1), wide(M)], {}),
    "Where": ([wide(M, 1, dtype=bool), wide(M), floats(1)], {}),
    "MatMul": ([wide(M, 1), wide(1, M)], {}),
    "Einsum": ([wide(M), wide(M)], {"equation": "i,j"}),
    "Gather": ([wide(1, M), wide(M, dtype=np.int64)], {}),
    "Conv": ([IMAGE, IMAGE], {"pads": [M] * 4}),
    "ConvTranspose": ([IMAGE, IMAGE], {"strides": [M, M]}),
    "MaxPool": ([IMAGE], {"kernel_shape": [M, M], "pads": [M - 1] * 4}),
    "RandomNormal": ([], {"shape": [M, M]}),
    "DFT": ([floats(1, 2, 1), np.int64(M * M)], {}),
    "HannWindow": ([np.int64(M * M)], {}),
    "MelWeightMatrix": ([*np.int64([M, 2 * M, 8000]), *np.float32([0, 4000])], {}),
    "SplitToSequence": ([wide(M * M, 0)], {}),
    "ReduceSum of nothing": ([wide(M, M, 0), np.int64([2])], {}),
    "ReduceMean of nothing": ([wide(M, M, 0), np.int64([2])], {}),
    "ReduceProd of nothing": ([wide(M, M, 0), np.int64([2])], {}),
    "LpNormalization of nothing": ([wide(M, M, 0)], {}),
    "Det of nothing": ([wide(M, M, 0, 0)], {}),
    "Trilu of nothing": ([wide(0, M, M)], {}),
    "Unique of nothing": ([wide(M * M, 0)], {"axis": 0}),
    "RNN of nothing": ([wide(1, M * M, 0), wide(1, 1, 0), wide(1, 1, 1)], {"hidden_size": 1}),
    "Conv with many filters": ([wide(1, 1, M), wide(M, 1, 1)], {}),
    "AffineGrid": ([floats(1, 2, 3), np.int64([1, 1, M, M])], {}),
    "GridSample": ([wide(1, M, 1, 1), wide(1, M, 1, 2)], {}),
    "StringConcat": ([np.array(["a" * M], object), np.full(M // 2, "", object)], {}),
    "ArrayFeatureExtractor": ([wide(M, 1), wide(M, dtype=np.int64)], {"domain": "ai.onnx.ml"}),
    "OneHotEncoder": ([wide(M, dtype=np.int64)], {"domain": "ai.onnx.ml", "cats_int64s": range(M // 8)}),
}


@ON_BOTH_PATHS
@pytest.mark.parametrize("is_fed", [False, True], ids=["constant", "fed"])
@pytest.mark.parametrize("request_name", REQUESTS)
def test_terabytes_are_refused_at_once(request_name, is_fed, native, memory_cap):
    (operands, attributes), op_type = REQUESTS[request_name], request_name.split()[0]
    names = ["" if x is None else f"x{at}" for at, x in enumerate(operands)]
    arrays = {name: np.asarray(x) for name, x in zip(names, operands, strict=True) if name}
    feeds, weights = (arrays, {}) if is_fed else ({}, arrays)
    proto = build([node(op_type, names, ["y"], name="culprit", **attributes)], feeds, weights)
    started = time.thread_time()
    with pytest.raises(errors.Fail, match=f"'culprit'.*{REFUSAL}"):
        session(proto, native=native).run(None, feeds)
    assert time.thread_time() - started < 1


@ON_BOTH_PATHS
@pytest.mark.parametrize("reader", ["Identity", "Relu", "ReduceSum", "Flatten"])
def test_a_broadcast_view_counts_in_full(reader, native, memory_cap):
    feeds = {"x": floats(1, 1), "shape": np.int64([2, 2])}
    loaded = session(build([node("Expand", ["x", "shape"], ["a"]), node(reader, ["a"], ["y"])], feeds), native=native)
    expected = loaded.run(None, feeds)
    with pytest.raises(errors.Fail, match=f"Expand node.*{REFUSAL}"):
        loaded.run(None, feeds | {"shape": np.int64([M, M])})
    with pytest.raises(errors.Fail, match=f"input 'x'.*{REFUSAL}"):
        loaded.run(None, feeds | {"x": wide(M, M)})
    assert_same(loaded.run(None, feeds), expected)


def test_a_causal_mask_is_not_built_for_scores_that_are_too_large(memory_cap):
    feeds = {"x": wide(1, 1, M, 1)}
    proto = build([node("Attention", ["x", "x", "x"], ["y"], is_causal=1)], feeds, opset=23)
    with pytest.raises(errors.Fail, match=REFUSAL):
        session(proto, native=False).run(None, feeds)


@ON_BOTH_PATHS
@pytest.mark.parametrize("op_type", ["ConstantOfShape", "Expand", "Reshape"])
@pytest.mark.parametrize(
    ("shape", "cause"), [([0] + [3] * 15_000, "15,001 axes, but the limit is 64"), ([0, 2**62, 4], "even for an empty")]
)
def test_a_shape_that_no_array_can_have(op_type, shape, cause, native):
    feeds = {"x": floats(0, 1, 1), "shape": np.int64(shape)}
    only = node(op_type, ["shape"] if op_type == "ConstantOfShape" else ["x", "shape"], ["y"])
    with pytest.raises(errors.Fail, match=f"{op_type} node.*{cause}"):
        session(build([only], feeds), native=native).run(None, feeds)


def test_sparse_weights_count_together(memory_cap):
    proto, indices = model(), numpy_helper.from_array(np.int64([0]))
    for number in range(4000):
        values = numpy_helper.from_array(floats(1), f"w{number}")
        proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [128 * M]))
    with pytest.raises(errors.Fail, match=f"its weights {REFUSAL}"):
        arrayort.InferenceSession(proto)


def test_a_sparse_weight_counts_in_full(memory_cap):
    proto = model([], [], ["w"])
    values, indices = numpy_helper.from_array(floats(1), "w"), numpy_helper.from_array(np.int64([0]))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [M, M]))
    with pytest.raises(errors.Fail, match=f"initializer 'w'.*{REFUSAL}"):
        arrayort.InferenceSession(proto)


@pytest.mark.parametrize("op_type", ["ConstantOfShape", "Expand", "Reshape"])
def test_a_shape_that_is_declared_endless_costs_nothing(op_type, memory_cap):
    inputs = [tensor("x", FLOAT, [1]), tensor("shape", INT64, [M * M])]
    only = node(op_type, ["shape"] if op_type == "ConstantOfShape" else ["x", "shape"], ["y"])
    assert session(model([only], inputs)).get_outputs()[0].shape == []


@ON_BOTH_PATHS
def test_the_limit_can_be_set(native, tensor_limit):
    tensor_limit(4000)
    feeds = {"x": floats(10), "repeats": np.int64([100])}
    loaded = session(build([node("Tile", ["x", "repeats"], ["y"])], feeds), native=native)
    assert loaded.run(None, feeds)[0].nbytes == 4000
    with pytest.raises(errors.Fail, match="4,040 bytes, but the limit is 4,000"):
        loaded.run(None, feeds | {"repeats": np.int64([101])})


def test_a_malformed_limit(tensor_limit):
    tensor_limit("8G")
    with pytest.raises(errors.InvalidArgument, match=r"ARRAYORT_MAX_TENSOR_BYTES.*'8G'"):
        limits.largest_tensor()


@ON_BOTH_PATHS
def test_running_out_of_memory_below_the_limit(native, tensor_limit, memory_cap):
    tensor_limit(8 << 30)
    feeds = {"x": floats(1), "pads": np.int64([0, 1])}
    loaded = session(build([node("Pad", ["x", "pads"], ["y"], name="culprit")], feeds), native=native)
    with pytest.raises(errors.Fail, match=r"'culprit'.*run out of memory"):
        loaded.run(None, feeds | {"pads": np.int64([0, 1 << 30])})
    assert_same(loaded.run(None, feeds), [np.float32([*floats(1), 0])])


def test_an_endless_loop_cannot_fill_the_memory_with_rows(tensor_limit):
    tensor_limit(M)
    proto = parsed("""(float[1000] x, bool c) => (float[] rows) {
        rows = Loop("", c) <body = step (int64 i, bool go) => (bool go, float[] row) { row = Neg(x) }>
    }""")
    with pytest.raises(errors.Fail, match=f"Loop node.*{REFUSAL}"):
        session(proto).run(None, {"x": floats(1000), "c": np.array(True)})


def test_folding_builds_nothing_large_that_inference_cannot_size(memory_cap):
    weights = {"start": np.float32(0), "limit": np.float32(1e8), "step": np.float32(1)}
    proto = build([node("Range", list(weights), ["y"])], {}, weights)
    tracemalloc.start()
    session(proto, native=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limits.FOLDED_NODE_BYTES


def test_folding_counts_the_characters_of_strings(memory_cap):
    nodes = [node("StringConcat", [f"s{i}", f"s{i}"], [f"s{i + 1}"]) for i in range(40)]
    optimize(graph := load_model(model(nodes, [], ["s40"], {"s0": np.array(["a"], object)})).graph, level=1)
    assert len(next(iter(graph.nodes)).inputs[0].constant.item()) == limits.FOLDED_NODE_BYTES


def test_bodies_share_the_allowance_for_folding(monkeypatch):
    monkeypatch.setattr(limits, "FOLDED_MODEL_BYTES", 6000)
    proto = parsed("""(bool c) => (float[] y) <int64[1] n = {1000}> {
        y = If(c) <
            then_branch = yes () => (float[] a) { a = ConstantOfShape(n) },
            else_branch = no () => (float[] b) { b = ConstantOfShape(n) }
        >
    }""")
    optimize(graph := load_model(proto).graph, level=1)
    assert [len(body.nodes) for body in next(iter(graph.nodes)).bodies.values()] == [0, 1]
