"""The ways to fold values into a state: a total, an extreme, or an extreme with its position."""

import math
from typing import NamedTuple

from arrayort.array.dtypes import INT32, INT64, is_integer, limits
from arrayort.array.protocol import DType
from arrayort.compiler.recorder import Fold
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.functions import ELEMENTS, apply, cast
from arrayort.eps.cpu.staging.math import across, isnan
from arrayort.eps.cpu.staging.values import Staged

_NO_POSITION = 2**31 - 1


class Folding(NamedTuple):
    """One way to fold. Its state is a list of vectors: the value so far and, for argmax or argmin, its position."""

    fold: Fold
    dtype: DType

    @property
    def is_search(self) -> bool:
        return self.fold.startswith("arg")

    @property
    def function(self) -> str:
        return {"argmax": "maximum", "argmin": "minimum"}.get(self.fold, self.fold)

    @property
    def neutral(self) -> float:
        lowest, highest = limits(self.dtype) if is_integer(self.dtype) else (-math.inf, math.inf)
        if self.function == "add":
            return 0
        return {"multiply": 1, "maximum": lowest, "minimum": -1 if self.dtype.kind == "u" else highest}[self.function]

    def initial(self, k: Builder, lanes: int) -> list[Staged]:
        with k.wide(lanes):
            return [k.vector(self.neutral, ELEMENTS[self.dtype]), *[k.vector(0, "i32")] * self.is_search]

    def step(self, state: list[Staged], value: Staged, position: Staged) -> list[Staged]:
        """Folds `value` into the state.

        `position` is a 32-bit scalar or vector, later than any position in the state.
        """
        if not self.is_search:
            return [apply(self.function, self.dtype, state[0], value)]
        best, found = state
        is_better = apply("less", self.dtype, *((best, value) if self.fold == "argmax" else (value, best)))
        if not is_integer(self.dtype):
            is_better |= isnan(value) & ~isnan(best)
        return [is_better.select(value, best), is_better.select(found.like(position), found)]

    def of_lanes(self, state: list[Staged]) -> list[Staged]:
        """Combines the states of all lanes into a state of one lane."""
        total = across(state[0], lambda a, b: apply(self.function, self.dtype, a, b))
        if not self.is_search:
            return [total.shuffle([0])]
        has_it = state[0] == total if is_integer(self.dtype) else (state[0] == total) | isnan(state[0])
        return [total.shuffle([0]), across(has_it.select(state[1], _NO_POSITION), Staged.at_most).shuffle([0])]

    def result(self, state: list[Staged], dtype: DType) -> Staged:
        """The position for argmax or argmin, and otherwise the value, as `dtype`."""
        return cast(state[1], INT32, INT64) if self.is_search else cast(state[0], self.dtype, dtype)
