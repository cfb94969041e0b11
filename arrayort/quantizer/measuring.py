"""How far outputs are from the float model's, over many feeds."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf, isfinite, isnan, sqrt
from statistics import stdev
from typing import Any, TypeAlias

import numpy as np

from arrayort.array.dtypes import FLOAT64, FLOAT_TYPES
from arrayort.array.protocol import Array
from arrayort.samples import UsageError

Metric: TypeAlias = Callable[[list[Any], list[Any]], float]


def _flat(output: Any) -> Array:
    """The numbers or labels in a tensor, a sequence, a map or an empty optional."""
    if isinstance(output, list):
        return np.concatenate([_flat(each) for each in output]) if output else np.empty(0, FLOAT64)
    return np.ravel([] if output is None else list(output.values()) if isinstance(output, dict) else output)


def _squares(reference: Array, other: Array) -> tuple[float, float]:
    """The sums for the difference and for the reference. Equal infinities, and NaN in both, count in neither."""
    if reference.shape != other.shape:
        return inf, 0
    if reference.dtype not in FLOAT_TYPES:
        return float((reference != other).sum()), reference.size
    reference, other = reference.astype(FLOAT64), other.astype(FLOAT64)
    if not (finite := np.isfinite(reference)).all():
        if not np.array_equal(reference[~finite], other[~finite], equal_nan=True):
            return inf, 0
        reference, other = reference[finite], other[finite]
    other -= reference
    difference = float(np.einsum("i,i", other, other))  # Not by BLAS, whose threads would spin into the next run.
    return inf if isnan(difference) else difference, float(np.einsum("i,i", reference, reference))


def _relative(sums: Mapping[int, Array], floats: Collection[int]) -> float:
    counted = [sums[position] for position in floats or sums]
    ratio = max(float(difference / size) if size else inf if difference else 0.0 for difference, size in counted)
    return sqrt(ratio) if floats else ratio


class Error:
    def __init__(self, metric: Metric | None) -> None:
        self._metric = metric
        self._sums: defaultdict[int, Array] = defaultdict(lambda: np.zeros(2))  # By the output's position.
        self._floats: set[int] = set()
        self._by_feed: list[float] = []

    def add(self, references: Sequence[Any], outputs: Sequence[Any]) -> None:
        sums = {}
        for position, (reference, output) in enumerate(zip(map(_flat, references), map(_flat, outputs), strict=True)):
            sums[position] = np.array(_squares(reference, output))
            self._sums[position] += sums[position]
            if reference.dtype in FLOAT_TYPES and reference.size:
                self._floats.add(position)
        if self._metric is None:
            self._by_feed.append(_relative(sums, self._floats))
            return
        value = self._metric(list(references), list(outputs))
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "biuf":
            raise UsageError(f"the metric must give one number, not {value!r}")
        number = float(np.asarray(value).item())
        self._by_feed.append(inf if isnan(number) else number)

    @property
    def relative(self) -> float:
        """The relative root mean square of the worst float output. Without any, the worst share of changed labels."""
        return _relative(self._sums, self._floats)

    @property
    def value(self) -> float:
        """What the budget limits."""
        return self.relative if self._metric is None else sum(self._by_feed) / len(self._by_feed)

    @property
    def uncertainty(self) -> float:
        """The standard error of `value`: by about so much it would differ on as many other feeds."""
        finite = list(filter(isfinite, self._by_feed))
        return stdev(finite) / sqrt(len(finite)) if len(finite) > 1 else 0.0
