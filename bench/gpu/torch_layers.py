"""Runs a network in PyTorch, through its fused functions and without the cost of `nn.Module`."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.gpu.networks import Network, Scale

_WARMING_CALLS = 3  # cuDNN tries its algorithms in the first, which a graph could not capture.
use_threads = torch.set_num_threads


def placed(arrays: Sequence[np.ndarray], device: str) -> list[Tensor]:
    """Filters and images get their channels last, and cuDNN may time its algorithms. TF32 is off, as arrayort's is."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    tensors = (torch.from_numpy(array).to(device) for array in arrays)
    return [x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x for x in tensors]


def captured(forward: Callable[[], Tensor], device: str) -> Callable[[], Tensor]:
    """`forward` as a CUDA graph. The CPU has no graphs, so there the same code runs as it is."""
    if device != "cuda":
        return forward
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.no_grad():
        with torch.cuda.stream(stream):
            for _ in range(_WARMING_CALLS):
                forward()
        with torch.cuda.graph(graph, stream=stream):
            result = forward()

    def replay(keeping_inputs_alive: object = forward) -> Tensor:
        graph.replay()
        return result

    return replay


def running(
    network: Network, scale: Scale, weights: Sequence[Tensor], example: np.ndarray, *, as_graph: bool
) -> Callable[[], Callable[[], np.ndarray]]:
    """A racer on the weights' device."""
    device = weights[0].device.type
    (x,), wait = placed([example], device), getattr(torch, device).synchronize

    def forward() -> Tensor:
        return network.forward(TorchLayers(weights), x, scale)

    step = captured(forward, device) if as_graph else forward

    def run() -> Callable[[], np.ndarray]:
        with torch.inference_mode():
            y = step()
        wait()
        return lambda: y.cpu().numpy()

    return run


class TorchLayers:
    def __init__(self, weights: Sequence[Tensor]) -> None:
        self._next = iter(weights).__next__

    def embedding(self, ids: Tensor, rows: int, width: int) -> Tensor:
        return functional.embedding(ids, self._next())

    def add_positions(self, x: Tensor, rows: int) -> Tensor:
        return x + self._next()[: x.shape[1]]

    def project(self, x: Tensor, width: int) -> Tensor:
        return functional.linear(x, self._next())

    def linear(self, x: Tensor, width: int) -> Tensor:
        return functional.linear(x, self._next(), self._next())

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
        return functional.conv2d(x, self._next(), self._next(), stride, kernel // 2)

    def max_pool(self, x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 3, 2, 1)

    def mean_pool(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def add(self, a: Tensor, b: Tensor) -> Tensor:
        return a.add_(b)
