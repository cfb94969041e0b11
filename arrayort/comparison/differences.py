"""How far a value is from the expected one, and how far it may be."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import ml_dtypes
import numpy as np

from arrayort.array.protocol import Array, DType
from arrayort.samples import UsageError

_RELATIVE = {"float64": 1e-9, "complex128": 1e-9, "float32": 1e-4, "complex64": 1e-4, "float16": 1e-2, "bfloat16": 5e-2}
_CHUNK_SIZE = 1 << 16
MASKED = -9000  # Attention adds -10000 or less to hide a score. Such values say nothing of a tensor's scale.


@dataclass(frozen=True)
class Difference:
    """Of one value. For a sequence or a map, the figures other than the counts are those of its worst element."""

    name: str
    size: int
    mismatched: int = 0
    max_error: float = 0.0
    tolerance_used: float = 0.0  # The largest ratio of an error to what is allowed there.
    rtol: float = 0.0
    atol: float = 0.0
    detail: str = ""  # The worst element, or how the shapes or types differ.

    @property
    def agrees(self) -> bool:
        return not self.mismatched


@dataclass(frozen=True)
class Tolerance:
    """A float may be off by `atol + rtol * abs(expected)`, and a whole number by `atol`."""

    rtol: float | None = None  # By default the dtype's.
    atol: float | None = None  # By default `rtol` of the mean magnitude, as sums round at the scale of their terms.
    spares_rounding: bool = False  # Never so tight that one correct node would miss it.

    def __post_init__(self) -> None:
        for name, bound in (("rtol", self.rtol), ("atol", self.atol)):
            if bound is not None and not 0 <= bound < inf:
                raise UsageError(f"{name} must be a finite number that is not negative, not {bound}")

    def difference(self, name: str, actual: Any, expected: Any, slack: float = 0.0) -> Difference:
        """`slack` is added to `atol`."""
        if type(expected) is np.ndarray and isinstance(actual, np.ndarray):
            if (actual.dtype, actual.shape) == (expected.dtype, expected.shape):
                return self._of_arrays(name, actual, expected, slack)
        elif isinstance(expected, dict) and isinstance(actual, dict):
            if actual.keys() == expected.keys():
                return self.difference(name, _map_values(actual, expected), _map_values(expected, expected), slack)
            return _unlike(name, f"the keys {sorted(actual.keys() ^ expected.keys())[:5]} are on one side only")
        elif isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
            return _of_sequence(name, [self.difference(name, *p, slack) for p in zip(actual, expected, strict=True)])
        elif expected is None and actual is None:
            return Difference(name, 0)
        return _unlike(name, f"it is {_kind(actual)}, not {_kind(expected)}")

    def _bounds(self, expected: Array) -> tuple[float, float]:
        if not is_inexact(expected.dtype):
            return 0.0, self.atol or 0.0
        step = float(ml_dtypes.finfo(expected.dtype).eps)  # type: ignore[no-untyped-call]
        usual = _RELATIVE.get(expected.dtype.name, step)
        least = min(usual, max(usual / 10, 2 * step)) if self.spares_rounding else 0
        rtol, scale = usual if self.rtol is None else max(self.rtol, least), magnitude(expected)
        return rtol, rtol * scale if self.atol is None else max(self.atol, least * scale)

    def _of_arrays(self, name: str, actual: Array, expected: Array, slack: float) -> Difference:
        rtol, atol = self._bounds(expected)
        mismatched, max_error, candidates = 0, 0.0, []
        for (start, a), (_, e) in zip(chunks(actual), chunks(expected), strict=True):
            with np.errstate(all="ignore"):
                unequal = np.flatnonzero((a != e) & ((a == a) | (e == e)))  # NaN equals NaN.
                if not unequal.size:
                    continue
                errors, sizes = _errors(a[unequal], e[unequal])
                used = np.where(np.isfinite(errors), errors / (atol + slack + rtol * sizes), inf)
            mismatched, max_error = mismatched + int((used > 1).sum()), max(max_error, float(errors.max()))
            at = np.lexsort((errors, used))[-1] if used.max() == inf else used.argmax()
            candidates.append((float(used[at]), float(errors[at]), start + int(unequal[at])))
        if not candidates:
            return Difference(name, expected.size, rtol=rtol, atol=atol)
        most_used, _, worst = max(candidates)
        where = [int(index) for index in np.unravel_index(worst, expected.shape)]
        detail = f"at {where} it is {_shown(actual[*where])}, not {_shown(expected[*where])}"
        return Difference(name, expected.size, mismatched, max_error, most_used, rtol, atol, detail)


def is_inexact(dtype: DType) -> bool:
    return "float" in dtype.name or dtype.kind == "c"


def magnitude(array: Array) -> float:
    """The mean, divided before it is summed so that it cannot overflow."""
    total, count = 0.0, 0
    for _, chunk in chunks(array):
        wide = _wide(chunk)
        sizes = np.abs(wide[np.isfinite(wide) & (wide.real > MASKED)])
        total, count = total + float((sizes / array.size).sum()), count + sizes.size
    return total * (array.size / max(count, 1))


def chunks(array: Array) -> Iterator[tuple[int, Array]]:
    """With their positions in the flattened array. Comparing takes over ten times the memory of what is compared."""
    flat = array.ravel()
    return ((start, flat[start : start + _CHUNK_SIZE]) for start in range(0, flat.size, _CHUNK_SIZE))


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _errors(actual: Array, expected: Array) -> tuple[Array, Array | int]:
    """Of elements that are known to be unequal, with the expected ones' sizes."""
    if expected.dtype.kind in "bOU":
        return np.full(expected.shape, inf), 0
    errors = np.abs(_wide(actual) - _wide(expected))
    if not is_inexact(expected.dtype):
        return np.maximum(errors, 1), 0  # Large integers may be equal as floats.
    return np.where(np.isnan(errors), inf, errors), np.abs(_wide(expected))


def _of_sequence(name: str, elements: list[Difference]) -> Difference:
    if not elements:
        return Difference(name, 0)
    at, worst = max(enumerate(elements), key=lambda entry: entry[1].tolerance_used)
    size, mismatched = sum(each.size for each in elements), sum(each.mismatched for each in elements)
    return replace(worst, size=size, mismatched=mismatched, detail=worst.detail and f"in element {at}, {worst.detail}")


def _map_values(entries: dict[Any, Any], order: dict[Any, Any]) -> Array:
    """Python's floats stand for float32 here, as in ZipMap's results."""
    values = np.array([entries[key] for key in order])
    return values.astype({"f": np.float32, "U": object}.get(values.dtype.kind, values.dtype))


def _unlike(name: str, detail: str) -> Difference:
    return Difference(name, 1, 1, inf, inf, detail=detail)


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {list(value.shape)}"
    return "empty" if value is None else f"a {type(value).__name__} of {len(value)}"


def _shown(element: Any) -> str:
    return repr(element[:40]) if isinstance(element, str) else str(element)
