"""Measures a model as it would be with its functions inlined, without building it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, NodeProto

from arrayort import limits
from arrayort.errors import InvalidGraph
from arrayort.graph.scope import FunctionKey, domain_name


class _Extent(NamedTuple):
    nodes: int = 0
    bodies: int = 0  # The deepest nesting of bodies; `calls` is the deepest nesting of calls.
    calls: int = 0


def check_nesting(nodes: Iterable[NodeProto], functions: Mapping[FunctionKey, FunctionProto]) -> None:
    """Refuses recursion, and all that exceeds the limits on depth and on inlined nodes."""
    _Survey(functions).measure(nodes, {}, 0, ())


class _Survey:
    def __init__(self, functions: Mapping[FunctionKey, FunctionProto]) -> None:
        self._functions = functions
        self._measured: dict[tuple[FunctionKey, frozenset[tuple[str, _Extent]]], _Extent] = {}
        self._inlined = 0

    def measure(
        self, nodes: Iterable[NodeProto], arguments: Mapping[str, _Extent], depth: int, calls: tuple[FunctionKey, ...]
    ) -> _Extent:
        """`arguments` are the graphs that were passed to the function that `nodes` are in."""
        _check_depths(depth, len(calls))
        count = deepest_body = deepest_call = 0
        for node in nodes:
            self._count_inlined(bool(calls))
            graphs = self._graphs(node.attribute, arguments, depth, calls)
            parts = [extent._replace(bodies=extent.bodies + 1) for extent in graphs.values()]
            if (key := (domain_name(node.domain), node.op_type, node.overload)) in self._functions:
                parts = [self._call(key, graphs, depth, calls)]
            count += 1
            for part in parts:
                count += part.nodes
                deepest_body, deepest_call = max(deepest_body, part.bodies), max(deepest_call, part.calls)
        _check_depths(depth + deepest_body, len(calls) + deepest_call)
        return _Extent(count, deepest_body, deepest_call)

    def _graphs(
        self,
        attributes: Iterable[AttributeProto],
        arguments: Mapping[str, _Extent],
        depth: int,
        calls: tuple[FunctionKey, ...],
    ) -> dict[str, _Extent]:
        graphs = {}
        for attribute in attributes:
            if attribute.ref_attr_name in arguments:
                graphs[attribute.name] = arguments[attribute.ref_attr_name]
                self._count_inlined(graphs[attribute.name].nodes)
            elif attribute.type == AttributeProto.GRAPH and not attribute.ref_attr_name:
                graphs[attribute.name] = self.measure(attribute.g.node, arguments, depth + 1, calls)
        return graphs

    def _call(
        self, key: FunctionKey, graphs: dict[str, _Extent], depth: int, calls: tuple[FunctionKey, ...]
    ) -> _Extent:
        if key in calls:
            chain = " -> ".join(name for _, name, _ in (*calls, key))
            raise InvalidGraph(f"functions cannot be recursive: {chain}")
        if known := self._measured.get(signature := (key, frozenset(graphs.items()))):
            self._count_inlined(known.nodes)
            return known
        function, calls = self._functions[key], (*calls, key)
        defaults = self._graphs(function.attribute_proto, {}, depth, calls)
        inside = self.measure(function.node, defaults | graphs, depth, calls)
        self._measured[signature] = inside._replace(calls=inside.calls + 1)
        return self._measured[signature]

    def _count_inlined(self, nodes: int) -> None:
        self._inlined += nodes
        if self._inlined > limits.INLINED_NODES:
            raise InvalidGraph(f"its functions expand to more than the limit of {limits.INLINED_NODES:,} nodes")


def _check_depths(bodies: int, calls: int) -> None:
    if bodies > limits.BODY_DEPTH:
        raise InvalidGraph(f"its subgraphs are nested deeper than the limit of {limits.BODY_DEPTH} levels")
    if calls > limits.CALL_DEPTH:
        raise InvalidGraph(f"its functions call each other deeper than the limit of {limits.CALL_DEPTH} levels")
