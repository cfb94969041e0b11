"""Small networks with the layers that the quantiser knows, and inputs for them."""

import numpy as np
import onnx

from tests.support import build, floats, node, session

WIDTH = 64


def matrix(depth, columns, seed=0):
    return floats(depth, columns, seed=seed) / np.float32(depth**0.5)


def rows(count=6, *, first=0, length=12, width=WIDTH):
    return [{"x": floats(length, width, seed=100 + seed)} for seed in range(first, first + count)]


def perceptron(opset=20, width=WIDTH, **changed):
    nodes = [
        node("MatMul", ["x", "w1"], ["p"], "first"),
        node("Add", ["p", "b"], ["biased"], "bias"),
        node("Relu", ["biased"], ["hidden"], "relu"),
        node("Gemm", ["hidden", "w2", "b"], ["y"], "second", transB=1, alpha=0.5, beta=0.25),
    ]
    weights = {"w1": matrix(width, width), "w2": matrix(width, width, 1), "b": floats(width) / 4} | changed
    return typed(build(nodes, rows(width=width)[0], weights, opset=opset))


def images(count=6, *, first=0):
    return [{"x": floats(2, 8, 9, 9, seed=100 + seed)} for seed in range(first, first + count)]


def convolutions(opset=20):
    """Two convolutions read one value, and a third is depthwise."""
    nodes = [
        node("Conv", ["x", "w1", "b"], ["c"], "first", pads=[1, 1, 1, 1]),
        node("Relu", ["c"], ["r"]),
        node("Conv", ["r", "w2"], ["left"], "left", pads=[1, 1, 1, 1]),
        node("Conv", ["r", "w3"], ["right"], "right"),
        node("Add", ["left", "right"], ["sum"]),
        node("Conv", ["sum", "w4"], ["y"], "depthwise", group=32),
    ]
    shapes = {"w1": (32, 8, 3, 3), "w2": (32, 32, 3, 3), "w3": (32, 32, 1, 1), "w4": (32, 1, 3, 3), "b": (32,)}
    return typed(build(nodes, images()[0], {name: floats(*shape) / 8 for name, shape in shapes.items()}, opset=opset))


def tokens(count=6, *, first=0):
    return [{"ids": np.random.default_rng(seed).integers(0, 200, 12)} for seed in range(first, first + count)]


def tied():
    """One table is looked up and, transposed, gives the scores."""
    nodes = [
        node("Gather", ["table", "ids"], ["rows"], "lookup"),
        node("Transpose", ["table"], ["turned"]),
        node("MatMul", ["rows", "turned"], ["y"], "scores"),
    ]
    return typed(build(nodes, tokens()[0], {"table": floats(200, WIDTH)}))


def typed(model):
    """With declared outputs, which onnx's checker asks for."""
    for output in model.graph.output:
        output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return onnx.shape_inference.infer_shapes(model)


def error(model, other, feeds, output=0):
    """The relative root mean square, of a session against a model."""
    expected, actual = (np.array([each.run(None, f)[output] for f in feeds], float) for each in (session(model), other))
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def methods(report):
    return {layer.name: layer.method for layer in report.layers}
