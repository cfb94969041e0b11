"""What a provider is shown of a graph."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

from onnx import ModelProto

from arrayort.eps.contract import Claim
from arrayort.eps.devices import OrtEpDevice
from arrayort.graph.ir import Graph, Node, Value, topological

# What is scheduled as a whole: a granted claim, or a node that has none yet.
Atom: TypeAlias = Claim | Node


def _nodes_of(atom: Atom) -> Sequence[Node]:
    return atom.nodes if isinstance(atom, Claim) else [atom]


def _needs(atom: Atom, owners: Mapping[Node, Claim]) -> list[Atom]:
    producers = (owners.get(producer, producer) for node in _nodes_of(atom) for producer in node.producers)
    return [producer for producer in producers if producer is not atom]


def in_running_order(graph: Graph, owners: Mapping[Node, Claim]) -> list[Atom]:
    """Raises CycleError."""
    return list(topological((owners.get(node, node) for node in graph.nodes), lambda atom: _needs(atom, owners)))


class GraphOffer:
    """Implements `arrayort.eps.Offer`."""

    def __init__(self, graph: Graph, nodes: Sequence[Node], owners: Mapping[Node, Claim]) -> None:
        self._graph, self._owners = graph, owners
        self.nodes = nodes
        self.shape_arithmetic: Sequence[Node] = ()
        self.devices: Sequence[OrtEpDevice] = ()
        self.reasons: dict[Node, str] = {}

    def decline(self, node: Node, reason: str) -> None:
        self.reasons[node] = str(reason)

    def groups(self, nodes: Iterable[Node], key: Callable[[Node], Hashable] = lambda node: None) -> list[list[Node]]:
        """Divides the running order into turns, which cycle through the rest of the graph and then each key.

        Each node joins the first turn of its key that is not before the turns of its producers. A turn is a group.
        Since values only flow from earlier turns to later ones, the groups make no cycle.
        """
        numbers: dict[Hashable, int] = {}
        colours: dict[Atom, int] = {node: numbers.setdefault(key(node), len(numbers) + 1) for node in nodes}
        turns: dict[Atom, int] = {}
        groups: dict[int, list[Node]] = defaultdict(list)
        for atom in in_running_order(self._graph, self._owners):
            earliest = max((turns[needed] for needed in _needs(atom, self._owners)), default=0)
            turns[atom] = earliest + (colours.get(atom, 0) - earliest) % (len(numbers) + 1)
            if atom in colours:
                groups[turns[atom]] += _nodes_of(atom)
        return [groups[turn] for turn in sorted(groups)]

    def boundary(self, nodes: Iterable[Node]) -> tuple[list[Value], list[Value]]:
        inside = dict.fromkeys(nodes)
        inputs = {
            v: None for node in inside for v in node.present_inputs if v.producer not in inside and v.constant is None
        }
        outputs = [
            value
            for node in inside
            for value in node.outputs
            if self._graph.is_output(value) or any(user not in inside for user in value.users)
        ]
        return list(inputs), outputs

    def to_onnx(self, nodes: Iterable[Node]) -> ModelProto:
        from arrayort.partition.exporting import model_of  # Only some plugins need it.

        given = list(nodes)
        inside = set(given)
        ordered = topological(given, lambda node: [producer for producer in node.producers if producer in inside])
        return model_of(list(ordered), *self.boundary(given), self._graph.opsets)
