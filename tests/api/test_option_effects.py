"""Options that change memory, CPU use or results."""

import pickle

import numpy as np
import pytest
from onnx import TensorProto
from threadpoolctl import threadpool_info, threadpool_limits

import arrayort
from arrayort.api import optimizers, process
from arrayort.eps.cpu.pool import POOL
from arrayort.errors import Fail, InvalidArgument
from arrayort.optimize.integers import dequantized
from arrayort.optimize.rules import fusion, simplification
from tests.declared import FLOAT, INT64, load, model, tensor
from tests.support import assert_same, floats, node, onnxruntime

X = {"x": floats(5, 2) * 2}
NUMPY = [("CPUExecutionProvider", {"native": "0"})]
GELU = model(
    [
        node("Div", ["x", "root"], ["scaled"]),
        node("Erf", ["scaled"], ["erf"]),
        node("Add", ["erf", "one"], ["gate"]),
        node("Mul", ["x", "gate"], ["twice"]),
        node("Mul", ["twice", "half"], ["y"]),
    ],
    weights={"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)},
    opsets={"": 17},
)
ROUND_TRIP = [
    node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
    node("DequantizeLinear", ["q", "back", "zero"], ["y"]),
]
STEPS = {"scale": np.float32(0.25), "back": np.float32(0.25), "zero": np.uint8(128)}
QDQ_PRODUCT = model(
    [*ROUND_TRIP, node("DequantizeLinear", ["w", "scale"], ["wide"]), node("MatMul", ["y", "wide"], ["z"])],
    outputs=["z"],
    weights=STEPS | {"w": np.int8([[1, -2, 3], [4, 5, -6]])},
)


def configured(proto, entries, runtime=arrayort, providers=None, **attributes):
    options = runtime.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    for name, value in attributes.items():
        setattr(options, name, value)
    return load(runtime, proto, options, providers)


def operators(session):
    return [assignment.op_type for assignment in session._assignments]


@pytest.fixture(autouse=True)
def fresh_process_settings(monkeypatch):
    monkeypatch.setattr(process, "_SETTINGS", process._Settings())


def test_each_counterpart_is_a_rule():
    names = {rule.name for rules in (fusion, simplification, dequantized.rules) for rule in rules.rules}
    assert {name for names in optimizers._COUNTERPARTS.values() for name in names} <= names


@pytest.mark.parametrize("name", ["GeluFusion", "GeluFusionL1", "Other;GeluFusionL2"])
def test_the_peers_name_disables_a_rule(name):
    assert operators(configured(GELU, {})) == ["Gelu"]
    assert "Erf" in operators(configured(GELU, {"optimization.disable_specified_optimizers": name}))


@pytest.mark.parametrize(
    ("proto", "key"),
    [
        (GELU, "optimization.enable_gelu_approximation"),
        (model(ROUND_TRIP, weights=STEPS), "session.enable_quant_qdq_cleanup"),
        (
            model([node("Cast", ["x"], ["h"], to=TensorProto.FLOAT16), node("Cast", ["h"], ["y"], to=FLOAT)]),
            "optimization.enable_cast_chain_elimination",
        ),
    ],
    ids=["gelu", "round trip", "casts"],
)
def test_an_opt_in_rule_changes_results_as_documented(proto, key):
    x = X["x"].astype(np.float64)
    expected = 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) if proto is GELU else x
    ours = configured(proto, {key: "1"})
    for session in (ours, pickle.loads(pickle.dumps(ours))):
        assert_same(session.run(None, X), [expected.astype(np.float32)])
    assert np.abs(configured(proto, {key: "0"}).run(None, X)[0] - expected).max() > 1e-4


def test_opt_in_rules_leave_what_does_more_than_round():
    entries = dict.fromkeys(optimizers._ENABLING, "1")
    truncating = model([node("Cast", ["x"], ["h"], to=INT64), node("Cast", ["h"], ["y"], to=FLOAT)])
    for proto in (truncating, model(ROUND_TRIP, weights=STEPS | {"back": np.float32(0.5)})):
        assert_same(configured(proto, entries).run(None, X), load(onnxruntime, proto).run(None, X))


def test_qdq_entries_choose_between_integers_floats_and_quantised_weights():
    floats_only = {"session.disable_quant_qdq": "1"}
    sessions = [
        configured(QDQ_PRODUCT, entries)
        for entries in ({}, floats_only, floats_only | {"session.disable_qdq_constant_folding": "1"})
    ]
    found = [[name in operators(session) for name in ("MatMulInteger", "DequantizeLinear")] for session in sessions]
    assert found == [[True, False], [False, False], [False, True]]
    for session in sessions:
        assert_same(session.run(None, X), load(onnxruntime, QDQ_PRODUCT).run(None, X))


