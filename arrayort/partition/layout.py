"""Puts chosen nodes in NHWC, and pushes the transposes that this needs through layout-blind nodes until they cancel.

A value's *twin* is the same tensor with its channels last. Only unclaimed nodes change.
A value that a granted claim reads keeps its identity and its layout.
"""

from collections.abc import Collection, Sequence

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.eps.contract import ExecutionProvider
from arrayort.graph.ir import DataLayout, Graph, Node, Value
from arrayort.graph.operators import NEWEST_OPSET
from arrayort.graph.provenance import Fate, Rewrite, note
from arrayort.ops.registry import Kind
from arrayort.ops.traits import Trait
from arrayort.partition.layout_rules import Restatement, channels_first, channels_last, restated


def wants_channels_last(provider: ExecutionProvider, node: Node) -> bool:
    x = node.input(0)
    if x is None or (x.rank or 0) < 3 or node.bodies or node.layout is DataLayout.NHWC:
        return False
    if not node.outputs or node.outputs[0].rank != x.rank:
        return False
    if node.definition.kind is Kind.ELEMENTWISE and restated(node) is None:  # All its inputs would have to change.
        return False
    answer = provider.should_convert_data_layout_for_op(node.domain, node.op_type, DataLayout.NHWC)
    return node.has(Trait.LAYOUT_SENSITIVE) if answer is None else bool(answer)


def convert_to_channels_last(graph: Graph, chosen: Collection[Node], taken: Collection[Node], tag: str) -> set[Node]:
    """Returns the nodes that it added. `tag` ends the names of the channels-last values."""
    conversion = _Conversion(graph, chosen, taken, tag)
    conversion.run()
    return conversion.added


