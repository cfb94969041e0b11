"""When two runtimes count as giving the same result."""

import numpy as np

from bench.models import Feeds, Model
from bench.runtimes import open_session

FLOAT_TOLERANCE = 1e-3
_LEAST_EQUAL_CHOICES = 0.98


def difference(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest, as a share of the expected peak. Infinite if the shapes differ."""
    if actual.shape != expected.shape:
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def choices_agree(actual: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    """For the outputs that are labels or positions. Rounding may decide a few near ties either way."""
    pairs = [(ours, theirs) for ours, theirs in zip(actual, expected, strict=True) if theirs.dtype.kind == "i"]
    return all(ours.shape == theirs.shape and np.mean(ours == theirs) >= _LEAST_EQUAL_CHOICES for ours, theirs in pairs)


def tolerance(model: Model, feeds: Feeds, expected: np.ndarray) -> float:
    """A quantised model may differ by its quantisation noise: how far the peer's result is from the float model's."""
    if model.unquantized is None:
        return FLOAT_TOLERANCE
    return difference(expected, open_session("onnxruntime", model.unquantized()).run(None, feeds)[0])
