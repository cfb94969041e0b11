"""Each form is standard ONNX, runs in ONNX Runtime, and reaches its kernel."""

from collections import Counter

import numpy as np
import onnx
import pytest
from onnx import helper

from arrayort import quantize
from tests.quantizer.models import (
    WIDTH,
    convolutions,
    error,
    images,
    matrix,
    methods,
    perceptron,
    rows,
    tied,
    tokens,
    typed,
)
from tests.support import build, floats, node, onnxruntime, session


@pytest.fixture
def path(tmp_path):
    return tmp_path / "small.onnx"


def launched(path, feeds):
    """The kernels of a run, with one for each group of fused nodes."""
    return Counter(step.kernel.removeprefix("native ") for step in session(path).profile(feeds, runs=1).steps)


def assert_faithful(model, path, feeds, most):
    onnx.checker.check_model(path, full_check=True)
    assert {each.domain for each in onnx.load(path).graph.node} == {""}
    for other in (session(path), session(path, native=False), onnxruntime.InferenceSession(path)):
        assert 0 < error(model, other, feeds) < most


@pytest.mark.parametrize("opset", [9, 11, 18])
def test_products_take_one_quantiser_and_one_kernel_each(opset, path):
    report = quantize(model := perceptron(opset), rows(), path)
    assert methods(report) == {"first": "int8", "second": "int8"}
    assert_faithful(model, path, rows(first=6), 0.02)
    assert launched(path, rows()[0]) == {"row quantiser": 2, "integer product": 2}
    assert onnx.load(path).opset_import[0].version == max(opset, 11)


def test_rows_far_larger_than_any_calibrated_one_keep_their_precision(path):
    quantize(model := perceptron(), rows(), path)
    assert error(model, session(path), [{"x": 1000 * rows()[0]["x"]}]) < 0.02


@pytest.mark.parametrize("opset", [11, 20])
def test_convolutions_are_static_and_share_a_quantiser(opset, path):
    report = quantize(model := convolutions(opset), images(), path, max_error=0.05)
    assert methods(report) == dict.fromkeys(("first", "left", "right"), "int8-static") | {"depthwise": "float16"}
    assert_faithful(model, path, images(first=6), 0.05)
    assert launched(path, images()[0])["integer convolution"] == 3
    assert [each.op_type for each in onnx.load(path).graph.node].count("QuantizeLinear") == 2


@pytest.mark.parametrize(
    ("method", "most", "kernel", "share"),
    [
        ("int4-weights", 0.15, "packed product", 0.27),
        ("int8-weights", 0.015, "packed product", 0.35),
        ("float16", 0.001, "product", 0.55),
    ],
)
def test_weights_alone(method, most, kernel, share, path):
    report = quantize(model := perceptron(13, 72), rows(width=72), path, max_error=most, method=method)
    assert set(methods(report).values()) == {method}
    assert_faithful(model, path, rows(first=6, width=72), most)
    assert launched(path, rows(width=72)[0])[kernel] == 2
    assert report.bytes_after < share * report.bytes_before


@pytest.mark.parametrize(("max_error", "method"), [(0.2, "int4-weights"), (0.02, "int8-weights")])
def test_products_of_one_row_get_weights_alone(max_error, method, path):
    report = quantize(perceptron(width=384), rows(length=1, width=384), path, max_error=max_error)
    assert set(methods(report).values()) == {method}


@pytest.mark.parametrize(("method", "most", "share"), [(None, 0.02, 0.62), ("float16", 0.001, 1.02)])
def test_a_table_that_also_gives_the_scores(method, most, share, path):
    report = quantize(model := tied(), tokens(), path, method=method)
    assert methods(report) == {"lookup": method or "int8-weights", "scores": method or "int8"}
    assert_faithful(model, path, tokens(first=6), most)
    assert report.bytes_after < share * report.bytes_before


def test_layers_that_share_weights_share_them_still(path):
    nodes = [node("MatMul", [x, "w"], [y]) for x, y in ("xa", "ab", "by")]
    quantize(model := typed(build(nodes, rows()[0], {"w": matrix(WIDTH, WIDTH)})), rows(), path, max_error=0.05)
    assert sum(len(tensor.dims) == 2 for tensor in onnx.load(path).graph.initializer) == 1
    assert_faithful(model, path, rows(first=6), 0.05)


