"""Recurrent layers and spectra."""

import numpy as np

from bench.operators.case import MICROSOFT, Case, case
from bench.operators.inputs import (
    between,
    constant,
    fed,
    floats,
    int8_weights,
    tensor,
)

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_WIDTH = 256


def _recurrent(op_type: str, steps: int, batch: int, direction: str = "forward") -> Case:
    directions, rows = 1 + (direction == "bidirectional"), _GATES[op_type] * _WIDTH
    matrix = constant(floats(directions, rows, _WIDTH, scale=0.04))
    x, bias = floats(steps, batch, _WIDTH), constant(floats(directions, 2 * rows, scale=0.1))
    label = f"{x.label} {direction}"
    return case(op_type, x, matrix, matrix, bias, outputs=2, label=label, hidden_size=_WIDTH, direction=direction)


_SCALE, _ZERO = constant(between(0.0004, 0.0005, 1)), constant(tensor((1,), np.int8, lambda rng: 0))

CASES = [
    *(_recurrent(name, steps, batch) for name in _GATES for steps, batch in ((128, 1), (32, 16))),
    _recurrent("LSTM", 64, 1, "bidirectional"),
    case(
        "DynamicQuantizeLSTM",
        floats(64, 1, _WIDTH),
        *[int8_weights(1, _WIDTH, 4 * _WIDTH)] * 2,
        *[None] * 5,
        *[_SCALE, _ZERO] * 2,
        domain=MICROSOFT,
        label="float32[64,1,256] forward",
        hidden_size=_WIDTH,
    ),
    case("DFT", floats(256, 512, 1), None, 1, onesided=1),
    case("DFT", floats(256, 512, 2), None, 1, inverse=1),
    case("DFT", floats(4, 128, 128, 2), None, 1),
    case("STFT", floats(1, 80_000, 1), 160, constant(between(0, 1, 512))),
    case("STFT", floats(1, 16_000, 1), 160, constant(between(0, 1, 400))),
    *(case(name, fed(2048)) for name in ("HannWindow", "HammingWindow", "BlackmanWindow")),
    case("MelWeightMatrix", fed(80), 2048, 16_000, 20.0, 7600.0),
    case("DynamicTimeWarping", floats(100, 1500), domain=MICROSOFT),
]
