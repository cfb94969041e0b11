"""Replaces each node that works on blocked tensors by standard nodes."""

from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.errors import InvalidGraph, blaming
from arrayort.graph.emitting import Emit, Operand, emitted_nodes, int64s
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.nchwc.nodes import is_nchwc
from arrayort.graph.nchwc.survey import Survey
from arrayort.graph.provenance import Fate, Rewrite, note
from arrayort.ops.checks.fused_products import fused_activation

# The least opset that has each operator in the form that is written here. Otherwise a node gets the model's own opset,
# so that the model can be saved again.
_SINCE = {"Clip": 11, "HardSwish": 14, "Mod": 10, "Pad": 11, "Resize": 11, "Slice": 10}
_LEAST_OPSET, _POOL_OPTIONS_SINCE, _AVERAGE_DILATIONS_SINCE = 7, 10, 19


class Unblocker:
    def __init__(self, survey: Survey, opset: int, block_size: int | None) -> None:
        self.block_size = survey.block_size(block_size)
        self._reshapes, self._opset = survey.reshapes, max(opset, _LEAST_OPSET)
        # Unblocked filters, which nodes may share, by the blocked array's address. The blocked array is kept too, so
        # that its address is not reused.
        self._filters: dict[tuple[int, tuple[int, ...]], tuple[Array, Array]] = {}

    def replaces(self, node: Node) -> bool:
        return is_nchwc(node) or node in self._reshapes

    def replace(self, graph: Graph, node: Node) -> list[Node]:
        """Replaces a node whose inputs are typed. Returns the new nodes in order."""
        graph.remove(node)
        note(node.origins, Rewrite(Fate.REWRITTEN, "NchwcToStandard"))
        with blaming(node.label):
            replacement = self._standard_form(node)
        nodes = emitted_nodes({replacement: node.outputs[0]}, node.name, node.origins)
        for new in nodes:
            new.opset = max(new.opset, self._opset)
        return [graph.add(new) for new in nodes]

    def _standard_form(self, node: Node) -> Emit:
        x = node.present_inputs[0]
        if x.rank not in (None, 4):
            raise InvalidGraph(f"its input must have rank 4, not {x.rank}")
        y: Value | Emit = x
        match node.op_type:
            case "Conv":
                y = _conv(x, node, self._plain_filters(node.present_inputs[1]))
            case "ReorderInput":
                y = _reorder_input(x, self.block_size, **node.attributes)
            case "ReorderOutput":
                y = _reorder_output(x, **node.attributes)
            case "Upsample":
                y = _upsample(x, **node.attributes)
            case "Reshape":
                pass
            case _:
                y = _pool(x, node.op_type, node.attributes)
        return y if isinstance(y, Emit) else _emit("Identity", y)

    def _plain_filters(self, value: Value) -> Value:
        """Filters in the standard order, from [O / block, I / block, H, W, block of I, block of O].

        Filters with fewer input channels than a block are not blocked along I.
        """
        blocked, size = value.constant, self.block_size
        assert blocked is not None, "the survey refuses other filters"
        if (key := (blocked.ctypes.data, blocked.shape)) not in self._filters:
            outputs, inputs, height, width = blocked.shape
            input_block = size if inputs >= size else 1
            split = blocked.reshape(outputs // size, inputs // input_block, height, width, input_block, size)
            plain = np.ascontiguousarray(split.transpose(0, 5, 1, 4, 2, 3)).reshape(blocked.shape)
            self._filters[key] = blocked, plain
        return Value.of(f"{value.name}/unblocked", self._filters[key][1])


def _emit(op_type: str, *operands: Operand, since: int = 0, **attributes: Any) -> Emit:
    """At the least opset that can express the node. Omitted inputs at the end are dropped."""
    inputs = list(operands)
    while inputs[-1] is None:
        inputs.pop()
    return Emit(op_type, *inputs, opset=max(since, _SINCE.get(op_type, 0)), **attributes)


def _conv(x: Value, node: Node, filters: Value) -> Emit:
    attributes = dict(node.attributes)
    activation = fused_activation(attributes.pop("activation", None), attributes.pop("activation_params", ()))
    y = _emit("Conv", x, filters, node.input(2), **attributes)
    if (addend := node.input(3)) is not None:
        y = _emit("Add", y, addend)
    if activation is None:
        return y
    if activation.op_type == "Clip":
        bounds = map(activation.attributes.get, ("min", "max"))
        return _emit("Clip", y, *(None if bound is None else np.array(bound, filters.dtype) for bound in bounds))
    return _emit(activation.op_type, y, since=activation.opset, **activation.attributes)


def _pool(x: Value, op_type: str, attributes: dict[str, Any]) -> Emit:
    """Attributes that have no effect are left out, since the model's opset may lack them."""
    kept = {name: value for name, value in attributes.items() if value != 0 and name != "storage_order"}
    if set(kept.get("dilations", ())) == {1}:
        del kept["dilations"]
    since = _POOL_OPTIONS_SINCE if kept.keys() & {"ceil_mode", "dilations"} else 0
    if op_type == "AveragePool" and "dilations" in kept:
        since = _AVERAGE_DILATIONS_SINCE
    return _emit(op_type, x, since=since, **kept)


def _reorder_input(x: Value, block_size: int, channels_last: int = 0) -> Value | Emit:
    channels = x.shape and x.shape[-1 if channels_last else 1]
    y = _emit("Transpose", x, perm=(0, 3, 1, 2)) if channels_last else x
    if not isinstance(channels, int):
        ends = _emit("Mod", _emit("Neg", _emit("Shape", y)), int64s(1, block_size, 1, 1))
        return _emit("Pad", y, _emit("Concat", int64s(0, 0, 0, 0), ends, axis=0))
    padding = -channels % block_size
    return _emit("Pad", y, int64s(0, 0, 0, 0, 0, padding, 0, 0)) if padding else y


def _reorder_output(x: Value, channels: int = 0, channels_last: int = 0) -> Value | Emit:
    padded = x.shape and x.shape[1]
    if channels < 1 or (isinstance(padded, int) and channels > padded):
        raise InvalidGraph(f"it cannot take {channels} channels from an input of shape {x.shape}")
    y = x if channels == padded else _emit("Slice", x, int64s(0), int64s(channels), int64s(1))
    return _emit("Transpose", y, perm=(0, 2, 3, 1)) if channels_last else y


def _upsample(
    x: Value, scales: tuple[int, ...] = (), mode: str = "nearest", coordinate_transformation_mode: str = "asymmetric"
) -> Emit:
    if len(scales) != 4 or scales[:2] != (1, 1):
        raise InvalidGraph(f"it needs 4 scales that begin with 1 and 1, not {list(scales)}")
    return _emit(
        "Resize",
        x,
        np.zeros(0, np.float32),
        np.array(scales, np.float32),
        mode=mode,
        coordinate_transformation_mode=coordinate_transformation_mode,
        nearest_mode="floor",
    )
