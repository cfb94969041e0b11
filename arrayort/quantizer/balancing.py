"""Moves the outliers of activations into the weights: a channel is multiplied by a factor, and its weights divided.

How far to go differs from layer to layer, so each function tries a few strengths on a model of the rounding noise.
A rounding to steps of `s` adds noise whose variance is `s ** 2 / 12`.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from arrayort.array.dtypes import FLOAT32, FLOAT64
from arrayort.array.protocol import Array
from arrayort.quantizer.calibration import Statistics
from arrayort.quantizer.layers import Work

_SAMPLE_COLUMNS = 256
# Of the activations' size, and of the weights'.
_POWERS = ((0.25, 0), (0.25, 0.25), (0.5, 0), (0.5, 0.25), (0.5, 0.5), (0.75, 0.25))
# A channel that was quiet on the calibration inputs may not be so on others, so it counts as this share of the mean.
_QUIETEST = 0.25


def _sample_weights(statistics: Statistics) -> Array:
    """[channels, taps, some of the columns]."""
    parts = []
    for layer in statistics.layers:
        w = layer.weights
        w = w[:, None] if layer.work is Work.PRODUCT else np.moveaxis(w.reshape(*w.shape[:2], -1), 0, -1)
        part = w[..., :: -(-w.shape[-1] * len(statistics.layers) // _SAMPLE_COLUMNS)].astype(FLOAT64)
        # Filters of different sizes fit together as their root mean square over the taps.
        parts.append(part if len(statistics.layers) == 1 else np.sqrt(np.square(part).mean(1, keepdims=True)))
    return np.concatenate(parts, -1)


def _relative(sizes: Array) -> Array:
    mean = sizes.mean(dtype=FLOAT64)
    return np.maximum(sizes / mean, _QUIETEST) if mean > 0 else np.ones(len(sizes))


def _candidates(statistics: Statistics, peaks: Array, weights: Array) -> Iterator[Array]:
    yield np.ones(len(peaks))
    weight_sizes = _relative(np.sqrt(np.square(weights).mean((1, 2))))
    for sizes in (_relative(peaks), _relative(np.sqrt(statistics.variances))):
        for of_activations, of_weights in _POWERS:
            yield weight_sizes**of_weights / sizes**of_activations


def _quietest(
    statistics: Statistics, peaks: Array, squared_step: Callable[[Array], float], weight_steps: int, block: int = 0
) -> Array:
    """`squared_step` is that of the activations under some factors. `block` channels share a step, or else all do."""
    weights, variances = _sample_weights(statistics), statistics.variances
    weight_peaks, weight_squares = np.abs(weights).max(1), np.square(weights).sum((1, 2))
    starts = np.arange(0, len(weights), block or len(weights))

    def noise(factors: Array) -> float:
        steps = np.maximum.reduceat(weight_peaks / factors[:, None], starts) / weight_steps
        of_weights = np.add.reduceat(variances * factors**2, starts) @ np.square(steps).sum(1) * weights.shape[1]
        return of_weights + squared_step(factors) * (weight_squares / factors**2).sum()

    return min(_candidates(statistics, peaks, weights), key=noise).astype(FLOAT32)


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
