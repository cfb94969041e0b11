"""Formulas that add nodes to a graph as they are evaluated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import Graph, Node, Value

# The versions of the operators that formulas name, whatever the model's own.
_OPSET = 21


@dataclass(frozen=True)
class Term:
    writer: Writer
    value: Value

    def apply(self, op_type: str, *others: Operand, **attributes: Any) -> Term:
        """The operator on this term and `others`. A number takes this term's dtype, and a list is of int64."""
        inputs = [self.value, *[self._operand(other).value for other in others]]
        return self.writer.add(op_type, inputs, attributes)[0]

    def like(self, number: float) -> Term:
        return self.writer.constant(np.array(number, self.value.dtype))

    def _operand(self, other: Operand) -> Term:
        if isinstance(other, Term):
            return other
        return self.writer.constant(np.array(other, INT64)) if isinstance(other, list) else self.like(other)

    @property
    def shape(self) -> Term:
        return self.apply("Shape")

    def filled(self, number: float) -> Term:
        return self.like(number).apply("Expand", self.shape)

    def reshape(self, shape: Operand) -> Term:
        return self.apply("Reshape", shape, allowzero=1)

    def where(self, if_true: Term, if_false: Operand = 0) -> Term:
        return self.apply("Where", if_true, if_true._operand(if_false))

    def __neg__(self) -> Term:
        return self.apply("Neg")

    def __add__(self, other: Operand) -> Term:
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> Term:
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Term:
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> Term:
        return self.apply("Div", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self

    def __gt__(self, other: Operand) -> Term:
        return self.apply("Greater", other)

    def __lt__(self, other: Operand) -> Term:
        return self.apply("Less", other)


Operand: TypeAlias = Term | float | list[int]


class Writer:
    """Adds typed nodes that stand for `origin`."""

    def __init__(self, graph: Graph, origin: Node) -> None:
        self._graph, self._origin, self._numbers = graph, origin, count()

    def _name(self, kind: str) -> str:
        return f"{self._origin.name}/{kind}_{next(self._numbers)}"

    def constant(self, array: Array) -> Term:
        return Term(self, Value.of(self._name("constant"), array))

    def add(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        outputs: int | list[Value] = 1,
        opset: int = _OPSET,
        domain: str = "",
    ) -> list[Term]:
        """`outputs` is how many new values it gives, or those that it is to produce."""
        name = self._name(op_type)
        values = [Value(f"{name}:{index}") for index in range(outputs)] if isinstance(outputs, int) else outputs
        node = Node(name, op_type, [*inputs], values, attributes, opset, domain, self._origin.origins)
        infer_node(self._graph.add(node))
        return [Term(self, value) for value in values]
