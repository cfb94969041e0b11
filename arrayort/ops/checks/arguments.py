"""Attributes, and inputs that operators take as Python values."""

from collections.abc import Collection, Sequence
from math import isfinite
from typing import TypeVar

from arrayort.array.checks import check_divisor as check_divisor
from arrayort.array.checks import refusing_as as refusing_as
from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape

T = TypeVar("T")


def vector(name: str, values: Sequence[T]) -> Sequence[T]:
    """The values of a tensor of rank 1."""
    if not isinstance(values, list | tuple) or (values and isinstance(values[0], list)):
        raise Fail(f"{name} must have rank 1, but is {values}")
    return values


def scalar(name: str, value: T | list[T]) -> T:
    """The value of a tensor of one element. Exporters often give a vector where a scalar is asked for."""
    while isinstance(value, list):
        if len(value) != 1:
            raise InvalidArgument(f"{name} must be a single value, but has {len(value)}")
        value = value[0]
    return value


def whole(name: str, value: float) -> int:
    """A count or a position that may be given as a float, which is truncated."""
    if not isfinite(value):
        raise InvalidArgument(f"{name} must be finite, not {value}")
    return int(value)


def sizes(name: str, values: Sequence[int]) -> Shape:
    """A vector of sizes, none of them negative."""
    if min(vector(name, values), default=0) < 0:
        raise Fail(f"{name} {list(values)} has a negative value")
    return tuple(values)


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """An attribute is one of the values that its operator knows."""
    if value not in choices:
        raise Fail(f"{name} must be one of {', '.join(choices)}, not {value!r}")
