"""When a case's outputs count as ONNX Runtime's."""

from math import inf
from typing import Any

import numpy as np

from bench.agreement import FLOAT_TOLERANCE, difference
from bench.operators.case import Case

_HALF_TOLERANCE = 2 * float(np.finfo(np.float16).eps)  # One unit in float16's last place is about FLOAT_TOLERANCE.


def compare(case: Case, actual: Any, expected: Any) -> tuple[float, bool]:
    """The largest difference, as a share of the expected peak, and whether all were within tolerance.

    The values are tensors, or lists or dicts of values. Dtypes and shapes must be equal.
    """
    if isinstance(expected, dict):
        if not isinstance(actual, dict) or actual.keys() != expected.keys():
            return inf, False
        return compare(case, np.array([actual[key] for key in expected]), np.array(list(expected.values())))
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return inf, False
        parts = [compare(case, *pair) for pair in zip(actual, expected, strict=True)]
        return max((error for error, _ in parts), default=0), all(agrees for _, agrees in parts)
    if not isinstance(actual, np.ndarray) or (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return inf, False
    if case.is_random or np.array_equal(actual, expected):
        return 0, True
    if expected.dtype.kind not in "fiu":
        return inf, False
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    error = difference(ours, theirs)
    if expected.dtype.kind == "f":
        return error, error <= (_HALF_TOLERANCE if expected.dtype == np.float16 else FLOAT_TOLERANCE)
    return error, case.is_rounded and bool(np.abs(ours - theirs).max() <= 1)