class _Conversion:
    def __init__(self, graph: Graph, chosen: Collection[Node], taken: Collection[Node], tag: str) -> None:
        self._graph, self._chosen, self._taken, self._tag = graph, chosen, taken, tag
        self.added: set[Node] = set()
        self._twins: dict[Value, Value] = {}  # Each value's channels-last form, once it has one.
        self._derived: set[Value] = set()  # Values that only a Transpose of their twin computes.
        self._bypassed: list[Node] = []  # Transposes that are removed at the end, unless a node still reads them.

    def run(self) -> None:
        free = [node for node in self._graph.nodes if node not in self._taken and node.layout is DataLayout.NCHW]
        blind = {node: found for node in free if (found := restated(node))}
        leading = set(self._chosen)  # Also the nodes that lead to a chosen node through layout-blind nodes only.
        for node in reversed(free):
            is_passable = node in blind or self._permutation(node) is not None
            if is_passable and any(user in leading for value in node.outputs for user in value.users):
                leading.add(node)
        for node in free:
            if node in blind and (node in self._chosen or self._gains(node, blind[node], node in leading)):
                self._restate(node, blind[node], node.outputs)
            elif node in self._chosen:
                self._restate(node, Restatement([0]), node.outputs[:1])
                node.layout = DataLayout.NHWC
            elif (order := self._permutation(node)) is not None:
                self._absorb(node, order, node in leading)
            elif (node.domain, node.op_type) == ("", "Shape") and node.inputs[0] in self._derived:
                self._measure_twin(node)
        self._remove_unread()
        self._graph.sort()

    def _gains(self, node: Node, restatement: Restatement, leads_to_chosen: bool) -> bool:
        """Whether a layout-blind node should work on twins.

        That is worth one more transpose, as the node then stays next to its producer, with which it may fuse.
        """
        data = {value for value in map(node.input, restatement.data) if value and value.constant is None}
        return bool(data & self._derived) and (leads_to_chosen or sum(value not in self._twins for value in data) <= 1)

    def _restate(self, node: Node, restatement: Restatement, results: Sequence[Value]) -> None:
        inputs, rank = list(node.inputs), results[0].rank or 0
        for position in restatement.data:
            inputs[position] = (value := inputs[position]) and self._twin(value, rank)
        for position, numbers in restatement.constants.items():
            inputs[position] = Value.of(f"{node.name}/{position}", np.array(numbers, INT64))
        twins = {value: self._permuted(value, channels_last(rank)) for value in results}
        node.outputs = [twins.get(value, value) for value in node.outputs]
        node.attributes = {**node.attributes, **restatement.attributes}
        self._graph.set_inputs(node, inputs)
        for value, twin in twins.items():
            self._bypassed.append(self._add_transpose(twin, channels_first(rank), value))
        self._twins |= twins
        self._derived.update(twins)

    def _twin(self, value: Value, rank: int) -> Value:
        order = channels_last(rank)
        if value.constant is not None:
            return Value.of(value.name, value.constant[(None,) * (rank - value.constant.ndim)].transpose(order))
        if value.shape is not None and len(value.shape) < rank:  # It is broadcast.
            axes = Value.of(f"{value.name}/axes", np.arange(rank - len(value.shape), dtype=INT64))
            widened = Value(
                f"{value.name}/widened_{self._tag}", value.dtype, (1,) * (rank - len(value.shape)) + value.shape
            )
            self._add(Node(widened.name, "Unsqueeze", [value, axes], [widened], {}, NEWEST_OPSET))
            return self._twin(widened, rank)
        if value not in self._twins:
            source, composed = value, order
            if value.producer and (earlier := self._permutation(value.producer)) is not None:
                source, composed = value.producer.present_inputs[0], tuple(earlier[axis] for axis in order)
                self._bypassed.append(value.producer)
            self._twins[value] = source if composed == tuple(range(rank)) else self._permuted(value, order)
            if self._twins[value] is not source:
                self._add_transpose(source, composed, self._twins[value])
        return self._twins[value]

    def _absorb(self, transpose: Node, order: tuple[int, ...], leads_to_chosen: bool) -> None:
        """Merges one of the model's own Transposes with the conversion.

        It reads its input's twin, if there is one. If it puts the channels first, its input is its output's twin.
        """
        x, y, rank = transpose.present_inputs[0], transpose.outputs[0], len(order)
        if x in self._derived:
            x, order = self._twins[x], tuple(channels_first(rank)[axis] for axis in order)
            transpose.attributes = {"perm": order}
            self._graph.set_inputs(transpose, [x])
            if order == tuple(range(rank)) and not any(user in self._taken for user in y.users):
                self._graph.replace_uses(y, x)
                self._bypassed.append(transpose)
                return
        if leads_to_chosen and order == channels_first(rank):
            self._twins[y] = x
            self._derived.add(y)
            self._bypassed.append(transpose)

    def _measure_twin(self, node: Node) -> None:
        """Lets a Shape read the twin and reorder the sizes, so that no Transpose runs only to be measured."""
        twin, sizes = self._twins[node.present_inputs[0]], node.outputs[0]
        axes = channels_first(twin.rank or 0)[node.attributes.get("start") : node.attributes.get("end")]
        node.attributes, node.outputs = {}, [Value(f"{sizes.name}/{self._tag}", INT64, (twin.rank,))]
        self._graph.set_inputs(node, [twin])
        inputs: list[Value | None] = [node.outputs[0], Value.of(f"{node.name}/axes", np.array(axes, INT64))]
        self._add(Node(f"{node.name}/in_order", "Gather", inputs, [sizes], {}, NEWEST_OPSET))

    def _permutation(self, node: Node) -> tuple[int, ...] | None:
        """The order of axes, if the node is an unclaimed Transpose of a known rank of 3 or more."""
        if (node.domain, node.op_type) != ("", "Transpose") or node in self._taken or node.layout is DataLayout.NHWC:
            return None
        rank = node.present_inputs[0].rank or 0
        order = tuple(node.attributes.get("perm", reversed(range(rank))))
        return order if rank >= 3 and sorted(order) == list(range(rank)) else None

    def _add_transpose(self, x: Value, order: tuple[int, ...], y: Value) -> Node:
        return self._add(Node(f"{y.name}/transpose", "Transpose", [x], [y], {"perm": order}, NEWEST_OPSET))

    def _add(self, node: Node) -> Node:
        self.added.add(node)
        return self._graph.add(node)

    def _remove_unread(self) -> None:
        for node in reversed(self._bypassed):
            if node in self._graph.nodes and not (node.outputs[0].users or self._graph.is_output(node.outputs[0])):
                self._graph.remove(node)
                note(node.origins, Rewrite(Fate.REMOVED, "LayoutConversion"))

    def _permuted(self, value: Value, order: Sequence[int]) -> Value:
        return Value(
            f"{value.name}/{self._tag}", value.dtype, value.shape and tuple(value.shape[axis] for axis in order)
        )
