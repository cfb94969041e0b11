"""Arithmetic notation for derivative rules: `gradient * x + 1` stands for the `Emit`s of a Mul and an Add.

Each `Emit` joins the graph at once, because a rule needs the inferred dtype of one step to write the next.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array
from arrayort.graph.emitting import Emit, emitted_nodes, standard
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import Graph, Node, Value


@dataclass(frozen=True)
class Quantity:
    """A value of the graph, with operators that add nodes."""

    writer: Writer
    value: Value

    def apply(self, op_type: str, *others: Operand, **attributes: Any) -> Quantity:
        """The operator on this value and `others`. A number takes this value's dtype, and a list is of int64."""
        inputs = [self._operand(other).value for other in others]
        return self.writer.add(standard(op_type, self.value, *inputs, **attributes))[0]

    def like(self, number: float) -> Quantity:
        return self.writer.constant(np.array(number, self.value.dtype))

    def _operand(self, other: Operand) -> Quantity:
        if isinstance(other, Quantity):
            return other
        return self.writer.constant(np.array(other, INT64)) if isinstance(other, list) else self.like(other)

    @property
    def shape(self) -> Quantity:
        return self.apply("Shape")

    def filled(self, number: float) -> Quantity:
        return self.like(number).apply("Expand", self.shape)

    def reshape(self, shape: Operand) -> Quantity:
        return self.apply("Reshape", shape, allowzero=1)

    def where(self, if_true: Quantity, if_false: Operand = 0) -> Quantity:
        return self.apply("Where", if_true, if_true._operand(if_false))

    def __neg__(self) -> Quantity:
        return self.apply("Neg")

    def __add__(self, other: Operand) -> Quantity:
        return self.apply("Add", other)

    def __sub__(self, other: Operand) -> Quantity:
        return self.apply("Sub", other)

    def __rsub__(self, other: float) -> Quantity:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Quantity:
        return self.apply("Mul", other)

    def __truediv__(self, other: Operand) -> Quantity:
        return self.apply("Div", other)

    def __rtruediv__(self, other: float) -> Quantity:
        return self.like(other) / self

    def __gt__(self, other: Operand) -> Quantity:
        return self.apply("Greater", other)

    def __lt__(self, other: Operand) -> Quantity:
        return self.apply("Less", other)


Operand: TypeAlias = Quantity | float | list[int]


class Writer:
    """Adds nodes to a graph on behalf of the Gradient node `origin`, and infers their types."""

    def __init__(self, graph: Graph, origin: Node) -> None:
        self._graph, self._origin, self._numbers = graph, origin, count()

    def _name(self, kind: str) -> str:
        return f"{self._origin.name}/{kind}_{next(self._numbers)}"

    def constant(self, array: Array) -> Quantity:
        return Quantity(self, Value.of(self._name("constant"), array))

    def add(self, emit: Emit, *, outputs: int = 1, into: Value | None = None) -> list[Quantity]:
        """The outputs of `emit`. If `into` is given, that existing value becomes the first output."""
        name, emit.output_count = self._name(emit.op_type), outputs
        nodes = emitted_nodes({emit: into or Value(f"{name}:0")}, name, self._origin.origins)
        for node in nodes:
            infer_node(self._graph.add(node))
        return [Quantity(self, value) for value in nodes[-1].outputs]