@pytest.mark.parametrize(("largest", "is_folded"), [("0", True), ("800", True), ("799", False)])
def test_the_largest_folded_result(largest, is_folded):
    nodes = [node("Tile", ["w", "r"], ["t"]), node("Concat", ["x", "t"], ["y"], axis=0)]
    proto, key = model(nodes, weights={"w": floats(1, 2), "r": np.int64([100, 1])}), optimizers._LARGEST_FOLDED
    assert ("Tile" not in operators(configured(proto, {key: largest}))) == is_folded
    with pytest.raises(InvalidArgument, match="'1 MB'"):
        configured(proto, {key: "1 MB"})


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_only_the_path_to_the_fetches_runs(level):
    nodes = [node("Relu", ["x"], ["y"]), node("Gather", ["x", "beyond"], ["failing"])]
    proto = model(nodes, outputs=["y", "failing"], weights={"beyond": np.int64([99])})
    session = configured(proto, {}, graph_optimization_level=getattr(arrayort.GraphOptimizationLevel, level))
    with pytest.raises(InvalidArgument):
        session.run(["y"], X, options := arrayort.RunOptions())
    options.only_execute_path_to_fetches = True
    [value] = session.run_with_ort_values(["y"], {"x": arrayort.OrtValue.ortvalue_from_numpy(X["x"])}, options)
    assert_same([value.numpy(), *session.run(["y"], X, options)], [np.maximum(X["x"], 0)] * 2)


def test_alternating_fetches_never_load_the_model_twice(monkeypatch):
    monkeypatch.setattr("arrayort.api.engine._KEPT_PLANS", 1)
    session = configured(model([node("Abs", ["x"], ["y"]), node("Neg", ["x"], ["z"])], outputs=["y", "z"]), {})
    options = arrayort.RunOptions()
    options.only_execute_path_to_fetches = True
    session.run(["y"], X, options)
    monkeypatch.setattr(session._engine.stored, "load", pytest.fail)
    assert_same([session.run([name], X, options)[0] for name in "zyz"], [-X["x"], abs(X["x"]), -X["x"]])


@pytest.mark.parametrize(("own", "per_session", "expected"), [(0, True, 3), (2, True, 2), (0, False, 3), (2, False, 3)])
def test_the_global_number_of_threads(monkeypatch, own, per_session, expected):
    requested = []
    monkeypatch.setattr("arrayort.eps.cpu.provider.usable_threads", lambda threads: requested.append(threads) or 1)
    arrayort.set_global_thread_pool_sizes(3, 1)
    configured(model(), {}, intra_op_num_threads=own, use_per_session_threads=per_session)
    assert requested == [expected]


@pytest.mark.parametrize("settings", [(4096, -1, -1, -1), ({"max_mem": 4096},)])
def test_a_registered_arena_bounds_the_sessions_that_use_it(settings):
    proto = model([node("ConstantOfShape", ["x"], ["y"])], [tensor("x", INT64, [1])])
    arrayort.create_and_register_allocator(arrayort.OrtMemoryInfo("Cpu"), arrayort.OrtArenaCfg(*settings))
    bounded = configured(proto, {"session.use_env_allocators": "1"})
    assert bounded.run(None, {"x": [1024]})[0].nbytes == 4096
    with pytest.raises(Fail, match="the limit is 4,096"):
        bounded.run(None, {"x": [1025]})
    assert configured(proto, {}).run(None, {"x": [1025]})[0].nbytes == 4100


def test_deterministic_compute_holds_blas_to_one_thread(monkeypatch):
    seen, matmul = [], np.matmul

    def watched(*arguments, **keywords):
        seen.append(max(library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]))
        return matmul(*arguments, **keywords)

    monkeypatch.setattr(np, "matmul", watched)
    nodes = [node("MatMul", ["w", "w"], ["square"]), node("MatMul", ["x", "square"], ["y"])]
    with threadpool_limits(2):
        proto = model(nodes, weights={"w": floats(2, 2)})
        configured(proto, {}, providers=NUMPY, use_deterministic_compute=True).run(None, X)
    assert seen == [1, 1]


def test_native_kernels_give_equal_bits_when_another_run_has_the_workers():
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Softmax", ["p"], ["s"]), node("ReduceMean", ["s"], ["y"])]
    proto = model(nodes, [tensor("x", FLOAT, ["n", 512])], ["p", "y"], {"w": floats(512, 256)})
    session, feeds = configured(proto, {}, intra_op_num_threads=2), {"x": floats(300, 512)}
    together = session.run(None, feeds)
    with POOL.teams[0].leading:
        assert_same(session.run(None, feeds), together, 0, 0)
