"""Constant folding: run at load the nodes whose inputs are all constants."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from arrayort.graph.ir import Node, Value
from arrayort.graph.provenance import Fate, Rewrite
from arrayort.ops.host import HOST
from arrayort.ops.protocol import Array
from arrayort.ops.registry import Kind
from arrayort.optimize.branches import inline_decided_branches
from arrayort.optimize.editor import Editor

# A small file must not become a large session. One node, and the whole pass, may each build a fixed amount plus a
# multiple of the constants they start from. Dequantising weights takes a multiple of four.
_NODE_BYTES, _NODE_GROWTH = 16 << 20, 4
_PASS_BYTES, _PASS_GROWTH = 256 << 20, 8


def fold_constants(editor: Editor) -> None:
    _fold_nodes(editor)
    while inline_decided_branches(editor):
        _fold_nodes(editor)


def _fold_nodes(editor: Editor) -> None:
    allowance = _PASS_BYTES + _PASS_GROWTH * _known_bytes(
        {value for node in editor.graph.nodes for value in node.present_inputs if value.constant is not None}
    )
    for node in editor.sweep():
        if not _is_foldable(node):
            continue
        results = _evaluate(node, min(allowance, _NODE_BYTES + _NODE_GROWTH * _known_bytes(node.present_inputs)))
        if results is None:
            continue
        editor.remove(node, Rewrite(Fate.FOLDED, "ConstantFolding", node.outputs[0].name))
        for value, result in zip(node.outputs, results, strict=False):
            value.set_constant(result)
            editor.invalidate(value)
        if node.definition.kind is not Kind.VIEW:
            allowance -= _known_bytes(node.outputs)


def _is_foldable(node: Node) -> bool:
    """A body may draw random numbers or never end, and only a tensor can be a constant."""
    return (
        all(value.constant is not None for value in node.present_inputs)
        and node.definition.kind is not Kind.RANDOM
        and not node.bodies
        and all(value.container is None for value in node.outputs)
    )


def _evaluate(node: Node, byte_limit: int) -> Sequence[Array] | None:
    """None if the results are too large, or if the node raises: it does so again when run, under its own name."""
    if _known_bytes(node.outputs) > byte_limit:
        return None
    try:
        results = node.bind(HOST)(*[None if value is None else value.constant for value in node.inputs])
    except Exception:
        return None
    if not all(isinstance(result, np.ndarray) for result in results):
        return None
    return results if sum(result.nbytes for result in results) <= byte_limit else None


def _known_bytes(values: Iterable[Value]) -> int:
    """A lower bound, in which an unknown size counts as 1."""
    return sum(
        value.dtype.itemsize * prod(size for size in value.shape if isinstance(size, int))
        for value in values
        if value.dtype is not None and value.shape is not None
    )
