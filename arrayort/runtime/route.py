"""The native calls that a steady run makes, in a row, with a check in the place of each If."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.compiled import CompiledKernel


class NoRoute(Exception):
    """The plan has a step that needs the usual way."""


class Strayed(Exception):
    """An If has chosen its other branch. Nothing that the run has done so far has any effect."""


class Route:
    """Values are numbered: first the feeds, and then each call's results."""

    def __init__(self, feeds: Sequence[Array]) -> None:
        self.calls: list[tuple[Callable[[Sequence[Array]], list[Array]], list[int]]] = []
        self.samples = list(feeds)  # Of each value's form.

    def add_call(self, kernel: CompiledKernel, inputs: list[int]) -> range:
        """Gives the numbers of its results."""
        if (direct := kernel.direct([self.samples[number] for number in inputs])) is None:
            raise NoRoute
        self.calls.append((direct.call, inputs))
        self.samples += map(np.empty, direct.shapes, direct.dtypes)
        return range(len(self.samples) - len(direct.shapes), len(self.samples))

    def add_check(self, condition: int, expected: bool) -> None:
        self.calls.append((partial(_check, expected), [condition]))

    def follow(self, values: list[Array]) -> list[Array]:
        """From the feeds to all values."""
        for call, inputs in self.calls:
            values += call([*map(values.__getitem__, inputs)])
        return values


def _check(expected: bool, inputs: Sequence[Array]) -> list[Array]:
    if inputs[0].size != 1 or inputs[0].item() != expected:
        raise Strayed
    return []
