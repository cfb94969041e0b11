"""Runs the decoder in PyTorch, with a cache that is allocated once and written in place."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.gpu.decoder import EPSILON, Decoder, decode
from bench.gpu.torch_layers import TorchLayers, captured, placed


def generating(decoder: Decoder, device: str, *, as_graph: bool) -> Callable[[], Callable[[], np.ndarray]]:
    """A racer that feeds the tokens from the host one by one, and waits for each, as a sampler must."""
    weights, caches = placed(decoder.weights, device), [torch.tensor(x, device=device) for x in decoder.caches.values()]
    cosines, sines = torch.tensor(decoder.rotations, device=device)
    rotations = torch.cat([cosines, cosines], 1), torch.cat([-sines, sines], 1)
    fed = torch.zeros(2, dtype=torch.int64, device=device)  # The position and the token.
    wait = getattr(torch, device).synchronize

    def step(position: int | Tensor) -> Tensor:
        return decode(_TorchDecoder(decoder, weights, caches, rotations, position), fed[None, 1:], decoder.scale)

    fed.copy_(torch.tensor(decoder.steps[0]))  # Capturing runs the step, which must not write over the prompt.
    replay = captured(partial(step, fed[:1]), device) if as_graph else None

    def run() -> Callable[[], np.ndarray]:
        with torch.inference_mode():
            for position, token in decoder.steps:
                fed.copy_(torch.tensor([position, token]))
                logits = replay() if replay else step(position)
                wait()
        return lambda: logits.cpu().numpy()

    return run


class _TorchDecoder(TorchLayers):
    """With the position as a number, attention reads only the filled keys. A graph has it as a tensor, and masks."""

    def __init__(
        self,
        decoder: Decoder,
        weights: Sequence[Tensor],
        caches: Sequence[Tensor],
        rotations: Sequence[Tensor],
        position: int | Tensor,
    ) -> None:
        super().__init__(weights)
        self._scale, self._caches, self._mask, self._filled = decoder.scale, caches, None, slice(None)
        self._at: slice | Tensor
        if isinstance(position, int):
            self._at, self._filled = slice(position, position + 1), slice(position + 1)
        else:
            self._at = position
            is_ahead = torch.arange(caches[0].shape[2], device=position.device)[None] > position
            self._mask = torch.zeros_like(is_ahead, dtype=caches[0].dtype).masked_fill_(is_ahead, -torch.inf)
        self._cosines, self._sines = (table[self._at] for table in rotations)

    def rms_norm(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], self._next(), EPSILON)

    def cached_attention(self, packed: Tensor, layer: int) -> Tensor:
        heads, kv_heads, size = self._scale.heads, self._scale.kv_heads, self._scale.head_size
        turning, value = packed.view(1, -1, 1, size).split([heads + kv_heads, kv_heads], 1)
        turned = torch.addcmul(turning * self._cosines, turning.roll(size // 2, -1), self._sines)
        keys, values = self._caches[2 * layer : 2 * layer + 2]
        keys[:, :, self._at], values[:, :, self._at] = turned[:, heads:], value
        # The heads that share their keys count as several queries, which every fused form of attention can take.
        query = turned[:, :heads].view(1, kv_heads, -1, size)
        filled = keys[:, :, self._filled], values[:, :, self._filled]
        return functional.scaled_dot_product_attention(query, *filled, self._mask).reshape(1, 1, -1)

    def gated(self, gate: Tensor, x: Tensor) -> Tensor:
        return functional.silu(gate, inplace=True).mul_(x)
