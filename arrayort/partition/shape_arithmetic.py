"""Finds the nodes that only compute with sizes. They stay on the host, where they need no launch and no wait."""

from math import prod

from arrayort.graph.ir import Graph, Node, Value
from arrayort.ops.registry import Kind
from arrayort.ops.traits import Trait

_MOST_SIZES = 64


def shape_arithmetic(graph: Graph) -> set[Node]:
    found = _giving_arguments(graph)
    for node in graph.nodes:
        if node.definition.kind is Kind.SHAPE or (_reads_only(node, found) and _stays_small(node)):
            found.add(node)
    return found


def _giving_arguments(graph: Graph) -> set[Node]:
    """The nodes that compute a host input, such as a shape or pads, from sizes alone.

    Their results are small, even where inference cannot tell.
    """
    from_sizes: set[Node] = set()
    for node in graph.nodes:
        if node.definition.kind is Kind.SHAPE or _reads_only(node, from_sizes):
            from_sizes.add(node)
    read: set[Value | None] = set()
    found = set()
    for node in reversed(list(graph.nodes)):
        read.update(map(node.input, node.definition.host_inputs))
        if node in from_sizes and node.definition.kind is not Kind.SHAPE and not read.isdisjoint(node.outputs):
            found.add(node)
            read.update(node.inputs)
    return found


def _reads_only(node: Node, sources: set[Node]) -> bool:
    """Whether the node computes tensors from nothing but the results of `sources` and constants."""
    variables = [value for value in node.present_inputs if value.constant is None]
    if not variables or any(value.producer not in sources for value in variables):
        return False
    return not (node.bodies or node.definition.kind is Kind.RANDOM or any(value.container for value in node.outputs))


def _stays_small(node: Node) -> bool:
    kind = node.definition.kind
    if not all(_is_small(value) for value in node.present_inputs if value.constant is not None):
        return False
    if all(map(_is_small, node.outputs)):
        return True
    return (
        kind is Kind.ELEMENTWISE or node.has(Trait.STAYS_SMALL) or (kind is Kind.VIEW and not node.has(Trait.STRETCHES))
    )


def _is_small(value: Value) -> bool:
    sizes = [size for size in value.shape or () if isinstance(size, int)]
    return len(sizes) == value.rank and prod(sizes) <= _MOST_SIZES
