"""Graph edits that keep inferred types current and leave no dead nodes behind."""

from collections.abc import Callable, Iterable, Iterator, Reversible
from contextlib import suppress
from typing import TypeAlias

from arrayort.errors import ERRORS
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.provenance import Fate, Rewrite, note

# Says whether a rule may add a node. Called on trial nodes, producers first.
Admits: TypeAlias = Callable[[Node], bool] | None


class Editor:
    """Edits a graph. Type inference is the slowest part of a pass, so only nodes whose inputs changed repeat it."""

    def __init__(self, graph: Graph, admits: Admits = None) -> None:
        self.graph, self.admits = graph, admits
        self._stale: set[Node] = set()
        self._used_output: dict[Node, int] = {}

    def sweep(self, nodes: Reversible[Node] | None = None) -> Iterator[Node]:
        """Yields `nodes`, or all the graph's nodes, in order and with current types. Skips nodes removed meanwhile."""
        pending = list(reversed(self.graph.nodes if nodes is None else nodes))
        while pending:
            node = pending.pop()  # Popped, so that the weights of a removed node are freed at once.
            if node in self.graph.nodes:
                if node in self._stale:
                    self._infer(node)
                yield node

    def add(self, node: Node) -> Node:
        self._infer(self.graph.add(node))
        return node

    def remove(self, node: Node, why: Rewrite) -> None:
        """Removes `node`, and the nodes that only `node` needed."""
        self.graph.remove(node)
        note(node.origins, why)
        self.prune(node.producers, why.rule)

    def replace_uses(self, old: Value, new: Value) -> None:
        if _knowledge(old) != _knowledge(new) or new.constant is not None:
            self.invalidate(old)
        self.graph.replace_uses(old, new)

    def invalidate(self, value: Value) -> None:
        """Marks the users of `value` for inference, since more is now known about it."""
        self._stale.update(value.users)

    def is_used(self, value: Value) -> bool:
        return bool(value.users) or self.graph.is_output(value)

    def prune(self, candidates: Iterable[Node], rule: str) -> None:
        """Remove the candidates that nothing reads, and then likewise their producers."""
        pending = list(candidates)
        while pending:
            node = pending.pop()
            if node in self.graph.nodes and not self._is_needed(node):
                self.graph.remove(node)
                note(node.origins, Rewrite(Fate.UNUSED, rule))
                pending += node.producers

    def _is_needed(self, node: Node) -> bool:
        """Whether any output is used. Starts at the output last found in use, since a Split may have thousands."""
        start, count = self._used_output.pop(node, 0), len(node.outputs)
        for position in range(start - count, start):
            if self.is_used(node.outputs[position]):
                if position % count:
                    self._used_output[node] = position % count
                return True
        return False

    def _infer(self, node: Node) -> None:
        self._stale.discard(node)
        before = [_knowledge(value) for value in node.outputs]
        with suppress(*ERRORS):  # Such a node fails when it runs, as it would without the optimiser.
            infer_node(node)
        for value, known in zip(node.outputs, before, strict=True):
            if _knowledge(value) != known:
                self.invalidate(value)


def _knowledge(value: Value) -> object:
    """What inference can learn of a value. A dtype, once known, does not change."""
    return value.dtype is None, value.shape, value.container
