"""Resizing, sampling at given places, and choosing among boxes."""

import numpy as np
from numpy.random import Generator

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import Input, between, floats, indices, octets, tensor
from bench.operators.sizes import FRAME, IMAGE, SOUND


def _boxes(rng: Generator, count: int, side: int) -> np.ndarray:
    """Corners within a square picture, each box up to a quarter of its side."""
    low = rng.uniform(0, 0.75 * side, (count, 2))
    return np.hstack([low, low + rng.uniform(0.02 * side, 0.24 * side, (count, 2))])


def _scattered(*shape: int, side: int = 640) -> Input:
    return tensor(shape, np.float32, lambda rng: _boxes(rng, shape[-2], side))


def _around_objects(count: int) -> Input:
    """As a detector gives them: many near copies of each of 60 boxes."""
    return tensor(
        (1, count, 4), np.float32, lambda rng: rng.choice(_boxes(rng, 60, 640), count) + rng.normal(0, 4, (count, 4))
    )


def _mostly_low(*shape: int) -> Input:
    """Scores of which about one in 700 is above 0.25."""
    return tensor(shape, np.float32, lambda rng: rng.random(shape) ** 1000)


_MAP, _GRID, _TWICE = floats(1, 64, 64, 64), between(-1.05, 1.05, 1, 96, 96, 2), [1.0, 1.0, 2.0, 2.0]
_REGIONS = tensor((100, 5), np.float32, lambda rng: np.hstack([np.zeros((100, 1)), _boxes(rng, 100, 64)]))

CASES = [
    *(case("Resize", _MAP, None, _TWICE, mode=mode) for mode in ("nearest", "linear", "cubic")),
    case("Resize", floats(*IMAGE), None, None, [1, 3, 224, 224], mode="linear"),
    case("Resize", floats(*IMAGE), None, None, [1, 3, 224, 224], mode="linear", antialias=1),
    case("Resize", octets(*FRAME), None, None, [1, 384, 640, 3], mode="linear", is_rounded=True),
    case("Resize", octets(*IMAGE), None, _TWICE, mode="nearest"),
    case("Resize", floats(*SOUND), None, [1.0, 1.0, 2.0], mode="nearest"),
    case("Resize", floats(1, 16, 16, 32, 32), None, [1.0, 1.0, 2.0, 2.0, 2.0], mode="linear"),
    case("Upsample", _MAP, _TWICE, opset=9),
    *(case("GridSample", _MAP, _GRID, mode=mode) for mode in ("nearest", "linear")),
    case("GridSample", floats(1, 16, 64, 64), _GRID, mode="cubic"),
    case("GridSample", floats(1, 3, 384, 384), between(-1, 1, 1, 384, 384, 2), padding_mode="border"),
    case("GridSample", floats(1, 8, 32, 32, 32), between(-1, 1, 1, 32, 32, 32, 3)),
    case("GridSample", floats(8, 32, 40, 40), between(-1, 1, 8, 300, 4, 2), domain=MICROSOFT),
    case("AffineGrid", floats(4, 2, 3), [4, 3, 256, 256]),
    *(
        case(
            "RoiAlign",
            _MAP,
            _scattered(100, 4, side=64),
            indices(1, 100),
            mode=mode,
            output_height=7,
            output_width=7,
            sampling_ratio=ratio,
        )
        for mode, ratio in (("avg", 2), ("avg", 0), ("max", 2))
    ),
    case("MaxRoiPool", _MAP, _REGIONS, pooled_shape=[7, 7]),
    case("NonMaxSuppression", _scattered(1, 4000, 4), between(0, 1, 1, 20, 4000), [200], [0.5], [0.05]),
    case("NonMaxSuppression", _around_objects(8400), _mostly_low(1, 80, 8400), [100], [0.45], [0.25]),
    case("NonMaxSuppression", _around_objects(1917), between(0, 1, 1, 90, 1917), [10], [0.6], [0.3]),
    case("NonMaxSuppression", _scattered(1, 6000, 4), between(0, 1, 1, 1, 6000), [1000], [0.7]),
    *(
        case(
            "CropAndResize",
            _MAP,
            _scattered(100, 4, side=1),
            indices(1, 100, dtype=np.int32),
            [np.int32(14)] * 2,
            domain=MICROSOFT,
            mode=mode,
        )
        for mode in ("bilinear", "nearest")
    ),
]
