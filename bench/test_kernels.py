"""Single kernels beside NumPy and ONNX Runtime: `pytest bench`."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from bench.agreement import FLOAT_TOLERANCE, difference
from bench.decoder import BLOCK_SIZE, quantized
from bench.runtimes import open_session

Case = tuple[list[onnx.NodeProto], dict[str, np.ndarray], dict[str, np.ndarray]]  # Nodes, feeds, weights.
node = helper.make_node


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def dense(rows: int, depth: int, columns: int) -> Case:
    nodes = [node("MatMul", ["x", "w"], ["p"]), node("Add", ["p", "b"], ["s"]), node("Gelu", ["s"], ["y"])]
    return nodes, {"x": floats(rows, depth)}, {"w": floats(depth, columns), "b": floats(columns)}


def quantized_dense(rows: int, depth: int, columns: int) -> Case:
    nodes = [
        node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
        node("MatMulInteger", ["q", "w", "zero"], ["p"]),
        node("Cast", ["p"], ["f"], to=onnx.TensorProto.FLOAT),
        node("Mul", ["f", "scale"], ["y"]),
    ]
    return nodes, {"x": floats(rows, depth)}, {"w": (floats(depth, columns) * 10).astype(np.int8)}


def convolutions(channels: int, size: int, kernel: int, group: int = 1) -> Case:
    """Four layers, so that the changes of layout at the two ends do not dominate."""
    nodes = []
    for source, result in zip("xabc", "abcy", strict=True):
        conv = node("Conv", [source, "w"], [f"{result}_sum"], group=group, pads=[kernel // 2] * 4)
        nodes += [conv, node("Relu", conv.output, [result])]
    filters = floats(channels, channels // group, kernel, kernel)
    return nodes, {"x": floats(1, channels, size, size)}, {"w": filters / np.float32(filters[0].size ** 0.5)}


def attention(heads: int, length: int, depth: int) -> Case:
    nodes = [node("MatMul", ["q", "k"], ["s"]), node("Softmax", ["s"], ["p"]), node("MatMul", ["p", "v"], ["y"])]
    rows = floats(1, heads, length, depth) / 3
    return nodes, {"q": rows, "k": floats(1, heads, depth, length), "v": rows}, {}


def single(op_type: str, shape: tuple[int, ...], *weights: np.ndarray, **attributes: Any) -> Case:
    named = {f"w{number}": weight for number, weight in enumerate(weights)}
    return [node(op_type, ["x", *named], ["y"], **attributes)], {"x": floats(*shape)}, named


def recurrent(steps: int, batch: int, width: int) -> Case:
    weights = floats(1, 4 * width, width) / width
    return single("LSTM", (steps, batch, width), weights, weights, hidden_size=width)


def packed_dense(rows: int, depth: int, columns: int) -> Case:
    nibbles, scales = quantized(floats(columns, depth))
    sizes = {"K": depth, "N": columns, "block_size": BLOCK_SIZE}
    return single("MatMulNBits", (rows, depth), nibbles, scales, domain="com.microsoft", **sizes)


CASES: dict[str, Case] = {
    "dense 1x768x3072": dense(1, 768, 3072),
    "dense 128x384x1536": dense(128, 384, 1536),
    "dense 1024x1024x1024": dense(1024, 1024, 1024),
    "int8 dense 128x384x1536": quantized_dense(128, 384, 1536),
    "conv 1x1 256x56x56": convolutions(256, 56, 1),
    "conv 3x3 128x28x28": convolutions(128, 28, 3),
    "depthwise 3x3 144x56x56": convolutions(144, 56, 3, group=144),
    "attention 12x128x32": attention(12, 128, 32),
    "attention 6x1500x64": attention(6, 1500, 64),
    "layer norm 512x768": single("LayerNormalization", (512, 768), floats(768), floats(768)),
    "softmax 512x1000": single("Softmax", (512, 1000)),
    "gelu 512x3072": single("Gelu", (512, 3072)),
    "resize 64x80x80": single("Resize", (1, 64, 80, 80), floats(0), np.array([1, 1, 2, 2], np.float32), mode="linear"),
    "lstm 128x1x256": recurrent(128, 1, 256),
    "lstm 32x1x512": recurrent(32, 1, 512),
    "lstm 32x16x256": recurrent(32, 16, 256),
    "4-bit dense 1x2048x8192": packed_dense(1, 2048, 8192),
    "4-bit dense 128x576x1536": packed_dense(128, 576, 1536),
    "max pool 64x112x112": single("MaxPool", (1, 64, 112, 112), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
}


@pytest.mark.parametrize("runtime", ["arrayort", "numpy", "onnxruntime"])
@pytest.mark.parametrize("case", CASES)
def test_kernel(case: str, runtime: str, benchmark: Any, tmp_path: Path) -> None:
    nodes, feeds, weights = CASES[case]
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape) for name, x in feeds.items()]
    initializers = [numpy_helper.from_array(weight, name) for name, weight in weights.items()]
    graph = helper.make_graph(nodes, case, inputs, [helper.make_empty_tensor_value_info("y")], initializers)
    path = tmp_path / "model.onnx"
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)

    expected = open_session("onnxruntime", path).run(None, feeds)[0]
    session = open_session(runtime, path)
    session.run(None, feeds)
    benchmark.group = case
    (result,) = benchmark(session.run, None, feeds)
    assert difference(result, expected) <= FLOAT_TOLERANCE
