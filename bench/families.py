"""Networks that lean on more than products and convolutions: on gathers, scatters, sampling or ranking."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.architectures import Detector


class Retriever(nn.Module):  # type: ignore[misc]
    """Embeds queries with a text encoder, and finds the 50 nearest of 50,000 documents by cosine."""

    def __init__(self, encoder: nn.Module, width: int = 128) -> None:
        super().__init__()
        self.encoder, self.projection = encoder, nn.Linear(encoder.config.hidden_size, width)
        self.documents = nn.Parameter(functional.normalize(torch.randn(50_000, width)))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        states, mask = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0], attention_mask[..., None]
        queries = functional.normalize(self.projection((states * mask).sum(1) / mask.sum(1)))
        scores, documents = (queries @ self.documents.T).topk(50)
        return scores, documents


class GraphAttention(nn.Module):  # type: ignore[misc]
    """A layer of GAT, with a softmax over each node's incoming edges by scatters, as in PyTorch Geometric."""

    def __init__(self, inputs: int, heads: int, width: int) -> None:
        super().__init__()
        self.heads, self.linear = heads, nn.Linear(inputs, heads * width)
        self.of_source, self.of_target = (nn.Parameter(torch.randn(heads, width)) for _ in range(2))

    def forward(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        x = self.linear(x).unflatten(1, (self.heads, -1))
        sent, received = (x * self.of_source).sum(2), (x * self.of_target).sum(2)
        scores = functional.leaky_relu(sent[source] + received[target], 0.2)
        index = target[:, None].expand_as(scores)
        peaks = torch.full_like(sent, -torch.inf).scatter_reduce(0, index, scores, "amax")
        weights = (scores - peaks[target]).exp()
        weights = weights / torch.zeros_like(sent).scatter_add(0, index, weights)[target]
        messages = x[source] * weights[..., None]
        return torch.zeros_like(x).scatter_add(0, index[..., None].expand_as(messages), messages)


class GraphClassifier(nn.Module):  # type: ignore[misc]
    """The GAT that its paper uses for PubMed."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = GraphAttention(500, 8, 8), GraphAttention(64, 8, 3)

    def forward(self, features: Tensor, edges: Tensor) -> Tensor:
        hidden = functional.elu(self.first(features, edges[0], edges[1]).flatten(1))
        return self.second(hidden, edges[0], edges[1]).mean(1).log_softmax(1)


class PointClassifier(nn.Module):  # type: ignore[misc]
    """DGCNN. Each layer finds every point's nearest neighbours among the features, and convolves those edges."""

    def __init__(self, neighbours: int = 20) -> None:
        super().__init__()
        self.neighbours = neighbours
        self.edges = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2 * inputs, outputs, 1, bias=False), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2))
            for inputs, outputs in pairwise((3, 64, 64, 128, 256))
        )
        self.embedding = nn.Sequential(nn.Conv1d(512, 1024, 1, bias=False), nn.BatchNorm1d(1024), nn.LeakyReLU(0.2))
        self.head = nn.Sequential(nn.Linear(2048, 512), nn.LeakyReLU(0.2), nn.Linear(512, 40))

    def _edge_features(self, x: Tensor) -> Tensor:
        """From [batch, features, points] to [batch, 2 * features, points, neighbours]."""
        points, squares = x.transpose(1, 2), (x * x).sum(1, keepdim=True)
        nearest = (2 * points @ x - squares - squares.transpose(1, 2)).topk(self.neighbours).indices
        starts = torch.arange(x.shape[0])[:, None, None] * x.shape[2]
        others = points.flatten(0, 1)[nearest + starts]
        centres = points[:, :, None].expand_as(others)
        return torch.cat([others - centres, centres], 3).permute(0, 3, 1, 2)

    def forward(self, points: Tensor) -> Tensor:
        levels = [points]
        for layer in self.edges:
            levels.append(layer(self._edge_features(levels[-1])).amax(3))
        x = self.embedding(torch.cat(levels[1:], 1))
        return self.head(torch.cat([x.amax(2), x.mean(2)], 1))


class DeformableLayer(nn.Module):  # type: ignore[misc]
    """Each head of each token samples a few points of its own choosing from every level of a pyramid."""

    def __init__(self, sides: tuple[int, ...], width: int, heads: int = 8, points: int = 4) -> None:
        super().__init__()
        self.sides, self.heads = sides, heads
        samples = heads * len(sides) * points
        self.offsets, self.weights = nn.Linear(width, 2 * samples), nn.Linear(width, samples)
        nn.init.normal_(self.offsets.bias, std=2)  # In pixels.
        self.values, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width))
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def _by_head(self, x: Tensor) -> Tensor:
        """From [batch, tokens, heads * n] to [batch * heads, tokens, n]."""
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2).flatten(0, 1)

    def forward(self, x: Tensor, positions: Tensor, centres: Tensor) -> Tensor:
        queries = x + positions
        offsets = self._by_head(self.offsets(queries)).unflatten(2, (len(self.sides), -1, 2))
        levels = self._by_head(self.values(x)).transpose(1, 2).split([side * side for side in self.sides], 2)
        samples = [
            functional.grid_sample(
                level.unflatten(2, (side, side)),
                2 * (centres[:, None] + offsets[:, :, number] / side) - 1,
                align_corners=False,
            )
            for number, (level, side) in enumerate(zip(levels, self.sides, strict=True))
        ]
        weights = self._by_head(self.weights(queries)).softmax(2)
        mixed = (torch.cat(samples, 3) * weights[:, None]).sum(3)
        x = self.first_norm(x + self.output(mixed.reshape(-1, x.shape[2], x.shape[1]).transpose(1, 2)))
        return self.second_norm(x + self.feed_forward(x))


