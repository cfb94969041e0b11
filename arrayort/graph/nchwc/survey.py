"""Finds the blocked tensors and their block size, which no file states: it depends on the processor that saved it."""

import platform
import warnings
from collections.abc import Iterable, Mapping
from math import prod

from arrayort import errors
from arrayort.array.protocol import Array
from arrayort.errors import blaming
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.nchwc.nodes import check_signature, is_nchwc
from arrayort.ops.registry import Kind, find

BLOCK_SIZES = (4, 8, 16)
BLOCK_SIZE_ENTRY = "session.nchwc_block_size"


class Survey:
    """Follows the blocked tensors through a sorted graph and its bodies, before their types are inferred."""

    def __init__(self, graph: Graph, outputs: Iterable[Value]) -> None:
        self.reshapes: set[Node] = set()  # Reshapes that only split the channels into blocks, or join them again.
        self._fitting = set(BLOCK_SIZES)
        self._has_filters = False
        self._channels: dict[Value, int | None] = {}  # Each blocked tensor's padded channel count, if filters show it.
        self._visit(graph, outputs, {})

    def block_size(self, given: int | None) -> int:
        fitting = sorted(self._fitting)
        if given is not None:
            if given not in fitting:
                raise errors.InvalidArgument(f"{BLOCK_SIZE_ENTRY} is {given}, but its blocked tensors fit {fitting}")
            return given
        if len(fitting) == 1 or not self._has_filters:
            return fitting[0]
        own = _processor_block_size()
        assumed = min(fitting, key=lambda size: abs(size - own))
        warnings.warn(
            f"ONNX Runtime saved this model for one kind of processor, with filters in blocks of one of {fitting} "
            f"channels. arrayort assumes {assumed}; if the model is from another kind of machine, results may be "
            f"wrong. Set the config entry {BLOCK_SIZE_ENTRY} to 16 for AVX-512, or to 8 for other x86 processors",
            stacklevel=2,
        )
        return assumed

    def _visit(self, graph: Graph, outputs: Iterable[Value], captured: Mapping[Value, Array | None]) -> None:
        def constant(value: Value | None) -> Array | None:
            return None if value is None else captured.get(value, value.constant)

        for node in graph.nodes:
            with blaming(node.label):
                if is_nchwc(node):
                    check_signature(node)
                    self._follow_nchwc(node, constant(node.input(1)))
                elif any(value in self._channels for value in node.present_inputs):
                    self._follow_standard(node, constant(node.input(1)))
                for body in node.bodies.values():
                    constants = {inner: constant(outer) for inner, outer in node.captured(body).items()}
                    self._visit(body, body.outputs.values(), constants)
        for value in outputs:
            if value in self._channels:
                raise errors.NotImplemented(f"the blocked tensor '{value.name}' is an output without a ReorderOutput")

    def _follow_nchwc(self, node: Node, filters: Array | None) -> None:
        x, y = node.present_inputs[0], node.outputs[0]
        if node.op_type == "Conv":
            self._channels[y] = self._follow_conv(node, filters)
        elif node.op_type == "ReorderInput":
            self._require_layout(x, is_blocked=False)
            self._channels[y] = None
        elif node.op_type == "ReorderOutput":
            self._require_layout(x, is_blocked=True)
            if (padded := self._channels[x]) is not None:
                self._narrow({size for size in BLOCK_SIZES if padded - size < node.attributes.get("channels", 0)})
        else:
            self._require_layout(x, is_blocked=True)
            self._channels[y] = self._channels[x]

    def _follow_conv(self, node: Node, filters: Array | None) -> int:
        if filters is None or filters.ndim != 4 or not filters.size:
            raise errors.InvalidGraph("its filters must be a constant of rank 4 that is not empty")
        if (addend := node.input(3)) is not None:
            self._require_layout(addend, is_blocked=True)
        self._has_filters = True
        x, (outputs, inputs) = node.present_inputs[0], filters.shape[:2]
        self._narrow({size for size in BLOCK_SIZES if outputs % size == 0})
        if x not in self._channels:  # Fewer channels than a block are read as they are.
            self._narrow({size for size in BLOCK_SIZES if inputs < size})
        elif inputs > 1:  # Not depthwise.
            self._narrow({size for size in BLOCK_SIZES if inputs % size == 0})
        return outputs

    def _follow_standard(self, node: Node, shape: Array | None) -> None:
        inputs = [value for value in node.present_inputs if value in self._channels]
        channels = [self._channels[value] for value in inputs]
        known = [count for count in channels if count is not None]
        all_blocked = len(inputs) == len(node.inputs)
        sizes = shape.tolist() if shape is not None and shape.shape in ((4,), (5,)) else []
        if node.op_type == "Reshape" and _only_regroups_channels(sizes, channels[0]):
            self._narrow({*sizes[4:]} or {*BLOCK_SIZES})
            self.reshapes.add(node)
            result = channels[0]
        elif node.op_type == "Concat" and all_blocked and node.attributes.get("axis") == 1:
            result = sum(known) if known == channels else None
        elif all_blocked and _is_elementwise(node):
            result = max(known, default=None)
        else:
            raise errors.NotImplemented(f"it reads the blocked tensor '{inputs[0].name}' without a ReorderOutput")
        self._channels |= dict.fromkeys(node.outputs, result)

    def _require_layout(self, value: Value, *, is_blocked: bool) -> None:
        if (value in self._channels) != is_blocked:
            raise errors.InvalidGraph(f"its input '{value.name}' must {'' if is_blocked else 'not '}be blocked")

    def _narrow(self, sizes: set[int]) -> None:
        if self._fitting.isdisjoint(sizes):
            raise errors.InvalidGraph(f"its channels fit none of the model's block sizes, {sorted(self._fitting)}")
        self._fitting &= sizes


def _is_elementwise(node: Node) -> bool:
    definition = find(node.domain, node.op_type, node.opset)
    return definition is not None and definition.kind is Kind.ELEMENTWISE


def _only_regroups_channels(sizes: list[int], channels: int | None) -> bool:
    """To broadcast blocked tensors, ONNX Runtime reshapes them to [0, blocks, 0, 0, block size] and back."""
    match sizes:
        case [0, count, 0, 0, *block]:
            return count == -1 or channels in (None, count * prod(block))
    return False


def _processor_block_size() -> int:
    """The block size that ONNX Runtime uses on this machine."""
    from llvmlite.binding import get_host_cpu_features  # Slow to import.

    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return 8 if is_x86 and not get_host_cpu_features().get("avx512f") else 16
