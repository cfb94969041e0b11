"""Runs a network in PyTorch eager, through its fused functions and without the cost of `nn.Module`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.gpu.networks import Network, Scale


def eager(network: Network, scale: Scale, weights: Sequence[np.ndarray], device: str) -> Callable[[Any], Any]:
    """From an input, a function that runs it to its end and gives the result on the device. TF32 is off, as ours is."""
    torch.backends.cudnn.allow_tf32 = False
    placed = [torch.from_numpy(weight).to(device) for weight in weights]
    wait = getattr(torch, device).synchronize

    def prepared(example: np.ndarray) -> Callable[[], Tensor]:
        x = torch.from_numpy(example).to(device)

        def run() -> Tensor:
            with torch.inference_mode():
                y = network.forward(TorchLayers(placed), x, scale)
            wait()
            return y

        return run

    return prepared


class TorchLayers:
    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._next = iter(weights).__next__

    def embedding(self, ids: Tensor, rows: int, width: int) -> Tensor:
        return functional.embedding(ids, self._next())

    def add_positions(self, x: Tensor, rows: int) -> Tensor:
        return x + self._next()[: x.shape[1]]

    def linear(self, x: Tensor, width: int) -> Tensor:
        return functional.linear(x, self._next().T, self._next())

    def layer_norm(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], self._next(), self._next())

    def gelu(self, x: Tensor, approximate: str) -> Tensor:
        return functional.gelu(x, approximate=approximate)

    def split(self, x: Tensor, parts: int) -> Sequence[Tensor]:
        return x.chunk(parts, -1)

    def attention(self, query: Tensor, key: Tensor, value: Tensor, heads: int, is_causal: bool) -> Tensor:
        query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
        y = functional.scaled_dot_product_attention(query, key, value, is_causal=is_causal)
        return y.transpose(1, 2).flatten(2)

    def last_token(self, x: Tensor) -> Tensor:
        return x[:, -1]

    def conv_norm(self, x: Tensor, channels: int, kernel: int, stride: int, gain: float) -> Tensor:
        y = functional.conv2d(x, self._next(), None, stride, kernel // 2)
        scale, bias, mean, variance = (self._next() for _ in range(4))
        return functional.batch_norm(y, mean, variance, scale, bias)

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def mean_pool(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a.add_(b)