class DeformableEncoder(nn.Module):  # type: ignore[misc]
    """Two layers of Deformable DETR's encoder, over the flattened levels of a pyramid."""

    def __init__(self, sides: tuple[int, ...], width: int = 256) -> None:
        super().__init__()
        steps = [(torch.arange(side) + 0.5) / side for side in sides]
        self.centres = nn.Parameter(torch.cat([torch.cartesian_prod(step, step).flip(1) for step in steps]))
        self.positions = nn.Parameter(torch.randn(len(self.centres), width))
        self.layers = nn.ModuleList(DeformableLayer(sides, width) for _ in range(2))

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = layer(features, self.positions, self.centres)
        return features


def _reflecting(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, padding_mode="reflect")


def _normalized(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(_reflecting(inputs, outputs, kernel, stride), nn.InstanceNorm2d(outputs, affine=True))


class Stylizer(nn.Module):  # type: ignore[misc]
    """Johnson's network for fast style transfer, with instance normalisation and upsampling."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_normalized(3, 32, 9), _normalized(32, 64, 3, 2), _normalized(64, 128, 3, 2)])
        self.blocks = nn.ModuleList(
            nn.Sequential(_normalized(128, 128), nn.ReLU(), _normalized(128, 128)) for _ in range(5)
        )
        self.up, self.colours = nn.ModuleList([_normalized(128, 64), _normalized(64, 32)]), _reflecting(32, 3, 9)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.down:
            x = layer(x).relu()
        for block in self.blocks:
            x = x + block(x)
        for layer in self.up:
            x = layer(functional.interpolate(x, scale_factor=2)).relu()
        return self.colours(x)


def _volumetric(inputs: int, outputs: int, kernel: Any, stride: Any, padding: Any) -> nn.Module:
    return nn.Sequential(nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False), nn.BatchNorm3d(outputs))


class VideoBlock(nn.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = _volumetric(inputs, outputs, 3, stride, 1), _volumetric(outputs, outputs, 3, 1, 1)
        self.shortcut = nn.Identity() if stride == 1 else _volumetric(inputs, outputs, 1, stride, 0)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


def video_classifier() -> nn.Module:
    """A 3-D ResNet-18 of half the width, for Kinetics' 400 classes."""
    stem = _volumetric(3, 32, (3, 7, 7), (1, 2, 2), (1, 3, 3)), nn.ReLU(), nn.MaxPool3d(3, 2, 1)
    blocks = (VideoBlock(*widths) for widths in pairwise((32, 32, 32, 64, 64, 128, 128, 256, 256)))
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(256, 400))


class Segmenter(nn.Module):  # type: ignore[misc]
    """Enlarges a segmentation network's logits to the picture, and gives each pixel's confidence and class."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, Tensor]:
        logits = functional.interpolate(self.network(pixel_values)[0], pixel_values.shape[2:], mode="bilinear")
        confidence, labels = logits.softmax(1).max(1)
        return confidence, labels


class _Suppression(torch.autograd.Function):  # type: ignore[misc]
    """Exports as NonMaxSuppression, which PyTorch lacks. `forward` only tells the tracer a rank and a dtype."""

    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        return torch.zeros(1, 3, dtype=torch.int64)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)


class BoxFinder(nn.Module):  # type: ignore[misc]
    """The YOLO-style detector, with box decoding, suppression by class, and the 100 best of what remains."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.detector = Detector()
        for layer in self.detector.modules():
            if isinstance(layer, nn.BatchNorm2d):  # Near zero, so many SiLUs would blow up some pictures' scores.
                nn.init.ones_(layer.bias)
        for head in self.detector.heads:  # As after training, few scores pass the threshold.
            nn.init.normal_(head[-1].weight[4:], std=0.07)
            nn.init.constant_(head[-1].bias[4:], -3.3)
        steps = {stride: torch.arange(stride / 2, side, stride) for stride in (8, 16, 32)}
        self.centres = nn.Parameter(torch.cat([torch.cartesian_prod(step, step) for step in steps.values()]))
        self.reach = nn.Parameter(torch.cat([torch.full((len(step) ** 2, 1), 8.0 * s) for s, step in steps.items()]))

    def forward(self, pixel_values: Tensor) -> tuple[Tensor, ...]:
        distances, scores = self.detector(pixel_values).split([4, 80], 1)
        before, after = (distances.transpose(1, 2) * self.reach).split(2, 2)
        boxes = torch.cat([self.centres - before, self.centres + after], 2)
        kept = _Suppression.apply(boxes, scores, torch.tensor([100]), torch.tensor([0.45]), torch.tensor([0.25]))
        best, order = scores[kept[:, 0], kept[:, 1], kept[:, 2]].sort(descending=True)
        kept = kept[order[:100]]
        return best[:100], kept, boxes[kept[:, 0], kept[:, 2]]


class Transcriber(nn.Module):  # type: ignore[misc]
    """In the style of Deep Speech 2: convolutions over a spectrogram, three bidirectional LSTM layers, and letters."""

    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2d(1, 32, (11, 5), (2, 2), (5, 2)),
            nn.Hardtanh(0, 20),
            nn.Conv2d(32, 32, (11, 5), (2, 1), (5, 2)),
            nn.Hardtanh(0, 20),
        )
        self.layers = nn.LSTM(32 * 20, width, num_layers=3, bidirectional=True)
        self.letters = nn.Linear(2 * width, 29)
        nn.init.normal_(self.letters.weight)  # Or all letters would be about as likely, and hide any error.

    def forward(self, input_features: Tensor) -> Tensor:
        frames = self.convolutions(input_features[:, None]).flatten(1, 2).permute(2, 0, 1)
        return self.letters(self.layers(frames)[0].transpose(0, 1)).log_softmax(2)
