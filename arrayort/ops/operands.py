"""What many definitions do with their inputs: take shapes for a check, align a vector, and check positions."""

from collections.abc import Sequence
from typing import Any, Protocol

from arrayort.array.dtypes import FLOAT32
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks import Shape
from arrayort.ops.checks.indices import check_position


class Shaped(Protocol):
    @property
    def shape(self) -> Shape: ...


def shape_of(x: Shaped | None) -> Shape | None:
    """None for an omitted input."""
    return None if x is None else x.shape


def shapes(*inputs: Shaped | None) -> list[Any]:
    """`shape_of` each, typed to be spread over a check's parameters."""
    return list(map(shape_of, inputs))


def along(values: Array, axis: int, rank: int) -> Array:
    """A vector laid along one axis, to broadcast over the others."""
    return values.reshape(values.size, *(1,) * (rank - axis - 1))


@overridable
def looked_up(xp: ArrayModule, values: Sequence[float], codes: Array) -> Array:
    """The float32 values of codes of a few bits. `values` has an entry for every code."""
    return xp.asarray(values, FLOAT32)[codes]


def check_positions(name: str, positions: Array, count: int) -> None:
    """For indices that never count from the end: all lie in [0, count). On a device this synchronises."""
    if positions.size:
        check_position(name, int(positions.min()), count)
        check_position(name, int(positions.max()), count)
