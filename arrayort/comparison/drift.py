"""How far one model's value is from another's, summed over many feeds in constant memory."""

from dataclasses import dataclass
from math import inf, isnan, sqrt
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.comparison.differences import MASKED, chunks, is_inexact


@dataclass(frozen=True)
class Drift:
    """Of one value, over all feeds. docs/compare.md describes the fields."""

    name: str
    error: float  # The relative root mean square. For whole numbers and strings, the share that differs.
    cosine: float | None
    top1: float | None
    worst_error: float  # Of any one feed.
    worst_feed: int
    agrees: bool
    detail: str = ""  # Why the two cannot be compared.
    node: str = ""  # For a layer, the reference's node that gives it.
    op_type: str = ""


class Tally:
    def __init__(self, name: str, *, is_layer: bool = False) -> None:
        self.name, self.detail, self._is_layer = name, "", is_layer
        self._squares = np.zeros(4)  # Sums of the squares of errors, expected values and actual ones, and of products.
        self._rows = self._agreeing_rows = self._feeds = 0
        self._worst = 0.0, 0
        self._has_floats = False
        self.has_values = False  # Beside NaN, infinity and masks.
        self.is_comparable = True  # Until two shapes differ.

    def add(self, actual: Any, expected: Any) -> None:
        """One feed's values."""
        squares = self._sums(actual, expected)
        self._squares += squares
        self._worst = max(self._worst, (_ratio(squares), self._feeds), key=lambda entry: entry[0])
        self._feeds += 1

    def drift(self, max_error: float, node: str = "", op_type: str = "") -> Drift:
        _, expected, actual, product = map(float, self._squares)
        error, worst = _ratio(self._squares), self._worst[0]
        cosine = None
        if self._has_floats:
            error, worst = sqrt(error), sqrt(worst)
            if error < inf:
                norms = sqrt(expected) * sqrt(actual)
                cosine = max(-1.0, min(product / norms, 1.0)) if norms else float(expected == actual)
        top1 = self._agreeing_rows / self._rows if self._rows else None
        return Drift(
            self.name, error, cosine, top1, worst, self._worst[1], error <= max_error, self.detail, node, op_type
        )

    def _sums(self, actual: Any, expected: Any) -> Array:
        if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
            return sum(map(self._sums, actual, expected), np.zeros(4))
        if isinstance(expected, dict) and isinstance(actual, dict):
            if actual.keys() != expected.keys():
                return self._unlike("the maps have different keys")
            return self._sums(*(np.array([side[key] for key in expected]) for side in (actual, expected)))
        if actual is None and expected is None:
            return np.zeros(4)
        if not (isinstance(actual, np.ndarray) and isinstance(expected, np.ndarray)):
            return self._unlike("the values are not of one kind and length")
        if actual.shape != expected.shape:
            self.is_comparable = False
            return self._unlike(f"the shape is {list(actual.shape)}, not {list(expected.shape)}")
        if is_inexact(actual.dtype) != is_inexact(expected.dtype):
            return self._unlike(f"the type is {actual.dtype}, not {expected.dtype}")
        if is_inexact(expected.dtype):
            return self._of_floats(actual, expected)
        self.has_values |= expected.size > 0
        equal = int(np.count_nonzero(actual == expected))
        self._rows, self._agreeing_rows = self._rows + expected.size, self._agreeing_rows + equal
        return np.array([expected.size - equal, expected.size, 0, 0], float)

    def _of_floats(self, actual: Array, expected: Array) -> Array:
        self._has_floats, sums = True, np.zeros(4)
        if not self._is_layer and expected.size and expected.ndim and expected.shape[-1] > 1:
            same = actual.argmax(-1) == expected.argmax(-1)
            self._rows, self._agreeing_rows = self._rows + same.size, self._agreeing_rows + int(same.sum())
        for (_, a), (_, e) in zip(chunks(actual), chunks(expected), strict=True):
            a, e = a.astype(np.float64), e.astype(np.float64)
            with np.errstate(all="ignore"):
                if not (e.min() > MASKED and np.isfinite(e.sum() + a.sum())):
                    # A mask would swamp the sums. Within a model, each float type has a lowest number of its own.
                    masks = (e <= MASKED) & (a <= MASKED if self._is_layer else a == e)
                    kept = ~(masks | (np.isnan(a) & np.isnan(e)) | (np.isinf(e) & (a == e)))
                    a, e = a[kept], e[kept]
                    if not (np.isfinite(a).all() and np.isfinite(e).all()):
                        return self._unlike("NaN or infinity is on one side only")
                self.has_values |= e.size > 0
                sums += [np.einsum("i,i", x, y) for x, y in ((a - e, a - e), (e, e), (a, a), (a, e))]
        return sums

    def _unlike(self, detail: str) -> Array:
        self.detail = self.detail or f"in feed {self._feeds}, {detail}"
        return np.array([inf, 0, 0, 0])


def _ratio(squares: Array) -> float:
    errors, expected = float(squares[0]), float(squares[1])
    ratio = 0.0 if not errors else errors / expected if expected else inf
    return inf if isnan(ratio) else ratio
