"""A small mixture-of-experts decoder with random weights, in the fused operators that model builders use."""

from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from bench.decoder import LONGEST
from bench.models import Feeds

_LAYERS, _VOCABULARY = 4, 20_000
_HEADS, _KV_HEADS, _HEAD_SIZE = 6, 2, 64
_HIDDEN = _HEADS * _HEAD_SIZE
_EXPERTS, _CHOSEN, _INNER = 16, 4, 512
_CACHES = [f"{layer}.{part}" for layer in range(_LAYERS) for part in ("key", "value")]


def empty_mixture_cache() -> Feeds:
    return {f"past.{name}": np.zeros((1, _KV_HEADS, 0, _HEAD_SIZE), np.float32) for name in _CACHES}


def mixture_decoder() -> ModelProto:
    """Its other inputs are those of `bench.decoder.token_feeds`."""
    graph, rng = helper.make_graph([], "mixture", [], []), np.random.default_rng(0)

    def constant(array: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(array.astype(np.float32), f"weight{len(graph.initializer)}"))
        return graph.initializer[-1].name

    def weight(*shape: int, inputs: int) -> str:
        return constant(rng.standard_normal(shape, np.float32) / inputs**0.5)

    def node(op_type: str, *inputs: str, extra: tuple[str, ...] = (), **attributes: Any) -> str:
        """Gives the name of the first output. `extra` names the others."""
        graph.node.append(helper.make_node(op_type, inputs, [f"{op_type}{len(graph.node)}", *extra], **attributes))
        return graph.node[-1].output[0]

    def linear(x: str, outputs: int) -> str:
        return node("MatMul", x, weight(_HIDDEN, outputs, inputs=_HIDDEN))

    def norm(x: str) -> str:
        return node("SimplifiedLayerNormalization", x, constant(np.ones(_HIDDEN)))

    angles = np.outer(np.arange(LONGEST), 10_000 ** (np.arange(0, _HEAD_SIZE, 2) / -_HEAD_SIZE))
    tables = constant(np.cos(angles)), constant(np.sin(angles))
    x = node("Gather", weight(_VOCABULARY, _HIDDEN, inputs=1), "ids")
    for layer in range(_LAYERS):
        context = node(
            "GroupQueryAttention",
            linear(norm(x), (_HEADS + 2 * _KV_HEADS) * _HEAD_SIZE),
            *("", "", f"past.{layer}.key", f"past.{layer}.value", "last", "total", *tables),
            extra=(f"present.{layer}.key", f"present.{layer}.value"),
            domain="com.microsoft",
            num_heads=_HEADS,
            kv_num_heads=_KV_HEADS,
            do_rotary=1,
        )
        x = node("Add", x, linear(context, _HIDDEN))
        normalized = norm(x)
        mixed = node(
            "MoE",
            *(normalized, node("Flatten", linear(normalized, _EXPERTS), axis=2)),
            *(weight(_EXPERTS, 2 * _INNER, _HIDDEN, inputs=_HIDDEN), ""),
            weight(_EXPERTS, _HIDDEN, _INNER, inputs=_INNER),
            domain="com.microsoft",
            k=_CHOSEN,
            activation_type="swiglu",
            swiglu_fusion=1,
            normalize_routing_weights=1,
        )
        x = node("Add", x, mixed)
    logits = linear(norm(x), _VOCABULARY)

    info = helper.make_tensor_value_info
    cache: list[str | int | None] = ["batch", _KV_HEADS, None, _HEAD_SIZE]
    graph.input.append(info("ids", TensorProto.INT64, ["batch", "sequence"]))
    graph.input.extend([info("last", TensorProto.INT32, ["batch"]), info("total", TensorProto.INT32, [])])
    graph.input.extend(info(f"past.{name}", TensorProto.FLOAT, cache) for name in _CACHES)
    graph.output.append(info(logits, TensorProto.FLOAT, None))
    graph.output.extend(info(f"present.{name}", TensorProto.FLOAT, cache) for name in _CACHES)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)
