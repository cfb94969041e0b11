import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from onnx import helper

import arrayort
from arrayort import errors
from arrayort.graph.load import load_model
from arrayort.storage import stored
from tests.declared import FLOAT, INT64, RUNTIMES, assert_both_raise, load, model, tensor
from tests.support import assert_same, floats, node, onnxruntime, session

pytestmark = pytest.mark.quick
X = floats(3, 2)
TWO_OUTPUTS = model([node("Abs", ["x"], ["a"]), node("Neg", ["a"], ["y"]), node("Neg", ["x"], ["z"])], outputs="yz")


@RUNTIMES
@pytest.mark.parametrize(
    ("names", "expected"), [(None, "yz"), ([], "yz"), (["z"], "z"), (("z", "y"), "zy"), (["y", "y"], "yy")]
)
def test_output_names(runtime, names, expected):
    results = {"y": -abs(X), "z": -X}
    assert_same(load(runtime, TWO_OUTPUTS).run(names, {"x": X}), [results[name] for name in expected])


@pytest.mark.parametrize(
    ("names", "class_name", "words"),
    [(["b"], "InvalidArgument", ["'b'", "['y', 'z']"]), ("y", "TypeError", ["'y'"]), ([0], "TypeError", ["0"])],
)
def test_bad_output_names(names, class_name, words):
    assert_both_raise(class_name, words, lambda runtime: load(runtime, TWO_OUTPUTS).run(names, {"x": X}))


@pytest.mark.parametrize(
    ("op_type", "bad", "good", "class_name", "word"),
    [("Gather", [9], [1], "InvalidArgument", "9"), ("Reshape", [4], [6], "Fail", "4")],
)
def test_a_failed_run_names_the_node_and_leaves_the_session_usable(op_type, bad, good, class_name, word):
    proto = model(
        [node(op_type, ["x", "v"], ["y"], name="culprit")], [tensor("x", FLOAT, None), tensor("v", INT64, [1])]
    )
    sessions = {runtime: load(runtime, proto) for runtime in (arrayort, onnxruntime)}
    assert_both_raise(class_name, ["culprit", word], lambda runtime: sessions[runtime].run(None, {"x": X, "v": bad}))
    assert_same(*[each.run(None, {"x": X, "v": good}) for each in sessions.values()])


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("optimize", [False, True])
def test_results_belong_to_the_caller(native, optimize):
    nodes = [
        node("Transpose", ["x"], ["view"]),
        node("Shape", ["x"], ["shape"]),
        node("Neg", ["w"], ["folded"]),
        node("Add", ["x", "w"], ["sum"]),
        node("Add", ["x", "w"], ["twin"]),
        node("Flatten", ["sum"], ["flat"]),
    ]
    names = ["x", "w", "default", *(n.output[0] for n in nodes)]
    inputs = [tensor("x", FLOAT, ["n", 2]), tensor("default", FLOAT, [2])]
    runner = session(model(nodes, inputs, names, {"w": X[0], "default": X[1]}), native=native, optimize=optimize)
    x = X.copy()
    first, second = (runner.run([*names, "sum"], {"x": x}) for _ in range(2))
    assert not any(np.shares_memory(a, b) for a, b in combinations([x, *first, *second], 2))
    for result in first:
        result[...] = 99
    assert_same(runner.run([*names, "sum"], {"x": x}), second)
    assert_same([x], [X])
    assert x.flags.writeable


def test_threads_share_a_session():
    w = floats(2, 40)
    runner = session(model([node("MatMul", ["x", "w"], ["a"]), node("Relu", ["a"], ["y"])], weights={"w": w}))
    feeds = [floats(rows, 2) for rows in range(1, 60)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: runner.run(None, {"x": x})[0], feeds))
    assert_same(results, [np.maximum(x @ w, 0) for x in feeds])


def test_the_graph_is_freed_at_once(monkeypatch, request):
    references = []

    def watched(*arguments, **keywords):
        loaded = load_model(*arguments, **keywords)
        references.extend(map(weakref.ref, [loaded.graph, *loaded.graph.nodes]))
        return loaded

    monkeypatch.setattr(stored, "load_model", watched)
    gc.disable()
    request.addfinalizer(gc.enable)
    runner = session(model([node("MatMul", ["x", "w"], ["y"])], weights={"w": floats(2, 40)}))
    runner.run(None, {"x": X})
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("declared", [None, ["m", "k"], [5, None], [4, 3], [4]])
@pytest.mark.parametrize("shape", [["n", 2], [None, -1], None])
def test_inputs_and_outputs_are_described_as_by_the_peer(shape, declared):
    def described(runtime):
        loaded = load(runtime, model(inputs=[tensor("x", FLOAT, shape)], outputs=[tensor("y", FLOAT, declared)]))
        return [str(arg) for arg in loaded.get_inputs() + loaded.get_outputs()]

    assert described(arrayort) == described(onnxruntime)


@RUNTIMES
@pytest.mark.parametrize(("fields", "version"), [({"model_version": 3}, 3), ({}, 2**63 - 1)])
def test_metadata(runtime, fields, version):
    proto = model(producer_name="maker", domain="org.example", doc_string="about", **fields)
    proto.graph.doc_string = "graph"
    helper.set_model_props(proto, {"key": "value"})
    meta = load(runtime, proto).get_modelmeta()
    assert (meta.producer_name, meta.domain, meta.description) == ("maker", "org.example", "about")
    assert (meta.graph_name, meta.graph_description) == ("test", "graph")
    assert (meta.version, meta.custom_metadata_map) == (version, {"key": "value"})


def test_exceptions_are_at_the_peers_paths():
    for error in errors.ERRORS:
        assert error.__bases__ == (Exception,)
        for module in ("onnxruntime_pybind11_state", "_pybind_state"):
            assert getattr(getattr(arrayort.capi, module), error.__name__) is error
            assert hasattr(getattr(onnxruntime.capi, module), error.__name__)
    assert str(errors.InvalidArgument("why")) == "[ONNXRuntimeError] : 2 : INVALID_ARGUMENT : why"


def test_public_names_beyond_the_peers_are_deliberate():
    own = {"DataLayout", "Explanation", "Profile", "eps", "errors"}
    own |= {"custom_op", "get_hardware_devices", "install_as_onnxruntime", "quantize"}
    assert {name for name in arrayort.__all__ if not hasattr(onnxruntime, name)} == own


def test_a_result_too_large_for_memory_is_named():
    expand = model([node("Expand", ["x", "shape"], ["y"])], [tensor("x", FLOAT, [1]), tensor("shape", INT64, [2])])
    loaded, x = session(expand), floats(1)
    with pytest.raises(errors.Fail, match=r"Expand node.*\(100000000, 100000000\)"):
        loaded.run(None, {"x": x, "shape": np.int64([10**8, 10**8])})
    assert_same(loaded.run(None, {"x": x, "shape": np.int64([1, 1])}), [x[None]])


def test_outputs_that_rewrites_merge_keep_their_names_and_order():
    nodes = [node("Neg", ["x"], ["a"]), node("Neg", ["x"], ["b"]), node("Identity", ["b"], ["c"])]
    merged = model([*nodes, node("Identity", ["x"], ["d"])], outputs="cdab")
    assert_same(session(merged).run(None, {"x": X}), [-X, X, -X, -X])
