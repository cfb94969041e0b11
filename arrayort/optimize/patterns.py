"""Patterns over values. Matching backtracks: a pattern yields every way in which it fits."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Protocol

from arrayort.graph.ir import Node, Value
from arrayort.ops.registry import MODERN_OPSET

_COMMUTATIVE = frozenset({"Add", "And", "Mul", "Or"})


class Match(NamedTuple):
    bindings: Mapping[str, Value | Node | float]
    nodes: tuple[Node, ...]  # Producers first. A node that the pattern reaches twice is listed twice.

    def bind(self, name: str | None, item: Value | Node | float) -> Iterator[Match]:
        """A name that appears twice in a pattern stands for one thing."""
        if name is None or self.bindings.get(name) == item:
            yield self
        elif name not in self.bindings:
            yield Match({**self.bindings, name: item}, self.nodes)


class Pattern(Protocol):
    def matches(self, value: Value, so_far: Match) -> Iterator[Match]: ...


@dataclass(frozen=True)
class Var:
    """Any value."""

    name: str

    def matches(self, value: Value, so_far: Match) -> Iterator[Match]:
        return so_far.bind(self.name, value)


@dataclass(frozen=True)
class Again:
    """The result of a node that an earlier `Op` has bound. Repeating that `Op` instead could match a different way."""

    name: str

    def matches(self, value: Value, so_far: Match) -> Iterator[Match]:
        if value.producer is so_far.bindings[self.name] and value is value.producer.outputs[0]:
            yield so_far


@dataclass(frozen=True)
class Constant:
    """A constant value."""

    name: str

    def matches(self, value: Value, so_far: Match) -> Iterator[Match]:
        if value.constant is not None:
            yield from so_far.bind(self.name, value)


@dataclass(frozen=True)
class Scalar:
    """Matches a one-element constant, and binds it as a float. The constant must not raise the result's rank."""

    name: str | None = None
    equals: float | None = None
    tolerance: float = 0.0  # Relative.

    def matches(self, value: Value, so_far: Match) -> Iterator[Match]:
        if value.constant is not None and value.constant.size == 1 and value.constant.dtype.kind not in "cO":
            number = float(value.constant.item())
            if self.equals is None or math.isclose(number, self.equals, rel_tol=self.tolerance):
                yield from so_far.bind(self.name, number)


def exactly(number: float) -> Scalar:
    return Scalar(equals=number)


def about(number: float) -> Scalar:
    """For an irrational number, which authors type to six or more digits."""
    return Scalar(equals=number, tolerance=5e-6)


class Op:
    """Matches the first output of an operator. Any further inputs, and all attributes, are left to the rule."""

    def __init__(
        self, op_types: str | Sequence[str], *inputs: Pattern, name: str | None = None, domain: str = ""
    ) -> None:
        self.op_types = frozenset([op_types] if isinstance(op_types, str) else op_types)
        self.inputs, self.domain = inputs, domain
        self.name = name  # Binds the node.

    def matches(self, value: Value, so_far: Match) -> Iterator[Match]:
        node = value.producer
        if (
            node is None
            or node.op_type not in self.op_types
            or node.domain != self.domain
            or value is not node.outputs[0]
        ):
            return
        if not node.domain and node.opset < MODERN_OPSET:
            return
        for named in so_far.bind(self.name, node):
            for operands in (node.inputs, node.inputs[::-1]) if node.op_type in _COMMUTATIVE else (node.inputs,):
                for match in self._operand_matches(operands, 0, named):
                    yield Match(match.bindings, (*match.nodes, node))

    def _operand_matches(self, operands: Sequence[Value | None], position: int, so_far: Match) -> Iterator[Match]:
        if position == len(self.inputs):
            yield so_far
            return
        pattern, operand = self.inputs[position], operands[position] if position < len(operands) else None
        if operand is None or (isinstance(pattern, Scalar) and may_add_axes(operand, operands)):
            return
        for match in pattern.matches(operand, so_far):
            yield from self._operand_matches(operands, position + 1, match)


def may_add_axes(operand: Value, operands: Sequence[Value | None]) -> bool:
    """Whether broadcasting might give a higher rank with `operand` than with the other operands alone."""
    others = [other.rank or 0 for other in operands if other is not None and other is not operand]
    return operand.rank is None or operand.rank > max(others, default=0)


class OneOf:
    """Alternatives, tried in order."""

    def __init__(self, *alternatives: Pattern) -> None:
        self.alternatives = alternatives

    def matches(self, value: Value, so_far: Match) -> Iterator[Match]:
        for alternative in self.alternatives:
            yield from alternative.matches(value, so_far)


def product(*factors: Pattern) -> Pattern:
    """The factors multiplied in any order and with any brackets."""
    first, *rest = factors
    if not rest:
        return first
    splits = {
        ((first, *(rest[i] for i in chosen)), tuple(factor for i, factor in enumerate(rest) if i not in chosen)): None
        for count in range(len(rest))
        for chosen in combinations(range(len(rest)), count)
    }
    return OneOf(*(Op("Mul", product(*left), product(*right)) for left, right in splits))


def root_op_types(pattern: Pattern) -> frozenset[str]:
    if isinstance(pattern, OneOf):
        return frozenset().union(*map(root_op_types, pattern.alternatives))
    if isinstance(pattern, Op):
        return pattern.op_types
    raise TypeError(f"a rule's pattern must end in an operator, not in {pattern}")
