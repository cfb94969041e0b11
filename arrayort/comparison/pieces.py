"""Models made of some of a model's nodes. They are plain ONNX, so that any runtime can be asked about them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper
from onnx.defs import onnx_opset_version

from arrayort.graph.ir import topological
from arrayort.graph.types import ValueType, type_proto
from arrayort.ops.registry import Type

ALONE = " (alone)"  # Ends the name of a result that a node computed from the given values only.
_SIZE = " (size)"
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_CONSTANTS_NEED_NO_INPUT_SINCE_IR = 4

Piece: TypeAlias = tuple[ModelProto, dict[str, Any]]  # With its feeds.


@dataclass(frozen=True, eq=False)
class Step:
    """A node of the main graph."""

    proto: NodeProto
    reads: tuple[str, ...]  # With what its bodies read.
    writes: tuple[str, ...]

    @property
    def is_random(self) -> bool:
        return self.proto.op_type.startswith(_RANDOM)


class Pieces:
    def __init__(self, model: ModelProto, types: Mapping[str, ValueType], fed: Iterable[str], outputs: Sequence[str]):
        """Only nodes that `outputs` depend on count. Unnamed ones get the names that a session gives them."""
        self.model, self._types = model, types
        self.producers: dict[str, Step] = {}
        for index, node in enumerate(model.graph.node):
            node.name = node.name or f"{node.op_type}_{index}"
            step = Step(node, tuple(dict.fromkeys(_reads(node))), tuple(filter(None, node.output)))
            self.producers |= dict.fromkeys(step.writes, step)
        needed = set(topological(self._made_by(outputs), self.sources))
        self.steps = [step for step in topological(self.producers.values(), self.sources) if step in needed]

        self.constants = _initialized(model.graph).difference(fed)
        self._sizes: set[str] = set()  # Computed from shapes and constants alone.
        for step in (step for step in self.steps if not step.is_random):
            variable = set(step.reads) - self.constants
            if not variable:
                self.constants.update(step.writes)
            elif step.proto.op_type in ("Shape", "Size") or variable <= self._sizes:
                self._sizes.update(step.writes)

    def sources(self, step: Step) -> list[Step]:
        return self._made_by(step.reads)

    def _made_by(self, names: Iterable[str]) -> list[Step]:
        return [self.producers[name] for name in names if name in self.producers]

    def joined(self, steps: Sequence[Step], outputs: Iterable[str], values: Mapping[str, Any]) -> Piece:
        """The steps as the model connects them, and feeds from `values` for what they read from other steps."""
        return self._piece(steps, [step.proto for step in steps], outputs, values)

    def apart(self, steps: Sequence[Step], values: Mapping[str, Any]) -> Piece:
        """Each step reads `values` and none reads another, so that one run tests them all alone."""
        nodes = [NodeProto.FromString(step.proto.SerializeToString()) for step in steps]
        for node in nodes:
            node.output[:] = [name and name + ALONE for name in node.output]
        return self._piece(steps, nodes, [name + ALONE for step in steps for name in step.writes], values)

    def byte_sizes(self, run: Callable[[Piece], Mapping[str, Any]], feeds: Mapping[str, Any]) -> dict[str, int]:
        """Of each tensor that a step reads or writes, from a run that returns only the counts of their elements."""
        nodes, item_sizes = [], {}
        for step in self.steps:
            nodes.append(step.proto)
            for name in (*step.reads, *step.writes):
                found = self._types.get(name)
                if name not in item_sizes and isinstance(found, Type) and found.dtype is not None:
                    item_sizes[name] = found.dtype.itemsize
                    nodes.append(helper.make_node("Size", [name], [name + _SIZE]))
        model, feeds = self._piece(self.steps, nodes, [name + _SIZE for name in item_sizes], feeds)
        if all(opset.domain not in ("", "ai.onnx") for opset in model.opset_import):
            model.opset_import.append(helper.make_opsetid("", onnx_opset_version()))
        counts = run((model, feeds))
        return {name: int(counts[name + _SIZE]) * item_size for name, item_size in item_sizes.items()}

    def _piece(
        self, steps: Sequence[Step], nodes: list[NodeProto], outputs: Iterable[str], values: Mapping[str, Any]
    ) -> Piece:
        written = {name for node in nodes for name in node.output}
        read = dict.fromkeys(name for step in steps for name in step.reads if name not in written)
        # Constants are made as in the model, since kernels and fusions depend on what is constant.
        makers = list(topological(self._made_by(name for name in read if name in self.constants), self.sources))
        read |= dict.fromkeys(name for step in makers for name in step.reads)
        given: dict[str, Any] = {name: values.get(name) for name in read if name not in self.constants}
        sizes = [name for name, value in given.items() if name in self._sizes and hasattr(value, "dtype")]

        piece = ModelProto(ir_version=max(self.model.ir_version, _CONSTANTS_NEED_NO_INPUT_SINCE_IR))
        piece.opset_import.extend(self.model.opset_import)
        piece.functions.extend(self.model.functions)
        graph, original, weights = piece.graph, self.model.graph, self.constants.intersection(read)
        graph.name = "piece"
        graph.node.extend([*(step.proto for step in makers if written.isdisjoint(step.writes)), *nodes])
        graph.initializer.extend(tensor for tensor in original.initializer if tensor.name in weights)
        graph.sparse_initializer.extend(each for each in original.sparse_initializer if each.values.name in weights)
        graph.initializer.extend(numpy_helper.from_array(given[name], name) for name in sizes)
        inputs = [name for name in given if name not in sizes]
        graph.input.extend(helper.make_value_info(name, type_proto(self._types[name])) for name in inputs)
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        return piece, {name: given[name] for name in inputs if given[name] is not None}


def _reads(node: NodeProto) -> Iterator[str]:
    yield from filter(None, node.input)
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {
            *_initialized(body),
            *(info.name for info in body.input),
            *(n for inner in body.node for n in inner.output),
        }
        within = [*(name for inner in body.node for name in _reads(inner)), *(info.name for info in body.output)]
        yield from (name for name in within if name not in own)


def _initialized(graph: GraphProto) -> set[str]:
    return {*(tensor.name for tensor in graph.initializer), *(each.values.name for each in graph.sparse_initializer)}
