"""Networks that transformers lacks, in the shapes that are common in their families."""

import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    layers = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    return nn.Sequential(*layers)


class SplitBlock(nn.Module):  # type: ignore[misc]
    """Half of the channels go through residual pairs of convolutions, and all stages are joined."""

    def __init__(self, inputs: int, outputs: int, pairs: int = 1) -> None:
        super().__init__()
        half = outputs // 2
        self.enter, self.leave = convolution(inputs, outputs), convolution((2 + pairs) * half, outputs)
        self.pairs = nn.ModuleList(
            nn.Sequential(convolution(half, half, 3), convolution(half, half, 3)) for _ in range(pairs)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for pair in self.pairs:
            parts.append(parts[-1] + pair(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):  # type: ignore[misc]
    """In the style of YOLO: a backbone, pyramid pooling, a two-way neck, and a head at each of three scales."""

    def __init__(self, predictions: int = 84) -> None:
        super().__init__()
        self.stem = convolution(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(convolution(width // 2, width, 3, 2), SplitBlock(width, width, pairs))
            for width, pairs in ((32, 1), (64, 2), (128, 2), (256, 1))
        )
        self.narrow, self.widen = convolution(256, 128), convolution(512, 256)
        self.upward = nn.ModuleList([SplitBlock(384, 128), SplitBlock(192, 64)])
        self.shrink = nn.ModuleList(convolution(width, width, 3, 2) for width in (64, 128))
        self.downward = nn.ModuleList([SplitBlock(192, 128), SplitBlock(384, 256)])
        self.heads = nn.ModuleList(
            nn.Sequential(convolution(width, 80, 3), convolution(80, 80, 3), nn.Conv2d(80, predictions, 1))
            for width in (64, 128, 256)
        )

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.stem(x)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        pooled = [self.narrow(maps.pop())]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        pyramid = [self.widen(torch.cat(pooled, 1))]
        for block in self.upward:
            pyramid.append(block(torch.cat([nn.functional.interpolate(pyramid[-1], scale_factor=2), maps.pop()], 1)))
        scales = [pyramid.pop()]
        for shrink, block in zip(self.shrink, self.downward, strict=True):
            scales.append(block(torch.cat([shrink(scales[-1]), pyramid.pop()], 1)))
        return torch.cat([head(x).flatten(2) for head, x in zip(self.heads, scales, strict=True)], 2).sigmoid()


class Tagger(nn.Module):  # type: ignore[misc]
    """Labels each token with two bidirectional LSTM layers."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.embedding, self.labels = nn.Embedding(20000, width), nn.Linear(2 * width, 48)
        self.layers = nn.LSTM(width, width, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        return self.labels(self.layers(self.embedding(ids))[0])


class CachedDecoder(nn.Module):  # type: ignore[misc]
    """Gives a transformers decoder its cache as a flat list of tensors, in and out."""

    def __init__(self, model: nn.Module, new_cache: type) -> None:
        super().__init__()
        self.model, self.new_cache = model, new_cache

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = self.new_cache()
        for number, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, number)
        logits = self.model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))
