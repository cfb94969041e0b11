"""float16 networks and quantised activations, as float32 arithmetic."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.parser import parse_model

import arrayort
from arrayort.array.dtypes import FLOAT16
from tests.optimize.terms import op_types, optimized
from tests.support import assert_same, build, floats, node, peer, session

LEVELS = list(arrayort.GraphOptimizationLevel.__members__.values())


def halves(*shape):
    return floats(*shape, dtype=FLOAT16) / 4


def network():
    nodes = [
        node("Gather", ["table", "ids"], ["words"]),
        node("MatMul", ["words", "w"], ["product"]),
        node("Cast", ["shift"], ["narrow"], to=TensorProto.FLOAT16),
        node("Add", ["product", "narrow"], ["sum"]),
        node("LayerNormalization", ["sum", "scale"], ["normal"]),
        node("Split", ["normal"], ["left", "right"], axis=1, num_outputs=2),
        node("MatMul", ["normal", "w"], ["again"]),
        node("Cast", ["again"], ["wide"], to=TensorProto.FLOAT),
        node("Less", ["shift", "wide"], ["is_less"]),
    ]
    feeds = {"ids": np.arange(5), "shift": floats(16)}
    weights = {"table": halves(9, 16), "w": halves(16, 16), "scale": halves(16)}
    return build(nodes, feeds, weights, outputs=["left", "is_less", "wide"]), feeds


def test_a_float16_network_runs_on_the_float32_kernels_and_keeps_its_types():
    model, feeds = network()
    widened, as_written = session(model), arrayort.InferenceSession(model, disabled_optimizers=["Float16Widening"])
    assert all(a.kernel.startswith("native") for a in widened._assignments)
    assert_same(widened.run(None, feeds), as_written.run(None, feeds), 2e-3, 1e-3)
    assert_same(widened.run(["sum"], feeds), as_written.run(["sum"], feeds), 2e-3, 1e-3)


def test_only_its_ends_are_cast():
    assert op_types(optimized(network()[0])).count("Cast") == 2


def test_sums_beyond_float16_survive_between_nodes_as_in_onnxruntime():
    nodes = [node("MatMul", ["x", "up"], ["large"]), node("MatMul", ["large", "down"], ["y"])]
    feeds = {"x": np.float16([[1024]])}
    model = build(nodes, feeds, {"up": np.float16([[1024]]), "down": np.float16([[2**-10]])})
    assert_same(session(model).run(None, feeds), [feeds["x"]])
    assert_same(peer(model).run(None, feeds), [feeds["x"]])


def test_a_round_trip_of_casts_still_rounds():
    nodes = [
        node("MatMul", ["x", "w"], ["y"]),
        node("Cast", ["exact"], ["narrow"], to=TensorProto.FLOAT16),
        node("Cast", ["narrow"], ["rounded"], to=TensorProto.FLOAT),
    ]
    feeds = {"x": halves(2, 2), "exact": floats(7)}
    model = build(nodes, feeds, {"w": halves(2, 2)}, outputs=["rounded", "y"])
    assert_same(session(model).run(["rounded"], feeds), [feeds["exact"].astype(FLOAT16).astype(np.float32)], 0, 0)


def test_a_lone_operator_is_left_alone():
    assert op_types(optimized(build([node("Exp", ["x"], ["y"])], {"x": halves(2, 2)}))) == ["Exp"]


RMS_NORM = """square = Mul(x, x) mean = ReduceMean<axes = [-1]>(square) root = Sqrt(mean) y = Div(x, root)"""
IN_A_BRANCH = f"""yes = Constant<value = bool {{1}}>()
    z = If(yes) <then_branch = a () => (y) {{ {RMS_NORM} }}, else_branch = b () => (n) {{ n = Neg(x) }}>"""


def at_level(model, level, saved=""):
    options = arrayort.SessionOptions()
    options.graph_optimization_level, options.optimized_model_filepath = level, str(saved)
    return arrayort.InferenceSession(model, options, ["CPUExecutionProvider"])


@pytest.mark.parametrize("level", LEVELS, ids=str)
@pytest.mark.parametrize("body", [f"{RMS_NORM} z = Identity(y)", IN_A_BRANCH], ids=["plain", "branch"])
def test_squares_beyond_float16_survive_at_every_level(level, body, tmp_path):
    model = parse_model(f'<ir_version: 8, opset_import: ["": 17]> g (float16[2] x) => (float16[2] z) {{ {body} }}')
    feeds, saved = {"x": np.float16([300, -300])}, tmp_path / "saved.onnx"
    for ours in (at_level(model, level, saved), at_level(saved, level)):
        assert_same(ours.run(None, feeds), [np.float16([1, -1])], 0, 0)
    assert "Cast" not in [node.op_type for node in onnx.load(saved).graph.node]


@pytest.mark.parametrize("level", LEVELS, ids=str)
@pytest.mark.parametrize(
    "body",
    [
        "t = Transpose(h)",
        "t = Concat<axis = 0>(h, h)",
        "t = Max(h, h)",
        "t = Add(h, h)",
        "s = Mul(h, h) t = IsInf(s)",
        "s = Mul(h, h) u = Transpose(s) t = Sqrt(u)",
        "s = Mul(h, h) t = CastLike(s, x)",
    ],
)
def test_a_cast_to_float16_rounds_where_it_does_in_onnxruntime(level, body):
    model = parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[1, 3] x) => (float[A, B] y) {{ h = Cast<to = 10>(x) {body} y = Cast<to = 1>(t) }}""")
    feeds = {"x": np.float32([[1.0001, 70000, 300.1]])}
    assert_same(at_level(model, level).run(None, feeds), peer(model).run(None, feeds), 1e-6, 0)


def round_trip(scale, zero, back=None):
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"], axis=0),
        node("DequantizeLinear", ["q", "scale", "back"], ["y"], axis=0),
    ]
    feeds = {"x": np.float32([*np.arange(-600, 600) / 4, np.nan, np.inf, -np.inf, -0.0])}
    weights = {"scale": np.float32(scale), "zero": zero, "back": zero if back is None else back}
    return build(nodes, feeds, weights, opset=21), feeds


@pytest.mark.parametrize(
    "parameters", [(0.5, np.uint8(3)), (0.37, np.int8(-128)), (0.003, np.int16(9)), (0.5, np.int8(5), np.int8(-7))]
)
def test_a_quantised_round_trip_becomes_exact_arithmetic(parameters):
    model, feeds = round_trip(*parameters)
    assert "QuantizeLinear" not in op_types(optimized(model))
    assert session(model).run(None, feeds)[0].tobytes() == session(model, optimize=False).run(None, feeds)[0].tobytes()


def test_scales_along_an_axis_are_kept():
    model, _ = round_trip(np.ones(1204), np.zeros(1204, np.uint8))
    assert op_types(optimized(model)) == ["QuantizeLinear", "DequantizeLinear"]


def test_float16_weights_that_may_be_fed_count_too():
    feeds = {"x": halves(2, 3), "w": halves(3, 3)}
    model = build([node("MatMul", ["x", "w"], ["y"])], feeds, {"w": feeds["w"]})
    assert op_types(optimized(model)) == ["Cast", "Cast", "MatMul", "Cast"]
