"""Moves the outliers of activations into the weights: a channel is multiplied by a factor, and its weights divided.

How far to go differs from layer to layer, so each function searches for the best on a model of the rounding noise.
A rounding to steps of `s` adds noise whose variance is `s ** 2 / 12`.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np

from arrayort.array.dtypes import FLOAT32, FLOAT64
from arrayort.array.protocol import Array
from arrayort.quantizer.calibration import Statistics
from arrayort.quantizer.layers import Work

_SAMPLE_COLUMNS = 2048
_STRIDES = (0.25, 0.25, 0.125)  # By which each round of the search may change each power.
# A channel that was quiet on the calibration inputs may not be so on others, so it counts as this share of the mean.
_QUIETEST = 0.25


def _weight_sizes(statistics: Statistics) -> tuple[Array, Array, Array]:
    """The peak over the taps, as [channels, columns]; each channel's sum of squares; and each column's taps."""
    peaks, squares, taps = [], [], []
    for layer in statistics.layers:
        w = layer.weights
        w = w[..., None] if layer.work is Work.PRODUCT else w.reshape(*w.shape[:2], -1).swapaxes(0, 1)
        w = w[:, :: -(-w.shape[1] // _SAMPLE_COLUMNS)]
        peaks.append(np.abs(w).max(2))
        squares.append(np.square(w).sum((1, 2), FLOAT64))
        taps.append(np.full(w.shape[1], w.shape[2]))
    return np.concatenate(peaks, 1), np.sum(squares, 0), np.concatenate(taps)


def _relative(sizes: Array) -> Array:
    mean = sizes.mean(dtype=FLOAT64)
    return np.maximum(sizes / mean, _QUIETEST) if mean > 0 else np.ones(len(sizes))


def _quietest(
    statistics: Statistics, peaks: Array, squared_step: Callable[[Array], float], weight_steps: int, block: int = 0
) -> Array:
    """`squared_step` is that of the activations under some factors. `block` channels share a step, or else all do.

    The factors are powers of four sizes of each channel: the peak and the root mean square, of weights and activations.
    """
    (weight_peaks, weight_squares, taps), variances = _weight_sizes(statistics), statistics.variances
    sizes = weight_peaks.max(1), np.sqrt(weight_squares), peaks, np.sqrt(variances)
    logarithms = np.log([_relative(each) for each in sizes]) * np.array([[1], [1], [-1], [-1]])
    block = block or len(variances)
    starts = range(0, len(variances), block)

    def factors_at(powers: tuple[float, ...]) -> Array:
        return np.exp((np.array(powers)[:, None] * logarithms).sum(0)).astype(FLOAT32)

    @cache
    def noise(powers: tuple[float, ...]) -> float:
        factors = factors_at(powers)
        balanced = weight_peaks / factors[:, None]
        steps = np.array([balanced[start : start + block].max(0) for start in starts], FLOAT64) / weight_steps
        of_weights = (np.add.reduceat(variances * factors**2, starts) * (np.square(steps) * taps).sum(1)).sum()
        return of_weights + squared_step(factors) * (weight_squares / factors**2).sum()

    best: tuple[float, ...] = (0.25, 0.25, 0.25, 0.25)
    for stride, at in product(_STRIDES, range(len(best))):
        nearby = (max(best[at] + change, 0) for change in (0, -stride, stride))
        best = min(((*best[:at], power, *best[at + 1 :]) for power in nearby), key=noise)
    return factors_at(best)


def _deviations(statistics: Statistics) -> Array:
    return np.maximum(statistics.highest - statistics.means, statistics.means - statistics.lowest)


def factors_for_rows(statistics: Statistics) -> Array:
    """Where each row, less the channels' means, gets a range of its own."""
    centred = statistics.sample - statistics.means

    def squared_step(factors: Array) -> float:
        return np.square(np.ptp(centred * factors, axis=1) / 255).mean()

    return _quietest(statistics, _deviations(statistics), squared_step, 127)


def static_range(statistics: Statistics, factors: Array) -> tuple[float, float]:
    """It holds 0, as a convolution's pads must be exact."""
    return min(float((statistics.lowest * factors).min()), 0), max(float((statistics.highest * factors).max()), 0)


def _squared_static_step(statistics: Statistics, factors: Array) -> float:
    lowest, highest = static_range(statistics, factors)
    return ((highest - lowest) / 255) ** 2 * float((statistics.sample != 0).mean())  # Zeros stay exact.


def factors_for_static(statistics: Statistics) -> Array:
    """Where one range serves all rows."""
    peaks = np.maximum(statistics.highest, -statistics.lowest)
    return _quietest(statistics, peaks, partial(_squared_static_step, statistics), 127)


def factors_for_blocks(statistics: Statistics, block: int) -> Array:
    """Where only the weights are rounded."""
    return _quietest(statistics, _deviations(statistics), lambda factors: 0, 1, block)
