"""A Llama-style decoder with random weights, in the fused attention that model builders use."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from onnx import ModelProto, TensorProto, helper

from bench.gpu.networks import DecoderScale
from bench.gpu.onnx_layers import INPUT, OUTPUT, OnnxLayers, Tensor, model_of

DTYPE = np.float16
EPSILON = 1e-5


class DecoderLayers(Protocol):
    def embedding(self, ids: Any, rows: int, width: int) -> Any: ...
    def project(self, x: Any, width: int) -> Any: ...
    def rms_norm(self, x: Any) -> Any: ...
    def cached_attention(self, packed: Any, layer: int) -> Any: ...
    def gated(self, gate: Any, x: Any) -> Any: ...
    def add(self, a: Any, b: Any) -> Any: ...


def decode(nn: DecoderLayers, ids: Any, scale: DecoderScale) -> Any:
    """The logits after one more token. One product gives the queries, keys and values."""
    width = scale.heads * scale.head_size
    x = nn.embedding(ids, scale.words, width)
    for layer in range(scale.layers):
        packed = nn.project(nn.rms_norm(x), width + 2 * scale.kv_heads * scale.head_size)
        x = nn.add(nn.project(nn.cached_attention(packed, layer), width), x)
        normal = nn.rms_norm(x)
        x = nn.add(nn.project(nn.gated(nn.project(normal, scale.inner), nn.project(normal, scale.inner)), width), x)
    return nn.project(nn.rms_norm(x), scale.words)


class Decoder(NamedTuple):
    scale: DecoderScale
    model: ModelProto
    weights: list[np.ndarray]  # As PyTorch uses them, in order.
    rotations: np.ndarray  # The cosines, and the sines, for each position.
    caches: dict[str, np.ndarray]  # Each layer's keys and values, with random ones in the place of a prompt's.
    steps: list[tuple[int, int]]  # The position of each new token, and the token.


def written_decoder(scale: DecoderScale) -> Decoder:
    rng, room = np.random.default_rng(0), scale.prompt + scale.new_tokens
    angles = np.outer(np.arange(room), 10_000 ** (np.arange(0, scale.head_size, 2) / -scale.head_size))
    rotations = np.stack([np.cos(angles), np.sin(angles)]).astype(DTYPE)
    caches = {
        f"{layer}.{part}": rng.standard_normal((1, scale.kv_heads, room, scale.head_size)).astype(DTYPE)
        for layer in range(scale.layers)
        for part in ("key", "value")
    }
    layers = _OnnxDecoder(scale, rotations)
    decode(layers, Tensor(INPUT, 1), scale)
    layers.nodes[-1].output[0] = OUTPUT
    examples: dict[str, np.ndarray] = {INPUT: np.zeros((1, 1), np.int64), "last": np.zeros(1, np.int32)}
    model = model_of(layers.nodes, examples | {f"past.{name}": x for name, x in caches.items()}, layers.constants)
    model.graph.input.append(helper.make_tensor_value_info("total", TensorProto.INT32, []))
    model.graph.output.extend(helper.make_empty_tensor_value_info(f"present.{name}") for name in caches)
    model.opset_import.add(domain="com.microsoft", version=1)
    steps = list(enumerate(rng.integers(scale.words, size=scale.new_tokens).tolist(), scale.prompt))
    return Decoder(scale, model, layers.weights, rotations, caches, steps)


class _OnnxDecoder(OnnxLayers):
    def __init__(self, scale: DecoderScale, rotations: np.ndarray) -> None:
        super().__init__(DTYPE)
        self._scale, self._rotations = scale, [self._constant(table, DTYPE) for table in rotations]

    def rms_norm(self, x: Tensor) -> Tensor:
        return self._applied("RMSNormalization", x, self._weight(x.width, mean=1), epsilon=EPSILON)

    def cached_attention(self, packed: Tensor, layer: int) -> Tensor:
        scale, caches = self._scale, (f"{layer}.key", f"{layer}.value")
        inputs = packed.name, "", "", *(f"past.{name}" for name in caches), "last", "total", *self._rotations
        heads = {"num_heads": scale.heads, "kv_num_heads": scale.kv_heads}
        name = self._node("GroupQueryAttention", *inputs, domain="com.microsoft", do_rotary=1, **heads)
        self.nodes[-1].output.extend(f"present.{cache}" for cache in caches)
        return Tensor(name, scale.heads * scale.head_size)

    def gated(self, gate: Tensor, x: Tensor) -> Tensor:
        return self._applied("Mul", self._applied("Mul", gate, self._node("Sigmoid", gate.name)), x.name)
