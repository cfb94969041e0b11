"""Which operators care where the channels are, and how the others are restated for channels-last inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.graph.ir import Node, Value
from arrayort.ops.registry import MODERN_OPSET, Kind
from arrayort.ops.traits import Trait


def channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def channels_first(rank: int) -> tuple[int, ...]:
    return (0, rank - 1, *range(1, rank - 1))


class Restatement(NamedTuple):
    """A node as it reads with the channels last, in all its outputs and in the inputs at `data`."""

    data: Sequence[int]
    attributes: Mapping[str, Any] = {}  # The attributes that get new values.
    constants: Mapping[int, Sequence[int]] = {}  # Inputs that change, by position.


def restated(node: Node) -> Restatement | None:
    """None unless the node is blind to layout, and its ranks and axes are known."""
    rank = node.outputs[0].rank if node.outputs else None
    if rank is None or rank < 3 or (not node.domain and node.opset < MODERN_OPSET):
        return None
    rule = _rule(node)
    return rule(node, rank) if rule and all(value.rank == rank for value in node.outputs) else None


def _rule(node: Node) -> Callable[[Node, int], Restatement | None] | None:
    if node.definition.kind is Kind.ELEMENTWISE:
        return _elementwise
    if node.domain or node.definition.is_custom:
        return None
    return _reduction if node.has(Trait.REDUCES) else _RULES.get(node.op_type)


def _moved(axes: Sequence[int] | None, rank: int) -> list[int] | None:
    if axes is None or not all(-rank <= axis < rank for axis in axes):
        return None
    return [channels_first(rank)[axis] for axis in axes]


def _listed(value: Value | None) -> list[int] | None:
    return None if value is None or value.constant is None or value.rank != 1 else value.constant.tolist()


def _elementwise(node: Node, rank: int) -> Restatement | None:
    def is_scalar(value: Value) -> bool:
        return value.shape is not None and all(size == 1 for size in value.shape) and value.rank != rank

    data = {position: value for position, value in enumerate(node.inputs) if value and not is_scalar(value)}
    return Restatement(list(data)) if all(value.rank is not None for value in data.values()) else None


def _along_axis(node: Node, rank: int, default: int = 0) -> Restatement | None:
    data = range(len(node.inputs) if node.op_type == "Concat" else 1)
    axes = _moved([node.attributes.get("axis", default)], rank)
    if axes is None or any(value.rank != rank for value in node.present_inputs[: len(data)]):
        return None
    return Restatement(data, {"axis": axes[0]})


def _quantization(node: Node, rank: int) -> Restatement | None:
    scale = node.present_inputs[1]
    if node.attributes.get("block_size") or scale.rank not in (0, 1):
        return None
    return Restatement([0]) if scale.shape in ((), (1,)) else _along_axis(node, rank, default=1)


def _reduction(node: Node, rank: int) -> Restatement | None:
    if not node.attributes.get("keepdims", 1):
        return None
    if axes := _moved(node.attributes.get("axes"), rank):
        return Restatement([0], {"axes": tuple(axes)})
    axes = _moved(_listed(node.input(1)), rank)
    return Restatement([0], constants={1: axes}) if axes else None


def _slice(node: Node, rank: int) -> Restatement | None:
    axes = _moved(_listed(node.input(3)), rank)
    return Restatement([0], constants={3: axes}) if axes else None


def _pad(node: Node, rank: int) -> Restatement | None:
    if node.input(3):
        return _slice(node, rank)  # Pad, like Slice, has its axes in input 3.
    pads = _listed(node.input(1))
    if pads is None or len(pads) != 2 * rank:
        return None
    order = np.array(channels_last(rank), INT64)
    return Restatement([0], constants={1: [pads[index] for index in (*order, *order + rank)]})


_RULES: dict[str, Callable[[Node, int], Restatement | None]] = {
    "Concat": _along_axis,
    "Split": _along_axis,
    "Identity": lambda node, rank: Restatement([0]),
    "Pad": _pad,
    "Slice": _slice,
    "QuantizeLinear": _quantization,
    "DequantizeLinear": _quantization,
}