def test_outliers_move_into_the_weights(path):
    """Two channels are 300 times the others, and their weights as much smaller. Rounded as they are, 60% is lost."""
    sizes = np.ones(WIDTH, np.float32)
    sizes[[3, 40]] = 300
    model = perceptron(w1=matrix(WIDTH, WIDTH) / sizes[:, None])
    feeds = [{"x": feed["x"] * sizes} for feed in rows(12)]
    assert methods(quantize(model, feeds[:6], path, max_error=0.04))["first"] == "int8"
    assert error(model, session(path), feeds[6:]) < 0.04


def test_the_interface_and_the_names_stay(path):
    model = perceptron()
    helper.set_model_props(model, {"labels": "cat, dog"})
    model.graph.input.append(helper.make_tensor_value_info("w1", onnx.TensorProto.FLOAT, [WIDTH, WIDTH]))
    assert methods(quantize(model, rows(), path))["first"] == "int8"
    written = onnx.load(path)
    assert (written.graph.input, written.graph.output) == (model.graph.input[:1], model.graph.output)
    assert written.metadata_props == model.metadata_props
    assert {each.name for each in written.graph.node} >= {each.name for each in model.graph.node}
    before, after = (session(each).run(["p"], rows()[0])[0] for each in (model, path))
    np.testing.assert_allclose(after, before, atol=0.05)


def test_layers_in_functions_and_weights_that_a_body_reads(path):
    inner = [node("Constant", [], ["k"], value=onnx.numpy_helper.from_array(matrix(WIDTH, WIDTH, 2)))]
    inner += [node("MatMul", ["a", "k"], ["b"])]
    result = helper.make_tensor_value_info("z", onnx.TensorProto.FLOAT, [None, WIDTH])
    branch = helper.make_graph([node("MatMul", ["second", "w"], ["z"])], "branch", [], [result])
    nodes = [
        node("Dense", ["x"], ["first"], domain="local"),
        node("MatMul", ["first", "w"], ["second"]),
        node("If", ["always"], ["y"], then_branch=branch, else_branch=branch),
    ]
    model = build(nodes, rows()[0], {"w": matrix(WIDTH, WIDTH), "always": np.array(True)})
    model.functions.append(helper.make_function("local", "Dense", ["a"], ["b"], inner, model.opset_import))
    model.opset_import.add(domain="local", version=1)
    model = typed(model)
    assert list(methods(quantize(model, rows(), path)).values()) == ["int8", "int8"]
    assert_faithful(model, path, rows(first=6), 0.02)


def test_other_operators_keep_their_weights_in_float16(path):
    feeds = [{"x": floats(5, 2, 16, seed=seed)} for seed in range(3)]
    weights = {"w": floats(1, 64, 16) / 4, "r": floats(1, 64, 16, seed=1) / 4}
    model = typed(build([node("LSTM", ["x", "w", "r"], ["", "y"], "memory", hidden_size=16)], feeds[0], weights))
    assert methods(quantize(model, feeds, path)) == {"memory": "float16"}
    assert_faithful(model, path, feeds, 0.001)


@pytest.mark.parametrize(("taken", "last"), [((True, False, False), "int8"), ((True,), "float32")])
def test_branches_that_share_weights_and_names(taken, last, path):
    """As in a decoder that is merged from one with a cache and one without."""

    def branch(name, activation):
        nodes = [node(activation, ["x"], ["a"]), node("MatMul", ["a", "w"], ["z"], name)]
        return helper.make_graph(nodes, name, [], [helper.make_tensor_value_info("z", 1, [None, WIDTH])])

    feeds = [feed | {"which": np.array([which])} for feed in rows() for which in taken]
    nodes = [node("If", ["which"], ["y"], then_branch=branch("then", "Relu"), else_branch=branch("else", "Tanh"))]
    model = typed(build(nodes, feeds[0], {"w": matrix(WIDTH, WIDTH)}))
    report = quantize(model, feeds, path)
    assert {name.rpartition("/")[2]: each for name, each in methods(report).items()} == {"then": "int8", "else": last}
    assert sum(len(tensor.dims) == 2 for tensor in onnx.load(path).graph.initializer) == 1 + (last == "float32")
    assert_faithful(model, path, feeds, 0.02)
