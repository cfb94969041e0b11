"""Writes a network as ONNX, with seeded random weights, in the operators that PyTorch exports at opset 23."""

from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from bench.gpu.networks import Network, Scale

INPUT, OUTPUT = "input", "output"


class Tensor(NamedTuple):
    name: str
    width: int  # Its features or channels.


class Written(NamedTuple):
    model: ModelProto
    weights: list[np.ndarray]  # As PyTorch uses them, in order.


def model_of(nodes: list[NodeProto], examples: dict[str, np.ndarray], weights: dict[str, np.ndarray]) -> ModelProto:
    """The first axis of each input is free. The last node's first output is the model's."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), ["batch", *x.shape[1:]])
        for name, x in examples.items()
    ]
    initializers = [numpy_helper.from_array(weight, name) for name, weight in weights.items()]
    outputs = [helper.make_empty_tensor_value_info(nodes[-1].output[0])]
    graph = helper.make_graph(nodes, "race", inputs, outputs, initializers)
    return helper.make_model(graph, ir_version=11, opset_imports=[helper.make_opsetid("", 23)])


def written(network: Network, scale: Scale, dtype: Any) -> Written:
    layers = OnnxLayers(dtype)
    network.forward(layers, Tensor(INPUT, 3), scale)
    layers.nodes[-1].output[0] = OUTPUT
    model = model_of(layers.nodes, {INPUT: network.example(scale, 1, dtype)}, layers.constants)
    return Written(model, layers.weights)


class OnnxLayers:
    def __init__(self, dtype: Any) -> None:
        self._dtype, self._rng = dtype, np.random.default_rng(0)
        self.nodes: list[NodeProto] = []
        self.weights: list[np.ndarray] = []
        self.constants: dict[str, np.ndarray] = {}

    def _drawn(self, *shape: int, mean: float = 0, deviation: float = 0.1) -> np.ndarray:
        values = (self._rng.random(shape, np.float32) - 0.5) * (12**0.5 * deviation) + mean
        self.weights.append(values.astype(self._dtype))
        return self.weights[-1]

    def _constant(self, values: Any, dtype: Any) -> str:
        self.constants[name := f"constant{len(self.constants)}"] = np.asarray(values, dtype)
        return name

    def _weight(self, *shape: int, mean: float = 0, deviation: float = 0.1) -> str:
        return self._constant(self._drawn(*shape, mean=mean, deviation=deviation), self._dtype)

    def _node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _applied(self, op_type: str, x: Tensor, *others: str, **attributes: Any) -> Tensor:
        return x._replace(name=self._node(op_type, x.name, *others, **attributes))

    def embedding(self, ids: Tensor, rows: int, width: int) -> Tensor:
        return Tensor(self._node("Gather", self._weight(rows, width), ids.name), width)

    def add_positions(self, x: Tensor, rows: int) -> Tensor:
        length = self._node("Shape", x.name, start=1, end=2)
        return self._applied(
            "Add", x, self._node("Slice", self._weight(rows, x.width), self._constant([0], np.int64), length)
        )

    def project(self, x: Tensor, width: int) -> Tensor:
        """PyTorch keeps a row of weights for each output, and its exporter transposes them."""
        matrix = self._drawn(width, x.width, deviation=x.width**-0.5)
        return Tensor(self._node("MatMul", x.name, self._constant(matrix.T, self._dtype)), width)

    def linear(self, x: Tensor, width: int) -> Tensor:
        return self._applied("Add", self.project(x, width), self._weight(width))

    def layer_norm(self, x: Tensor) -> Tensor:
        return self._applied("LayerNormalization", x, self._weight(x.width, mean=1), self._weight(x.width))

    def gelu(self, x: Tensor, approximate: str) -> Tensor:
        return self._applied("Gelu", x, approximate=approximate)

    def split(self, x: Tensor, parts: int) -> list[Tensor]:
        name = self._node("Split", x.name, axis=-1, num_outputs=parts)
        self.nodes[-1].output.extend(f"{name}.{part}" for part in range(1, parts))
        return [Tensor(part, x.width // parts) for part in self.nodes[-1].output]

    def attention(self, query: Tensor, key: Tensor, value: Tensor, heads: int, is_causal: bool) -> Tensor:
        return self._applied(
            "Attention", query, key.name, value.name, q_num_heads=heads, kv_num_heads=heads, is_causal=int(is_causal)
        )

    def last_token(self, x: Tensor) -> Tensor:
        return self._applied("Gather", x, self._constant(-1, np.int64), axis=1)

    def conv_norm(self, x: Tensor, channels: int, kernel: int, stride: int, gain: float) -> Tensor:
        """For every racer, the normalisation is already folded into the filters and a bias."""
        filters = self._weight(channels, x.width, kernel, kernel, deviation=gain / (x.width**0.5 * kernel))
        y = self._node("Conv", x.name, filters, self._weight(channels), strides=[stride] * 2, pads=[kernel // 2] * 4)
        return Tensor(y, channels)

    def max_pool(self, x: Tensor) -> Tensor:
        return self._applied("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def mean_pool(self, x: Tensor) -> Tensor:
        return self._applied("Flatten", self._applied("GlobalAveragePool", x))

    def relu(self, x: Tensor) -> Tensor:
        return self._applied("Relu", x)

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return self._applied("Add", a, b.name)
