"""Convolutions and pools."""

import numpy as np

from bench.operators.case import MICROSOFT, case
from bench.operators.inputs import floats, octets, tensor, weights
from bench.operators.sizes import EARLY_MAP, SOUND, VOLUME, WIDE_MAP

_MAP, _SMALL_MAP = floats(*EARLY_MAP), floats(1, 64, 56, 56)
_ONE, _THREE = [1] * 4, [3] * 4


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    """The flat position of the first element of each 2x2 window."""
    return np.arange(np.prod(shape)).reshape(shape)[..., ::2, ::2]


CASES = [
    case("Conv", _SMALL_MAP, weights(64, 64, 3, 3), weights(64), pads=_ONE),
    case("Conv", floats(*WIDE_MAP), weights(64, 256, 1, 1)),
    case("Conv", floats(1, 3, 224, 224), weights(64, 3, 7, 7), pads=_THREE, strides=[2, 2]),
    case("Conv", floats(1, 32, 128, 128), weights(3, 32, 9, 9), pads=[4] * 4),
    case("Conv", _SMALL_MAP, weights(64, 64, 3, 3), pads=[2] * 4, dilations=[2, 2]),
    case("Conv", _MAP, weights(64, 1, 3, 3), pads=_ONE, group=64),
    case("Conv", floats(1, 96, 56, 56), weights(96, 1, 7, 7), pads=_THREE, group=96),
    case("Conv", floats(1, 128, 56, 56), weights(128, 4, 3, 3), pads=_ONE, group=32),
    case("Conv", floats(1, 128, 1600), weights(128, 128, 7), pads=[3, 3]),
    case("Conv", floats(*SOUND), weights(512, 1, 31), pads=[15, 15], group=512),
    case("Conv", floats(1, 32, 8, 28, 28), weights(32, 32, 3, 3, 3), pads=[1] * 6),
    case("Conv", floats(1, 256, 31, 31), floats(256, 1, 7, 7), group=256),
    case("Conv", floats(1, 64, 56, 56, dtype=np.float16), weights(64, 64, 3, 3, dtype=np.float16), pads=_ONE),
    case("FusedConv", _SMALL_MAP, weights(64, 64, 3, 3), weights(64), domain=MICROSOFT, pads=_ONE, activation="Relu"),
    case("ConvTranspose", _SMALL_MAP, weights(64, 32, 4, 4), pads=_ONE, strides=[2, 2]),
    case("ConvTranspose", _SMALL_MAP, weights(64, 1, 4, 4), pads=_ONE, strides=[2, 2], group=64),
    case("ConvTranspose", floats(1, 128, 400), weights(128, 64, 16), pads=[4, 4], strides=[8]),
    case("DeformConv", floats(1, 64, 40, 40), weights(64, 64, 3, 3), floats(1, 18, 40, 40), pads=_ONE),
    *(
        case(name, floats(*shape), kernel_shape=[3] * rank, strides=[2] * rank, pads=[1] * 2 * rank)
        for name in ("MaxPool", "AveragePool")
        for rank, shape in enumerate((SOUND, EARLY_MAP, VOLUME), 1)
    ),
    case("MaxPool", floats(1, 256, 20, 20), kernel_shape=[5, 5], pads=[2] * 4),
    case("MaxPool", octets(*EARLY_MAP), kernel_shape=[2, 2], strides=[2, 2]),
    case("MaxPool", _MAP, outputs=2, label=f"{_MAP.label} with indices", kernel_shape=[2, 2], strides=[2, 2]),
    case("AveragePool", floats(*WIDE_MAP), kernel_shape=[2, 2], strides=[2, 2]),
    case("LpPool", _MAP, kernel_shape=[2, 2], strides=[2, 2]),
    *(case(name, floats(*WIDE_MAP)) for name in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")),
    case("GlobalAveragePool", floats(8, 2048, 7, 7)),
    case(
        "MaxUnpool",
        _SMALL_MAP,
        tensor((1, 64, 56, 56), np.int64, lambda rng: _corners(EARLY_MAP)),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    case(
        "ConvTransposeWithDynamicPads",
        floats(1, 64, 56, 56),
        weights(64, 32, 4, 4),
        [1] * 4,
        domain=MICROSOFT,
        strides=[2, 2],
    ),
    case("NhwcMaxPool", octets(1, 112, 112, 64), domain=MICROSOFT, kernel_shape=[3, 3], strides=[2, 2]),
]
