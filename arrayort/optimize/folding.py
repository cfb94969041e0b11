"""Constant folding: run at load the nodes whose inputs are all constants."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod

import numpy as np

from arrayort import limits
from arrayort.array.host import HOST
from arrayort.array.protocol import Array
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.provenance import Fate, Rewrite
from arrayort.ops.registry import Kind
from arrayort.ops.strings import character_count
from arrayort.optimize.branches import inline_decided_branch
from arrayort.optimize.editor import Editor
from arrayort.optimize.extras import Extras

# A definition's temporaries may be this much larger than its result.
_WORKING_ROOM = 4


class Folder:
    """Folds constants in a model's graphs. All the graphs share one allowance of memory for the results."""

    def __init__(self, graph: Graph, extras: Extras) -> None:
        self._extras = extras
        # Count each constant once, though every graph that shares it has its own view.
        sizes = {id(constant.base): constant.nbytes for constant in _constants(graph)}
        self._allowance = limits.FOLDED_MODEL_BYTES + limits.FOLDED_MODEL_GROWTH * sum(sizes.values())

    def __call__(self, editor: Editor, is_kept: Callable[[Node], bool] = lambda node: False) -> None:
        self._fold_all(editor, is_kept)
        editor.graph.sort()

    def _fold_all(self, editor: Editor, is_kept: Callable[[Node], bool], nodes: list[Node] | None = None) -> None:
        for node in editor.sweep(nodes):
            if _is_foldable(node) and not is_kept(node):
                self._fold(editor, node)
            elif node.bodies:
                self._fold_all(editor, is_kept, inline_decided_branch(editor, node))

    def _fold(self, editor: Editor, node: Node) -> None:
        if node.op_type == "DequantizeLinear" and not self._extras.folds_dequantization:
            return
        most = limits.FOLDED_NODE_BYTES + limits.FOLDED_NODE_GROWTH * _known_bytes(node.present_inputs)
        results = _evaluate(node, min(self._allowance, most, self._extras.largest_folded))
        if results is None:
            return
        source = node.present_inputs[0].constant if node.definition.kind is Kind.VIEW else None
        self._allowance -= sum(_bytes(y) for y in results if source is None or not np.may_share_memory(y, source))
        editor.remove(node, Rewrite(Fate.FOLDED, "ConstantFolding", node.outputs[0].name))
        for value, result in zip(node.outputs, results, strict=False):
            value.set_constant(result)
            editor.invalidate(value)


def _constants(graph: Graph) -> Iterator[Array]:
    for node in graph.nodes:
        yield from (value.constant for value in node.present_inputs if value.constant is not None)
        for body in node.bodies.values():
            yield from _constants(body)


def _is_foldable(node: Node) -> bool:
    """A node with a body is not folded, as the body may be random or never end. Only a tensor can be a constant."""
    return (
        all(value.constant is not None for value in node.present_inputs)
        and node.definition.kind is not Kind.RANDOM
        and not node.bodies
        and all(value.container is None for value in node.outputs)
    )


def _evaluate(node: Node, byte_limit: int) -> Sequence[Array] | None:
    """The node's results.

    None if they are too large or the node raises: it will raise again in a run, with its name.
    """
    if _known_bytes(node.outputs) > byte_limit:
        return None
    try:
        with limits.tensors_limited_to(_WORKING_ROOM * byte_limit):  # For sizes that inference could not tell.
            results = node.bind(HOST)(*[None if value is None else value.constant for value in node.inputs])
    except Exception:
        return None
    if not all(isinstance(result, np.ndarray) for result in results):
        return None
    return results if sum(map(_bytes, results)) <= byte_limit else None


def _bytes(result: Array) -> int:
    return int(result.nbytes) + (character_count(result) if result.dtype.hasobject else 0)


def _known_bytes(values: Iterable[Value]) -> int:
    """A lower bound, in which an unknown size counts as 1."""
    return sum(
        value.dtype.itemsize * prod(size for size in value.shape if isinstance(size, int))
        for value in values
        if value.dtype is not None and value.shape is not None
    )
