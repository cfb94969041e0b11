"""A beam search inside the graph, over DistilGPT2's sizes with random weights, as ONNX Runtime's converter fuses it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, helper, numpy_helper

from bench.models import Feeds, cached

_LAYERS, _HEADS, _HEAD_SIZE, _VOCABULARY, _POSITIONS = 6, 12, 64, 50257, 1024
_END = _VOCABULARY - 1
_DOMAIN = "com.microsoft"


def feeds() -> Feeds:
    """Four beams write 32 tokens after a prompt of 16."""
    settings = {"max_length": 48, "min_length": 47, "num_beams": 4, "num_return_sequences": 1}
    return {
        "prompt": np.random.default_rng(0).integers(_END, size=(1, 16), dtype=np.int32),
        **{name: np.array([value], np.int32) for name, value in settings.items()},
        "length_penalty": np.ones(1, np.float32),
    }


def gpt_decoder(layers: int, heads: int, vocabulary: int) -> GraphProto:
    hidden = heads * _HEAD_SIZE
    graph, rng = helper.make_graph([], "decoder", [], []), np.random.default_rng(0)

    def weight(*shape: int, mean: float = 0) -> str:
        values = mean + 0.03 * rng.standard_normal(shape, np.float32)
        graph.initializer.append(numpy_helper.from_array(values, f"weight{len(graph.initializer)}"))
        return str(graph.initializer[-1].name)

    def node(op_type: str, *inputs: str, outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        outputs = outputs or (f"{op_type}{len(graph.node)}",)
        graph.node.append(helper.make_node(op_type, inputs, outputs, **attributes))
        return outputs[0]

    def normalized_sum(x: str, residual: str) -> tuple[str, str]:
        """Also the sum itself."""
        names = f"normalized{len(graph.node)}", "", "", f"sum{len(graph.node)}"
        settings = weight(hidden, mean=1), weight(hidden), weight(hidden)
        return node("SkipLayerNormalization", x, residual, *settings, outputs=names, domain=_DOMAIN), names[3]

    for name, length in (("input_ids", "length"), ("position_ids", "length"), ("attention_mask", "total")):
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT32, ["rows", length]))
    graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["rows", "length", vocabulary]))
    tokens = node("Gather", weight(vocabulary, hidden), "input_ids")
    x, residual = normalized_sum(tokens, node("Gather", weight(_POSITIONS, hidden), "position_ids"))
    for layer in range(layers):
        past, present = f"past_{layer}", f"present_{layer}"
        for declared, name in ((graph.input, past), (graph.output, present)):
            shape: list[int | str] = [2, "rows", heads, f"{name}_length", _HEAD_SIZE]
            declared.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        inputs = x, weight(hidden, 3 * hidden), weight(3 * hidden), "attention_mask", past
        outputs = f"attended{layer}", present
        x = node("Attention", *inputs, outputs=outputs, domain=_DOMAIN, num_heads=heads, unidirectional=1)
        x, residual = normalized_sum(node("MatMul", x, weight(hidden, hidden)), residual)
        x = node("FastGelu", node("MatMul", x, weight(hidden, 4 * hidden)), weight(4 * hidden), domain=_DOMAIN)
        x, residual = normalized_sum(node("MatMul", x, weight(4 * hidden, hidden)), residual)
    node("MatMul", x, weight(hidden, vocabulary), outputs=("logits",))
    return graph


def _write(path: Path) -> None:
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
        for name, x in feeds().items()
    ]
    types = {"sequences": TensorProto.INT32, "scores": TensorProto.FLOAT}
    outputs = [helper.make_tensor_value_info(name, dtype, None) for name, dtype in types.items()]
    tokens: dict[str, Any] = {"eos_token_id": _END, "pad_token_id": _END, "no_repeat_ngram_size": 3}
    decoder = gpt_decoder(_LAYERS, _HEADS, _VOCABULARY)
    search = helper.make_node("BeamSearch", list(feeds()), list(types), domain=_DOMAIN, decoder=decoder, **tokens)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_DOMAIN, 1)]
    graph = helper.make_graph([search], "beam search", inputs, outputs)
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)


def model() -> Path:
    return cached("beam_search", _write)
