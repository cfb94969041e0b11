"""Factories for the elementwise operators that are one array function or one Python operator."""

from collections.abc import Callable
from functools import partial

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.registry import Kind, op
from arrayort.ops.traits import Trait

elementwise = partial(op, kind=Kind.ELEMENTWISE)


def define_unary(op_type: str, member: str, *, since: int, traits: Trait = Trait.NONE) -> None:
    """`member` names a function of the array module."""

    @elementwise(op_type, since=since, traits=traits)
    def unary(xp: ArrayModule, x: Array) -> Array:
        return getattr(xp, member)(x)


def define_binary(op_type: str, function: Callable[[Array, Array], Array], *, since: int) -> None:
    @elementwise(op_type, since=since)
    def binary(xp: ArrayModule, a: Array, b: Array) -> Array:
        return function(a, b)
