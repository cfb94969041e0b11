"""Common-subexpression elimination: nodes that compute the same function of the same inputs are merged."""

from collections import defaultdict
from collections.abc import Hashable

from arrayort.graph.equality import exact_key, operation_key
from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Fate, Origin, Rewrite
from arrayort.ops.registry import Kind
from arrayort.optimize.editor import Editor

# Constants up to this many elements are compared by content. Larger ones are weights, which rarely repeat.
_SMALL_SIZE = 64
_NAME = "CommonSubexpressionElimination"


def merge_subexpressions(editor: Editor) -> None:
    seen: dict[Hashable, Node] = {}
    merged: dict[Node, list[Origin]] = defaultdict(list)
    for node in editor.sweep():
        if node.definition.kind is Kind.RANDOM or node.bodies:
            continue
        first = seen.setdefault(_computation(node), node)
        if first is not node:
            is_own = first.origins[0] in node.origins  # Both nodes stand for the same node of the model.
            merged[first] += () if is_own else node.origins
            for old, new in zip(node.outputs, first.outputs, strict=True):
                editor.replace_uses(old, new)
            editor.remove(node, Rewrite(Fate.MERGED, _NAME, "" if is_own else first.origins[0]))
    for first, origins in merged.items():
        first.origins += tuple(origins)


def _computation(node: Node) -> Hashable:
    return operation_key(node), tuple(map(_operand, node.inputs))


def _operand(value: Value | None) -> Hashable:
    if value is not None and value.constant is not None and value.constant.size <= _SMALL_SIZE:
        return exact_key(value.constant)
    return value
