"""Keeping rounding errors small: by computing in a wider type than the operands have, and by adding in pairs."""

from collections.abc import Callable, Iterable
from functools import reduce, wraps
from typing import Any, TypeVar, cast

from arrayort.array.dtypes import accumulator
from arrayort.array.protocol import Array, ArrayModule

F = TypeVar("F", bound=Callable[..., Array])


def widen(x: Array) -> Array:
    return x.astype(accumulator(x.dtype), copy=False)


def in_accumulator(definition: F) -> F:
    """Give `definition` its first input in that input's accumulator, and round the result back."""

    @wraps(definition)
    def widened(xp: ArrayModule, x: Array, *inputs: Any, **attributes: Any) -> Array:
        return definition(xp, widen(x), *inputs, **attributes).astype(x.dtype, copy=False)

    return cast(F, widened)


def combined_in_pairs(combine: Callable[[Array, Array], Array], terms: Iterable[Array]) -> Array:
    """As `functools.reduce`, but in a balanced tree, so that a total never dwarfs what is added to it."""
    totals: list[Array] = []  # One for each bit that is set in the count of the terms so far.
    for count, term in enumerate(terms, 1):
        totals.append(term)
        for _ in range((count & -count).bit_length() - 1):
            totals[-2:] = [combine(*totals[-2:])]
    return reduce(combine, totals)
