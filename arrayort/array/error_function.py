"""erf, which NumPy lacks: a short Taylor series about the nearest point of a table."""

import math
from functools import cache

import numpy as np

from arrayort.array.protocol import Array

_POINTS_PER_UNIT = 64
_SATURATED = 6  # From here on, erf rounds to 1 even in float64.
_CHUNK = 1 << 14  # Elements whose temporaries stay in cache.


@cache
def _series(terms: int) -> Array:
    """Row n has the n-th coefficient at each point."""
    points = np.arange(_SATURATED * _POINTS_PER_UNIT + 1) / _POINTS_PER_UNIT
    rows = [np.array([math.erf(point) for point in points]), 2 / math.sqrt(math.pi) * np.exp(-points * points)]
    for n in range(terms - 2):  # From erf'' = -2 x erf'.
        rows.append(-2 * (points * (n + 1) * rows[n + 1] + n * rows[n]) / ((n + 1) * (n + 2)))
    return np.array(rows)


def erf(x: Array) -> Array:
    """In float64 for integers. It is within two units in the last place."""
    result = np.empty(x.shape, x.dtype if x.dtype.kind == "f" else np.float64)
    series, flat, out = _series(9 if result.itemsize == 8 else 5), np.ravel(x), result.reshape(-1)
    for start in range(0, x.size, _CHUNK):
        part = flat[start : start + _CHUNK].astype(np.float64)
        size = np.minimum(np.abs(part), _SATURATED)
        nearest = np.rint(np.fmin(size, _SATURATED) * _POINTS_PER_UNIT)  # A NaN stays only in the step.
        step, at = size - nearest / _POINTS_PER_UNIT, nearest.astype(np.intp)
        total = series[-1].take(at)
        for coefficients in series[-2::-1]:
            total *= step
            total += coefficients.take(at)
        out[start : start + _CHUNK] = np.copysign(total, part)
    return result
