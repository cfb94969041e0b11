"""Gathers, scatters, and operators whose results have a size that depends on the values."""

from math import prod

import numpy as np

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import (
    Input,
    between,
    fed,
    flags,
    floats,
    indices,
    numbers,
    tensor,
    weights,
)
from bench.operators.sizes import EDGES, NODES, PREDICTIONS, TOKENS, WIDE_MAP


def _distinct(count: int, axis: int, *shape: int) -> Input:
    """Indices below `count` that never repeat along the axis, so that the order of a scatter's stores cannot matter."""
    whole = (*shape[:axis], count, *shape[axis + 1 :])
    return tensor(shape, np.int64, lambda rng: rng.random(whole).argsort(axis).take(range(shape[axis]), axis))


def _coordinates(count: int, *within: int) -> Input:
    """Of distinct elements of a tensor of the shape `within`."""
    return tensor(
        (count, len(within)),
        np.int64,
        lambda rng: np.stack(np.unravel_index(rng.choice(prod(within), count, replace=False), within), 1),
    )


_X, _NODES, _MESSAGES = floats(*TOKENS), floats(NODES, 16), floats(EDGES, 16)
_TARGETS = tensor((EDGES, 16), np.int64, lambda rng: rng.integers(0, NODES, (EDGES, 1)))

CASES = [
    case("Gather", weights(8000, 384), indices(8000, 8, 128)),
    case("Gather", _NODES, indices(NODES, EDGES)),
    case("Gather", _X, indices(128, 96), axis=1),
    case("Gather", _X, indices(768, 512), axis=2),
    case("Gather", floats(*PREDICTIONS), 4, axis=1),
    case("Gather", numbers(np.int64, 50_000), indices(50_000, 500_000)),
    case("Gather", numbers(np.uint8, 256), indices(256, 3, 640, 640, dtype=np.int32)),
    *(case("GatherElements", _X, indices(TOKENS[axis], *TOKENS), axis=axis) for axis in (0, 1, 2)),
    case("GatherElements", numbers(np.int64, 1024, 1024), indices(1024, 1024, 64), axis=1),
    case("GatherND", floats(256, 256, 32), _coordinates(20_000, 256, 256)),
    case("GatherND", floats(1024, 1024), _coordinates(100_000, 1024, 1024)),
    case("GatherND", _X, indices(128, 8, 96, 1), batch_dims=1),
    *(
        case("ScatterElements", _X, _distinct(TOKENS[axis], axis, *shape), floats(*shape), axis=axis)
        for axis, shape in enumerate([(2, 128, 768), (8, 32, 768), (8, 128, 192)])
    ),
    *(case("ScatterElements", _NODES, _TARGETS, _MESSAGES, reduction=name) for name in ("add", "max")),
    case("Scatter", floats(1024, 768), _distinct(768, 1, 1024, 64), floats(1024, 64), opset=10, axis=1),
    case("ScatterND", floats(256, 256, 32), _coordinates(20_000, 256, 256), floats(20_000, 32)),
    case("ScatterND", floats(1024, 1024), _coordinates(100_000, 1024, 1024), floats(100_000)),
    case("ScatterND", floats(256, 256, 32), _coordinates(20_000, 256, 256), floats(20_000, 32), reduction="add"),
    case("TensorScatter", floats(2, 8, 1024, 64), floats(2, 8, 16, 64), fed([100, 700]), opset=24),
    case("NonZero", flags(1024, 1024, share=0.05)),
    case("NonZero", flags(672_000, share=0.01)),
    case("NonZero", tensor(WIDE_MAP, np.float32, lambda rng: rng.random(WIDE_MAP) < 0.3)),
    case("Compress", floats(*PREDICTIONS), flags(8400), axis=0),
    case("Compress", _X, flags(128), axis=1),
    case("Compress", _X, flags(768), axis=2),
    case("Compress", _X, flags(prod(TOKENS), share=0.1)),
    case("Unique", indices(30_000, 100_000), outputs=4),
    case("Unique", floats(50_000), outputs=4, sorted=0),
    case("Unique", between(0, 24, 20_000, 3, dtype=np.int64), outputs=4, axis=0),
    case("GatherND", floats(*TOKENS), indices(8, 1000, 2), domain=MICROSOFT),
    case(
        "Unique",
        tensor((100_000,), np.float32, lambda rng: rng.integers(0, 5000, 100_000)),
        domain=MICROSOFT,
        outputs=3,
    ),
]
