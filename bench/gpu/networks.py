"""BERT-base, GPT-2 and ResNet-50, each written once against layers that either write ONNX or call PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np


class Layers(Protocol):
    """A layer with weights takes the next ones in line."""

    def embedding(self, ids: Any, rows: int, width: int) -> Any: ...
    def add_positions(self, x: Any, rows: int) -> Any: ...
    def linear(self, x: Any, width: int) -> Any: ...
    def layer_norm(self, x: Any) -> Any: ...
    def gelu(self, x: Any, approximate: str) -> Any: ...
    def split(self, x: Any, parts: int) -> Any: ...
    def attention(self, query: Any, key: Any, value: Any, heads: int, is_causal: bool) -> Any: ...
    def last_token(self, x: Any) -> Any: ...
    def conv_norm(self, x: Any, channels: int, kernel: int, stride: int, gain: float) -> Any: ...
    def max_pool(self, x: Any) -> Any: ...
    def mean_pool(self, x: Any) -> Any: ...
    def relu(self, x: Any) -> Any: ...
    def add(self, a: Any, b: Any) -> Any: ...


class DecoderScale(NamedTuple):
    """By default the sizes of SmolLM2-135M."""

    layers: int = 30
    heads: int = 9
    kv_heads: int = 3
    head_size: int = 64
    inner: int = 1536
    words: int = 49152
    prompt: int = 480
    new_tokens: int = 32


class Scale(NamedTuple):
    """By default the published sizes."""

    layers: int = 12
    width: int = 768
    heads: int = 12
    most_words: int = 50257
    tokens: int = 128
    blocks: tuple[int, ...] = (3, 4, 6, 3)
    channels: int = 64
    pixels: int = 224
    large_batch: int = 32
    rows: int = 32768  # For the bandwidth, far more than a cache holds.
    decoder: DecoderScale = DecoderScale()


TINY = Scale(layers=2, width=32, heads=2, most_words=50, tokens=5, blocks=(1, 1), channels=4, pixels=16)._replace(
    large_batch=2, rows=4, decoder=DecoderScale(2, 4, 2, 16, inner=24, words=50, prompt=5, new_tokens=3)
)
_BERT_WORDS = 30522


def bert(nn: Layers, ids: Any, scale: Scale) -> Any:
    width = scale.width
    x = nn.layer_norm(nn.add_positions(nn.embedding(ids, min(_BERT_WORDS, scale.most_words), width), 512))
    for _ in range(scale.layers):
        attended = nn.attention(nn.linear(x, width), nn.linear(x, width), nn.linear(x, width), scale.heads, False)
        x = nn.layer_norm(nn.add(nn.linear(attended, width), x))
        x = nn.layer_norm(nn.add(nn.linear(nn.gelu(nn.linear(x, 4 * width), "none"), width), x))
    return x


def gpt2(nn: Layers, ids: Any, scale: Scale) -> Any:
    """The logits of the token after the prompt."""
    width = scale.width
    x = nn.add_positions(nn.embedding(ids, scale.most_words, width), 1024)
    for _ in range(scale.layers):
        query, key, value = nn.split(nn.linear(nn.layer_norm(x), 3 * width), 3)
        x = nn.add(nn.linear(nn.attention(query, key, value, scale.heads, True), width), x)
        x = nn.add(nn.linear(nn.gelu(nn.linear(nn.layer_norm(x), 4 * width), "tanh"), width), x)
    return nn.linear(nn.last_token(nn.layer_norm(x)), scale.most_words)


def resnet50(nn: Layers, pixels: Any, scale: Scale) -> Any:
    """The gains keep the activations of random weights within float16."""
    x = nn.max_pool(nn.relu(nn.conv_norm(pixels, scale.channels, 7, 2, 1.4)))
    for stage, blocks in enumerate(scale.blocks):
        channels = scale.channels << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            shortcut = x if block else nn.conv_norm(x, 4 * channels, 1, stride, 1.0)
            x = nn.relu(nn.conv_norm(x, channels, 1, 1, 1.4))
            x = nn.relu(nn.conv_norm(x, channels, 3, stride, 1.4))
            x = nn.relu(nn.add(nn.conv_norm(x, 4 * channels, 1, 1, 0.3), shortcut))
    return nn.linear(nn.mean_pool(x), 1000)


class Network(NamedTuple):
    forward: Callable[[Layers, Any, Scale], Any]
    is_transformer: bool

    def example(self, scale: Scale, batch: int, dtype: Any) -> np.ndarray:
        rng = np.random.default_rng(batch)
        if self.is_transformer:
            return rng.integers(min(_BERT_WORDS, scale.most_words), size=(batch, scale.tokens))
        return rng.standard_normal((batch, 3, scale.pixels, scale.pixels), np.float32).astype(dtype)


NETWORKS = {"bert-base": Network(bert, True), "gpt2": Network(gpt2, True), "resnet50": Network(resnet50, False)}
