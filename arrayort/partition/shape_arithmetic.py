"""Finds the nodes that only compute with sizes. On a device each would cost a launch, and its reader a wait."""

from math import prod

from arrayort.graph.ir import Graph, Node, Value
from arrayort.ops.registry import Kind

_MOST_SIZES = 64
# Their results are no larger than their inputs, whatever those hold.
_REARRANGING = frozenset(("Cast", "CastLike", "Concat", "Gather", "ReduceProd"))


def shape_arithmetic(graph: Graph) -> set[Node]:
    found: set[Node] = set()
    for node in graph.nodes:
        if node.definition.kind is Kind.SHAPE or _continues(node, found):
            found.add(node)
    return found


def _continues(node: Node, found: set[Node]) -> bool:
    variables = [value for value in node.present_inputs if value.constant is None]
    if not variables or any(value.producer not in found for value in variables):
        return False
    kind = node.definition.kind
    if node.bodies or kind is Kind.RANDOM or any(value.container for value in node.outputs):
        return False
    if not all(_is_small(value) for value in node.present_inputs if value.constant is not None):
        return False
    if all(map(_is_small, node.outputs)):
        return True
    is_rearranging = not node.domain and node.op_type in _REARRANGING
    return kind is Kind.ELEMENTWISE or is_rearranging or (kind is Kind.VIEW and node.op_type != "Expand")


def _is_small(value: Value) -> bool:
    sizes = [size for size in value.shape or () if isinstance(size, int)]
    return len(sizes) == value.rank and prod(sizes) <= _MOST_SIZES
