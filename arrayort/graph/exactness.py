"""Finds the results in which a rounding error could change a decision, as when a sum of zeros is compared with 0."""

from arrayort.graph.ir import Graph, Node, Value
from arrayort.ops.registry import Kind
from arrayort.ops.traits import Trait


def mark_exact_results(graph: Graph, *, is_body: bool = False) -> None:
    """Sets `needs_exact_result` on each node, in bodies too. A body's outputs always count as needing to be exact."""
    pending: list[Value] = list(graph.outputs.values()) if is_body else []
    for node in graph.nodes:
        node.needs_exact_result = False
        if _decides(node):
            pending += node.present_inputs
        for body in node.bodies.values():
            mark_exact_results(body, is_body=True)
    while pending:
        producer = pending.pop().producer
        if producer is not None and not producer.needs_exact_result:
            producer.needs_exact_result = True
            if not producer.has(Trait.MULTIPLIES) and producer.definition.kind is not Kind.SHAPE:
                pending += producer.present_inputs


def _decides(node: Node) -> bool:
    """Whether a tiny change in an input might change one of the node's results a lot."""
    if node.bodies or node.definition.is_custom or node.has(Trait.JUMPS):
        return True
    gives_others = any(value.dtype is not None and value.dtype.kind in "biuO" for value in node.outputs)
    return gives_others and node.definition.kind is not Kind.SHAPE
