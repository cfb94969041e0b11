"""Common-subexpression elimination: nodes that do the same to the same inputs become one."""

from collections.abc import Hashable

import numpy as np

from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Fate, Rewrite
from arrayort.ops.registry import Kind
from arrayort.optimize.editor import Editor

# Constants up to this many elements are compared by content. Larger ones are weights, which rarely repeat.
_SMALL_SIZE = 64
_NAME = "CommonSubexpressionElimination"


def merge_subexpressions(editor: Editor) -> None:
    seen: dict[Hashable, Node] = {}
    for node in editor.sweep():
        if node.definition.kind is Kind.RANDOM or node.bodies:
            continue
        first = seen.setdefault(_computation(node), node)
        if first is not node:
            is_own = first.origins[0] in node.origins  # Both are parts of what one rule emitted.
            first.origins += () if is_own else node.origins
            for old, new in zip(node.outputs, first.outputs, strict=True):
                editor.replace_uses(old, new)
            editor.remove(node, Rewrite(Fate.MERGED, _NAME, "" if is_own else first.origins[0]))


def _computation(node: Node) -> Hashable:
    return (
        node.domain,
        node.op_type,
        node.opset,
        tuple(map(_operand, node.inputs)),
        tuple(bool(value.name) for value in node.outputs),
        frozenset((name, _content(attribute)) for name, attribute in node.attributes.items()),
    )


def _operand(value: Value | None) -> Hashable:
    if value is not None and value.constant is not None and value.constant.size <= _SMALL_SIZE:
        return _content(value.constant)
    return value


def _content(item: object) -> Hashable:
    """Unlike `==`, this tells 0.0 from -0.0 and finds NaN equal to itself."""
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, item.tobytes()
    # A tuple holds items of one type. Those of a tree ensemble are too many to visit one by one.
    if isinstance(item, tuple) and item and isinstance(item[0], np.ndarray):
        return tuple(map(_content, item))
    return repr(item)
