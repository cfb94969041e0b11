"""A voice detector's step: an If on the sample rate, around a convolution and one step of an LSTM."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.models import Feeds, cached

_SAMPLES, _HIDDEN = 512, 128


def _declared(name: str, shape: list[int | str] | None = None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _branch(name: str, stride: int) -> onnx.GraphProto:
    rng, gates = np.random.default_rng(stride), (1, 4 * _HIDDEN, _HIDDEN)
    shapes = {"filters": (_HIDDEN, 1, 2 * stride), "w": gates, "r": gates, "head": (_HIDDEN, 1)}
    weights = [numpy_helper.from_array(rng.standard_normal(x, np.float32) / 11, key) for key, x in shapes.items()]
    outputs = [f"{name}_{output}" for output in ("speech", "h", "c")]
    nodes = [
        helper.make_node("Conv", ["samples", "filters"], ["bands"], strides=[stride]),
        helper.make_node("Relu", ["bands"], ["levels"]),
        helper.make_node("ReduceMean", ["levels"], ["means"], axes=[2]),
        helper.make_node("Transpose", ["means"], ["step"], perm=[2, 0, 1]),
        helper.make_node("LSTM", ["step", "w", "r", "", "", "h", "c"], ["", *outputs[1:]], hidden_size=_HIDDEN),
        helper.make_node("MatMul", [outputs[1], "head"], ["score"]),
        helper.make_node("Sigmoid", ["score"], outputs[:1]),
    ]
    return helper.make_graph(nodes, name, [], list(map(_declared, outputs)), weights)


def model() -> Path:
    outputs, state = ["speech", "next_h", "next_c"], list[int | str]([1, "batch", _HIDDEN])
    nodes = [
        helper.make_node("Equal", ["rate", "wide"], ["is_wide"]),
        helper.make_node("If", ["is_wide"], outputs, then_branch=_branch("wide", 128), else_branch=_branch("low", 64)),
    ]
    inputs = [_declared("samples", ["batch", 1, _SAMPLES]), _declared("h", state), _declared("c", state)]
    inputs.append(helper.make_tensor_value_info("rate", TensorProto.INT64, []))
    wide = numpy_helper.from_array(np.array(16000), "wide")
    graph = helper.make_graph(nodes, "streaming", inputs, list(map(_declared, outputs)), [wide])
    proto = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    return cached("streaming_lstm", lambda path: onnx.save(proto, path))


def feeds() -> Feeds:
    rng = np.random.default_rng(0)
    h, c = rng.standard_normal((2, 1, 1, _HIDDEN), np.float32)
    return {"samples": rng.standard_normal((1, 1, _SAMPLES), np.float32), "h": h, "c": c, "rate": np.array(16000)}
