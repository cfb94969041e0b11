"""A published Llama-style checkpoint as a decoder with a KV cache, in the fused operators that model builders use."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from bench.models import Feeds, published

BLOCK_SIZE = 32
LONGEST = 2048
Weights = tuple[np.ndarray, ...]  # A float32 matrix, or its nibbles and scales.


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    """Of bfloat16 tensors. The file is a header's length, that header in JSON, and the data."""
    stored = np.memmap(path, np.uint8, "r")
    start = 8 + int(stored[:8].view("<u8")[0])
    entries = json.loads(stored[8:start].tobytes())
    entries.pop("__metadata__")
    return {
        name: stored[start:][slice(*entry["data_offsets"])].view(ml_dtypes.bfloat16).reshape(entry["shape"])
        for name, entry in entries.items()
    }


def quantized(matrix: np.ndarray) -> Weights:
    """Nibbles [rows, blocks, bytes] and scales [rows, blocks]. Each block's extreme value is exact, as step -8."""
    blocks = matrix.astype(np.float32).reshape(len(matrix), -1, BLOCK_SIZE)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(2, keepdims=True), 2) / -8
    steps = np.minimum(blocks / scales + 8.5, 15).astype(np.uint8)
    return steps[..., ::2] | steps[..., 1::2] << 4, scales[..., 0]


def token_feeds(ids: list[int], length: int) -> Feeds:
    """All inputs but the cache, for the tokens that bring a text to `length`."""
    return {"ids": np.array([ids]), "last": np.array([length - 1], np.int32), "total": np.array(length, np.int32)}


class Decoder:
    def __init__(self, repository: str, *, four_bits: bool) -> None:
        self._four_bits = four_bits
        self.config = json.loads(published(repository, "config.json").read_text())
        self.layers, self.heads = range(self.config["num_hidden_layers"]), self.config["num_attention_heads"]
        self.kv_heads, self.head_size = self.config["num_key_value_heads"], self.config["hidden_size"] // self.heads
        self.caches = [f"{layer}.{part}" for layer in self.layers for part in ("key", "value")]
        self._checkpoint = read_safetensors(published(repository, "model.safetensors"))
        self._graph = helper.make_graph([], "decoder", [], [])
        self.model = self._build()

    def _node(
        self,
        op_type: str,
        *inputs: str | np.ndarray,
        outputs: list[str] | None = None,
        domain: str = "com.microsoft",
        **attributes: Any,
    ) -> str:
        """Gives the name of the first output. An array among the inputs becomes an initializer."""
        names = [x if isinstance(x, str) else self._weight(x) for x in inputs]
        outputs = outputs or [f"{op_type}{len(self._graph.node)}"]
        self._graph.node.append(helper.make_node(op_type, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def _weight(self, array: np.ndarray) -> str:
        name = f"weight{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def _stored(self, *names: str) -> Weights:
        matrix = np.concatenate([self._checkpoint[f"model.{name}.weight"] for name in names])
        return quantized(matrix) if self._four_bits else (matrix.astype(np.float32),)

    def _product(self, x: str, weights: Weights, **options: Any) -> str:
        if not self._four_bits:
            return self._node("MatMul", x, weights[0].T, domain="", **options)
        nibbles, scales = weights
        sizes = {"N": len(scales), "K": scales.shape[1] * BLOCK_SIZE, "block_size": BLOCK_SIZE}
        return self._node("MatMulNBits", x, nibbles, scales, **sizes, **options)

    def _linear(self, x: str, *names: str) -> str:
        return self._product(x, self._stored(*names))

    def _embedded(self, ids: str, weights: Weights) -> str:
        if not self._four_bits:
            return self._node("Gather", weights[0], ids, domain="")
        nibbles, scales = weights
        return self._node("GatherBlockQuantized", nibbles.reshape(len(scales), -1), ids, scales, block_size=BLOCK_SIZE)

    def _norm(self, name: str, x: str, residual: str | None) -> tuple[str, str]:
        """The normalised sum, and the sum."""
        scale, epsilon = self._checkpoint[f"model.{name}.weight"].astype(np.float32), self.config["rms_norm_eps"]
        if residual is None:
            return self._node("SimplifiedLayerNormalization", x, scale, domain="", epsilon=epsilon), x
        outputs = [name, "", "", f"{name}.sum"]
        self._node("SkipSimplifiedLayerNormalization", x, residual, scale, outputs=outputs, epsilon=epsilon)
        return outputs[0], outputs[3]

    def _layer(self, number: int, x: str, residual: str | None, tables: tuple[str, str]) -> tuple[str, str]:
        layer = f"layers.{number}"
        x, residual = self._norm(f"{layer}.input_layernorm", x, residual)
        x = self._linear(x, *(f"{layer}.self_attn.{part}_proj" for part in "qkv"))
        x = self._node(
            "GroupQueryAttention",
            *(x, "", "", f"past.{number}.key", f"past.{number}.value", "last", "total", *tables),
            outputs=[f"{layer}.context", f"present.{number}.key", f"present.{number}.value"],
            num_heads=self.heads,
            kv_num_heads=self.kv_heads,
            do_rotary=1,
        )
        x = self._linear(x, f"{layer}.self_attn.o_proj")
        x, residual = self._norm(f"{layer}.post_attention_layernorm", x, residual)
        gate = self._node("QuickGelu", self._linear(x, f"{layer}.mlp.gate_proj"), alpha=1.0)
        x = self._node("Mul", gate, self._linear(x, f"{layer}.mlp.up_proj"), domain="")
        return self._linear(x, f"{layer}.mlp.down_proj"), residual

    def _build(self) -> ModelProto:
        frequencies = self.config["rope_theta"] ** (np.arange(0, self.head_size, 2) / -self.head_size)
        angles = np.outer(np.arange(LONGEST), frequencies).astype(np.float32)
        tables = self._weight(np.cos(angles)), self._weight(np.sin(angles))
        embeddings = self._stored("embed_tokens")
        x, residual = self._embedded("ids", embeddings), None
        for number in self.layers:
            x, residual = self._layer(number, x, residual, tables)
        self._product(self._norm("norm", x, residual)[0], embeddings, outputs=["logits"])

        info, cache = helper.make_tensor_value_info, ["batch", self.kv_heads, None, self.head_size]
        self._graph.input.extend(
            [
                info("ids", TensorProto.INT64, ["batch", "sequence"]),
                info("last", TensorProto.INT32, ["batch"]),
                info("total", TensorProto.INT32, []),
                *(info(f"past.{name}", TensorProto.FLOAT, cache) for name in self.caches),
            ]
        )
        self._graph.output.append(info("logits", TensorProto.FLOAT, None))
        self._graph.output.extend(info(f"present.{name}", TensorProto.FLOAT, cache) for name in self.caches)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self._graph, ir_version=10, opset_imports=opsets)
