"""How new nodes are written: describe them as nested `Emit`s, and `emitted_nodes` builds them.

Rewrite rules, standard forms for plugins, derivatives and the unblocking of NCHWc nodes all build their nodes here.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array
from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Origin

_OPSET = 21


class Emit:
    """A new node, which stands for its first output. An array among its inputs becomes a constant."""

    output_count = 1

    def __init__(self, op_type: str, *inputs: Operand, opset: int, domain: str = "", **attributes: Any) -> None:
        self.op_type, self.inputs, self.opset, self.domain, self.attributes = op_type, inputs, opset, domain, attributes

    @staticmethod
    def like(node: Node, *inputs: Operand, **changes: Any) -> Emit:
        """`node` with other inputs and some attributes changed."""
        emit = Emit(node.op_type, *inputs, opset=node.opset, domain=node.domain)
        emit.attributes = node.attributes | changes  # Not as keywords: a custom operator's attribute may be "domain".
        return emit

    def results(self, count: int) -> list[Result]:
        """Gives the node `count` outputs, for other new nodes to read."""
        self.output_count = count
        return [Result(self, position) for position in range(count)]


class Result(NamedTuple):
    emit: Emit
    position: int


Operand: TypeAlias = Value | Emit | Result | Array | None


def emitted_nodes(results: Mapping[Emit, Value], root_name: str, origins: tuple[Origin, ...]) -> list[Node]:
    """Nodes that compute `results` into their values, producers first. An Emit that is read twice is built once."""
    built: dict[Emit, Node] = {}

    def value_of(operand: Operand, name: str, value_name: str) -> Value | None:
        if isinstance(operand, Result):
            return node_of(operand.emit, name, value_name).outputs[operand.position]
        if isinstance(operand, Emit):
            return node_of(operand, name, value_name).outputs[0]
        return operand if operand is None or isinstance(operand, Value) else Value.of(value_name, operand)

    def node_of(emit: Emit, name: str, value_name: str) -> Node:
        if emit not in built:
            inputs = [value_of(operand, f"{name}/{i}", f"{value_name}/{i}") for i, operand in enumerate(emit.inputs)]
            outputs = [results.get(emit) or Value(value_name)]
            outputs += [Value(f"{value_name}:{position}") for position in range(1, emit.output_count)]
            built[emit] = Node(name, emit.op_type, inputs, outputs, emit.attributes, emit.opset, emit.domain, origins)
        return built[emit]

    for emit, result in results.items():
        node_of(emit, root_name, result.name)
    return list(built.values())


# Shorthands.


def standard(op_type: str, *inputs: Operand, **attributes: object) -> Emit:
    """A node of the default domain, at an opset in which axes are inputs."""
    return Emit(op_type, *inputs, opset=_OPSET, domain="", **attributes)


def plus(x: Emit, addend: Operand) -> Emit:
    return x if addend is None else standard("Add", x, addend)


def int64s(*values: int) -> Array:
    return np.array(values, INT64)


def sizes_of(x: Operand, start: int, end: int) -> Emit:
    return standard("Shape", x, start=start, end=end)


def transposed(x: Operand, *axes: int) -> Emit:
    return standard("Transpose", x, perm=axes)


def reshaped(x: Operand, *parts: Operand) -> Emit:
    """Reshapes `x` to the concatenation of `parts`. A 0 among them means a size of 0, not a copied size."""
    return standard("Reshape", x, standard("Concat", *parts, axis=0), allowzero=1)
