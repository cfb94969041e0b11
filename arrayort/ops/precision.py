"""Computing in a wider type than the operands have, so that narrow floats are rounded once."""

from collections.abc import Callable
from functools import wraps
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
