"""What the names in a NodeProto refer to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from onnx import AttributeProto, NodeProto, OperatorSetIdProto

from arrayort import errors
from arrayort.graph.ir import Graph, Value
from arrayort.graph.operators import IMPLICIT_OPSETS, NEWEST_OPSET
from arrayort.graph.provenance import Origin

FunctionKey: TypeAlias = tuple[str, str, str]  # Domain, name and overload.


class Attribute(NamedTuple):
    proto: AttributeProto
    scope: Scope  # Where the attribute is written. A graph that is passed to a function still reads the caller's names.


@dataclass
class Scope:
    """The main graph, a node's body, or a function for one call."""

    graph: Graph  # The graph that new nodes are added to.
    values: dict[str, Value | None]  # None for a function's omitted input.
    opsets: Mapping[str, int]
    outer: Scope | None = None  # The enclosing scope, whose names a body can read too.
    results: Mapping[str, Value] = field(default_factory=dict)  # The caller's values that a function must produce.
    arguments: Mapping[str, Attribute] = field(default_factory=dict)
    prefix: str = ""
    owner: Origin | None = None  # The node whose body or function this is.
    # The nodes come from a schema's function, not from the model, so they stand for `owner`.
    is_expansion: bool = False

    def declare(self, name: str, node_name: str) -> Value:
        if not name:
            return Value("")
        if name in self.values:
            raise errors.Fail(f"node '{node_name}' defines '{name}', which is already defined")
        value = self.values[name] = self.results.get(name) or Value(self.prefix + name)
        return value

    def look_up(self, name: str, reader: str) -> Value | None:
        if not name or name in self.values:
            return self.values.get(name)
        if self.outer is None:
            raise errors.InvalidArgument(
                f"{reader} reads '{name}', which is not an input, an initializer or another node's output"
            )
        return self.outer.look_up(name, reader)

    def attributes_of(self, proto: NodeProto) -> dict[str, Attribute]:
        """A reference to an attribute that the caller did not give leaves the attribute out."""
        resolved = {
            a.name: self.arguments.get(a.ref_attr_name) if a.ref_attr_name else Attribute(a, self)
            for a in proto.attribute
        }
        return {name: attribute for name, attribute in resolved.items() if attribute is not None}


def domain_name(name: str) -> str:
    return "" if name == "ai.onnx" else name


def imported_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_name(entry.domain): entry.version for entry in imports}
    for domain, newest in ({"": NEWEST_OPSET} | IMPLICIT_OPSETS).items():
        if opsets.get(domain, 0) > newest:
            raise errors.Fail(f"{domain} opset {opsets[domain]} is not supported; the newest is {newest}".lstrip())
    return opsets
