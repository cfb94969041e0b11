"""Decides which nodes are traced, which of them are traced together, and which share a call."""

from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heappop, heappush
from math import prod

from arrayort.compiler.untraceable import Untraceable, check_dtype
from arrayort.graph.ir import Node, Value
from arrayort.ops.registry import Kind

# In nodes. Bounds how much is traced again for a new shape, and how much one line of a profile covers.
_LARGEST_GROUP = 32
_MOST_POSITIONS = 64


def is_light(node: Node) -> bool:
    """Whether the node's work is small beside reading its operands, so that it should join a neighbour's kernel."""
    return node.definition.kind in (Kind.ELEMENTWISE, Kind.VIEW) or node.definition.is_light


def valued_inputs(node: Node) -> list[Value]:
    """The inputs whose values, and not only shapes, a recording depends on."""
    return [value for value in map(node.input, node.definition.valued_inputs) if value is not None]


class Selection:
    """Sorts nodes into the `static` ones, the `traced` ones, and those that NumPy runs for one of the `reasons`."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.static: set[Node] = set()
        self.reasons: dict[Node, str] = {}
        for node in nodes:
            if self._is_static(node):
                self.static.add(node)
            elif reason := self._refusal(node):
                self.reasons[node] = reason
        wanted: set[Value] = set()  # Values that come from data, but that some node needs as Python values.
        for node in reversed(nodes):
            if node not in self.static and not wanted.isdisjoint(node.outputs) and _counts_positions(node):
                self.reasons.setdefault(node, "another node takes its result as a Python value")
                wanted.update(node.present_inputs)
            wanted.update(valued_inputs(node))
        self.compiled = [node for node in nodes if node not in self.reasons]

    def is_known(self, value: Value) -> bool:
        """Whether the value follows from constants and the inputs' shapes alone."""
        return value.constant is not None or value.producer in self.static

    def _is_static(self, node: Node) -> bool:
        kind = node.definition.kind
        if node.bodies or kind is Kind.RANDOM or any(y.dtype is None or y.dtype.hasobject for y in node.outputs):
            return False
        return kind is Kind.SHAPE or all(map(self.is_known, node.present_inputs))

    def _refusal(self, node: Node) -> str | None:
        definition = node.definition
        if node.bodies:
            return "Python runs its bodies"
        if definition.kind is Kind.RANDOM:
            return "it gives new values on each call"
        if definition.host_only and definition.is_custom:
            return "it is host_only"
        for value in (*node.present_inputs, *node.outputs):
            if value.dtype is None:
                return "kernels hold only tensors" if value.container else f"the type of '{value.name}' is unknown"
            try:
                check_dtype(value.dtype)
            except Untraceable as reason:
                return str(reason)
        if definition.varies and not all(map(self.is_known, valued_inputs(node))):
            return "its bounds come from data, and each new one would need a recording"
        return None


def _counts_positions(node: Node) -> bool:
    def is_small(value: Value) -> bool:
        sizes = [size for size in value.shape or () if isinstance(size, int)]
        return len(sizes) == value.rank and prod(sizes) <= _MOST_POSITIONS

    return all(map(is_small, (*node.present_inputs, *node.outputs)))


def groups_of(
    nodes: Sequence[Node], static: Collection[Node], outputs: Iterable[Value], takes_epilogue: Callable[[Node], bool]
) -> list[list[Node]]:
    """Splits one region's `nodes`, given in order, into groups. A group has at most one node that is not light.

    First, light nodes join the node that they follow, as its epilogue. The remaining light nodes then join the node
    that reads them.
    """
    position, needed = {node: at for at, node in enumerate(nodes)}, set(outputs)
    group_of = {node: [node] for node in nodes}

    def absorb(root: Node, follows_only: bool) -> None:
        group = group_of[root]
        has_heavy = not all(map(is_light, group))
        # A heap that gives the latest first, so that a node's readers have been placed before the node.
        candidates, seen = list[int](), set[Node]()

        def consider_producers_of(readers: list[Node]) -> None:
            seen.update(readers)
            for producer in {producer for node in readers for producer in node.producers} - seen:
                if producer in position:
                    seen.add(producer)
                    heappush(candidates, -position[producer])

        consider_producers_of(group)
        while candidates:
            other = group_of[last := nodes[-heappop(candidates)]]
            is_heavy = not all(map(is_light, other))
            if last in static or other[-1] is not last or (is_heavy and has_heavy):
                continue
            if follows_only and not all(map(takes_epilogue, other)):
                continue
            if len(group) + len(other) > _LARGEST_GROUP or not _is_private(last, group, needed):
                continue
            group[:], has_heavy = sorted(group + other, key=position.__getitem__), has_heavy or is_heavy
            group_of.update(dict.fromkeys(other, group))
            if not (is_heavy and follows_only):
                consider_producers_of(other)

    for follows_only in (True, False):
        for node in reversed(nodes):
            if node not in static and group_of[node][-1] is node and (is_light(node) or not follows_only):
                absorb(node, follows_only)
    # A group runs at the position of its last node. Only the group reads its earlier nodes, so they can wait.
    return [group_of[node] for node in nodes if group_of[node][-1] is node]


def _is_private(node: Node, group: Sequence[Node], needed: Collection[Value]) -> bool:
    """Whether only the group reads the node's results, and none of them by value."""
    if any(value in needed or not all(user in group for user in value.users) for value in node.outputs):
        return False
    users = {user for value in node.outputs for user in value.users}
    return not any(value.producer is node for user in users for value in valued_inputs(user))
