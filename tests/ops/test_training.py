"""The preview training operators, which ONNX Runtime lacks. Gradients are checked against finite differences."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from arrayort import errors
from tests.ops.expectations import check_refused
from tests.ops.one_node import run
from tests.support import assert_same, build, floats, node, session

TRAINING = "ai.onnx.preview.training"
STEP = 1e-6


def real(*shape, seed=0):
    return floats(*shape, seed=seed, dtype=np.float64)


def fraction(*shape, seed=0):
    return 0.1 + 0.8 / (1 + np.exp(real(*shape, seed=seed)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("op_type", "step", "states", "attributes", "expected"),
    [
        ("Adagrad", 2, [7], {"decay_factor": 0.5, "epsilon": 0.0}, [1 - 0.25 * 3 / 4, 16]),
        ("Momentum", 0, [4], {"alpha": 0.5, "beta": 2.0, "mode": "standard"}, [1 - 0.5 * 5, 5]),
        ("Momentum", 1, [4], {"alpha": 0.5, "beta": 2.0, "mode": "nesterov"}, [1 - 0.5 * (3 + 4), 8]),
        ("Adam", 0, [1, 9], {"alpha": 0.5, "beta": 0.75, "epsilon": 1.0}, [1 - 0.5 * 2 / 4, 2, 9]),
        (
            "Adam",
            1,
            [1, 9],
            {"alpha": 0.75, "beta": 0.75, "epsilon": 0.0, "norm_coefficient_post": 0.5},
            [0.25, 1.5, 9],
        ),
    ],
)
def test_optimisers_update_each_variable(dtype, op_type, step, states, attributes, expected):
    def for_both(values):
        return [np.full(shape, value, dtype) for value in values for shape in ((2,), (1, 3))]

    options = {"domain": TRAINING, "outputs": 2 * len(expected), "norm_coefficient": 1.0, **attributes}
    assert_same(
        run(op_type, np.float32(0.5), np.int64(step), *for_both([1, 2, *states]), **options), for_both(expected)
    )


def test_an_optimiser_needs_whole_groups_of_tensors():
    inputs = [np.float32(0.5), np.int64(0), *[floats(2)] * 4]
    check_refused(errors.InvalidGraph, "3 tensors for each variable", "Adagrad", *inputs, domain=TRAINING, outputs=2)


def gradient(xs, y, *, at=None, zs=(), prefix="d"):
    outputs = [f"{prefix}{x}" for x in xs]
    return node("Gradient", at or [*xs, *zs], outputs, domain=TRAINING, xs=xs, y=y, zs=list(zs) or None)


def check_gradients(nodes, feeds, opset=21):
    """Of a weighted sum of "y" by every floating-point feed, each along a few directions."""
    forward = session(build(nodes, feeds, outputs=["y"], opset=opset), native=False)
    weights = real(*forward.run(None, feeds)[0].shape, seed=9)
    xs = [name for name, x in feeds.items() if x.dtype.kind == "f"]
    nodes = [*nodes, node("Mul", ["y", "weights"], ["loss"]), gradient(xs, "loss")]
    model = build(nodes, feeds, {"weights": weights}, opset=opset)
    for name, actual in zip(xs, session(model).run(None, feeds), strict=True):
        x = feeds[name]
        assert (actual.dtype, actual.shape) == (x.dtype, x.shape)
        for seed in range(3):
            direction = real(*x.shape, seed=seed + 20)
            [above], [below] = (forward.run(None, feeds | {name: np.asarray(x + s * direction)}) for s in (STEP, -STEP))
            slope = (weights * (above - below)).sum() / (2 * STEP)
            assert (actual * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-6), name


def check_operator(op_type, inputs, opset=21, **attributes):
    feeds = {f"x{position}": np.asarray(x) for position, x in enumerate(inputs)}
    check_gradients([node(op_type, list(feeds), ["y"], **attributes)], feeds, opset)


ANYWHERE = """Abs Atan Ceil Cos Cosh Elu Erf Exp Floor Gelu Identity LeakyRelu LogSoftmax Neg Relu Round Sigmoid Sign
Sin Sinh Softmax Softplus Softsign Tanh Flatten Transpose Trilu GlobalAveragePool GlobalMaxPool"""


@pytest.mark.parametrize("op_type", ANYWHERE.split())
def test_unary(op_type):
    check_operator(op_type, [real(2, 3, 4)], opset=22)


@pytest.mark.parametrize("op_type", ["Acos", "Asin", "Log", "Reciprocal", "Sqrt", "Tan"])
def test_unary_on_fractions(op_type):
    check_operator(op_type, [fraction(2, 3)])


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Mean"])
@pytest.mark.parametrize(("a", "b"), [((2, 3), (2, 3)), ((4, 1, 3), (2, 1)), ((), (3,)), ((1,), ()), ((0, 3), (1, 3))])
def test_broadcasting(op_type, a, b):
    check_operator(op_type, [fraction(*a), fraction(*b, seed=1)])


@pytest.mark.parametrize("name", ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Sum", "SumSquare"])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_reductions(name, keepdims):
    check_operator(f"Reduce{name}", [real(2, 3, 4), [0, -1]], keepdims=keepdims)
    check_operator(f"Reduce{name}", [real(2, 3, 4)], opset=11, axes=[1], keepdims=keepdims)


@pytest.mark.parametrize(
    ("a", "b"), [((2, 3), (3, 4)), ((3,), (3,)), ((3,), (2, 3, 4)), ((5, 2, 3), (3,)), ((5, 1, 2, 3), (2, 3, 4))]
)
def test_matmul(a, b):
    check_operator("MatMul", [real(*a), real(*b, seed=1)])


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"strides": [2, 3], "pads": [1, 0, 2, 1]},
        {"dilations": [2, 1], "strides": [1, 2], "group": 2},
        {"auto_pad": "SAME_UPPER", "strides": [2, 4]},
        {"auto_pad": "SAME_LOWER", "group": 2},
    ],
)
def test_conv(attributes):
    check_operator("Conv", [real(3, 4, 6, 7), real(6, 4 // attributes.get("group", 1), 3, 2), real(6)], **attributes)


@pytest.mark.parametrize("op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses(op_type, reduction):
    labels = np.int64([[0, 2], [-7, 1], [2, 2]])
    check_operator(op_type, [real(3, 3, 2), labels], reduction=reduction, ignore_index=-7)
    classes = node("Constant", [], ["classes"], value=helper.make_tensor("", TensorProto.DOUBLE, [3], [0.5, 1, 3]))
    loss = node(op_type, ["x", "labels", "classes"], ["y"], reduction=reduction)
    check_gradients([classes, loss], {"x": real(3, 3), "labels": labels[:, 1]})


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("Gemm", [real(2, 3), real(3, 4), real(4)], {"alpha": 0.5, "beta": 2.0}),
        ("Gemm", [real(3, 2), real(4, 3), real(2, 1)], {"transA": 1, "transB": 1}),
        ("Gelu", [real(5)], {"approximate": "tanh"}),
        ("PRelu", [real(2, 3), real(3)], {}),
        ("Pow", [[0.0, -2.0, 3.0], 2], {}),
        ("Clip", [real(9), -0.5, 0.5], {}),
        ("Clip", [real(9)], {"min": -0.5, "opset": 10}),
        ("Where", [[[True], [False]], real(3), real(2, 1)], {}),
        ("Softmax", [real(2, 3, 2)], {"opset": 11}),
        ("LogSoftmax", [real(2, 3, 2)], {"axis": 1}),
        ("LayerNormalization", [real(2, 3, 4), real(3, 4), real(4)], {"axis": 1}),
        ("MaxPool", [real(2, 2, 5, 5)], {"kernel_shape": [3, 2], "pads": [1, 0, 0, 1], "strides": [2, 1]}),
        ("Cast", [real(3)], {"to": TensorProto.DOUBLE}),
        ("CastLike", [real(3), real(2)], {}),
        ("Expand", [real(3, 1), [2, 1, 4]], {}),
        ("Reshape", [real(2, 3), [-1]], {}),
        ("Squeeze", [real(2, 1), [1]], {}),
        ("Unsqueeze", [real(2), [0]], {}),
        ("Transpose", [real(2, 3, 4)], {"perm": [1, 2, 0]}),
        ("Concat", [real(2, 1), real(2, 3), real(2, 2)], {"axis": -1}),
        ("Gather", [real(3, 4), [[1, -1], [1, 0]]], {"axis": 1}),
        ("GatherElements", [real(3, 2), [[0, 2], [0, 1]]], {}),
        ("GatherND", [real(3, 2), [[2], [2]]], {}),
        ("ScatterElements", [real(3), [1, 1], real(2)], {"reduction": "add"}),
        ("Slice", [real(5, 4), [-1], [0], [0], [-2]], {}),
        ("Tile", [real(2, 3), [2, 3]], {}),
        ("Pad", [real(3, 4), [1, -1, 0, 2]], {}),
        ("Pad", [real(3, 4), [1, 2, 0, 2]], {"mode": "reflect"}),
        ("Compress", [real(3, 2), [True, False, True]], {"axis": 0}),
        ("DepthToSpace", [real(1, 8, 2, 1)], {"blocksize": 2}),
        ("SpaceToDepth", [real(1, 2, 2, 4)], {"blocksize": 2}),
    ],
)
def test_other_operators(op_type, inputs, attributes):
    check_operator(op_type, inputs, **attributes)


def test_shared_values_unused_outputs_and_masks():
    nodes = [
        node("Split", ["x"], ["a", "unused", "b"], num_outputs=3),
        node("Less", ["a", "b"], ["mask"]),
        node("Cast", ["mask"], ["ones"], to=TensorProto.DOUBLE),
        node("Mul", ["a", "a"], ["square"]),
        node("Sum", ["square", "b", "ones", "a"], ["y"]),
    ]
    check_gradients(nodes, {"x": real(6), "unrelated": real(2)})


def test_second_derivatives():
    nodes = [
        node("MatMul", ["x", "w"], ["product"]),
        node("Gather", ["product", "rows"], ["picked"]),
        node("Tanh", ["picked"], ["f"]),
        gradient(["w"], "f", zs=["x"], prefix="first_"),
        node("Identity", ["first_w"], ["y"]),
    ]
    check_gradients(nodes, {"x": real(2, 3), "w": real(3, 4), "rows": np.int64([1, 1, 0])})


def test_an_intermediate_variable_at_another_point():
    nodes = [
        gradient(["h", "x"], "y", at=["point", "point", "two"], zs=["z"]),
        node("Exp", ["x"], ["h"]),
        node("Mul", ["h", "h"], ["square"]),
        node("Mul", ["square", "z"], ["scaled"]),
        node("Add", ["scaled", "x"], ["y"]),
    ]
    feeds = {"x": floats(3), "z": floats(3, seed=1), "point": np.float32([1, 2, 3]), "two": np.float32([2])}
    results = session(build(nodes, feeds, outputs=["dh", "dx"])).run(None, feeds)
    assert_same(results, [np.float32([4, 8, 12]), np.float32([1, 1, 1])])


def test_only_wanted_gradients_need_rules():
    nodes = [node("Hardmax", ["a"], ["h"]), node("Mul", ["h", "b"], ["y"]), gradient(["a", "b"], "y")]
    feeds = {"a": np.float32([1, 2]), "b": floats(2)}
    with pytest.raises(errors.NotImplemented, match="derivative of Hardmax node"):
        session(build(nodes, feeds))
    nodes[-1].output[0] = ""
    assert_same(session(build(nodes, feeds)).run(None, feeds), [np.float32([0, 1])])


@pytest.mark.parametrize(
    ("request_", "error", "text"),
    [
        (gradient(["x"], "nowhere"), errors.InvalidArgument, "'nowhere'"),
        (gradient(["x"], "y", at=["x", "x"]), errors.InvalidGraph, "do not fit its 2 inputs"),
        (gradient(["x"], "y", at=["n"]), errors.InvalidGraph, "its value 'n' is int64"),
        (gradient(["n"], "y"), errors.InvalidGraph, "'n' is int64, which has no derivatives"),
        (gradient(["x"], "dx"), errors.Fail, "cycle"),
    ],
)
def test_a_malformed_gradient(request_, error, text):
    with pytest.raises(error, match=text):
        session(build([node("Exp", ["x"], ["y"]), request_], {"x": floats(2), "n": np.int64([1])}))
