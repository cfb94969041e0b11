"""What rules can prove about a node or a value. A result of None means that the fact is not known at load."""

from collections.abc import Sequence
from typing import NamedTuple

from arrayort.graph.ir import Node, Value


def integers(node: Node, name: str, position: int, default: Sequence[int] | None = None) -> list[int] | None:
    """An argument that is an attribute in old opsets and an input in new ones."""
    given = node.input(position)
    if given is None:
        listed = node.attributes.get(name, default)
        return None if listed is None else list(listed)
    return given.constant.tolist() if given.constant is not None and given.rank == 1 else None


def is_made_by(value: Value, *op_types: str) -> bool:
    return value.producer is not None and not value.producer.domain and value.producer.op_type in op_types


def permutation(transpose: Node) -> list[int] | None:
    rank = transpose.present_inputs[0].rank
    axes = integers(transpose, "perm", 1, None if rank is None else range(rank)[::-1])
    return axes if axes is not None and sorted(axes) == list(range(len(axes) if rank is None else rank)) else None


def slices(node: Node) -> dict[int, slice] | None:
    """The slice that a Slice node takes on each axis. Axes are as the node gives them, so they may be negative."""
    starts, ends = integers(node, "starts", 1), integers(node, "ends", 2)
    if starts is None or ends is None:
        return None
    axes, steps = integers(node, "axes", 3, range(len(starts))), integers(node, "steps", 4, [1] * len(starts))
    if axes is None or steps is None or 0 in steps or not len(starts) == len(ends) == len(set(axes)) == len(steps):
        return None
    return dict(zip(axes, map(slice, starts, ends, steps), strict=False))


class SizeOf(NamedTuple):
    """A size known only at run time. Names of dimensions prove nothing, as feeds need not honour them."""

    value: Value
    axis: int


def sizes(value: Value) -> list[int | SizeOf] | None:
    if value.shape is None:
        return None
    return [size if isinstance(size, int) else SizeOf(value, axis) for axis, size in enumerate(value.shape)]


def listed_sizes(shape: Value) -> list[int | SizeOf] | None:
    """The elements of a shape tensor that is concatenated from constants and from parts of Shape."""
    parts = shape.producer.present_inputs if shape.producer and is_made_by(shape, "Concat") else [shape]
    listed: list[int | SizeOf] = []
    for part in parts:
        node = part.producer
        if node is not None and is_made_by(part, "Slice"):
            whole, cuts = _unsliced_sizes(node.present_inputs[0]), slices(node) or {}
            elements = whole[cuts[0]] if whole is not None and list(cuts) == [0] and cuts[0].step == 1 else None
        elif node is not None and is_made_by(part, "Unsqueeze") and integers(node, "axes", 1) == [0]:
            elements = _gathered_size(node.present_inputs[0])
        else:
            elements = _unsliced_sizes(part)
        if elements is None:
            return None
        listed += elements
    return listed


def _gathered_size(size: Value) -> list[int | SizeOf] | None:
    if size.producer is None or not is_made_by(size, "Gather"):
        return None
    shape, index = size.producer.present_inputs
    whole = _unsliced_sizes(shape)
    if whole is None or index.constant is None or index.rank != 0 or not -len(whole) <= index.constant < len(whole):
        return None
    return [whole[int(index.constant)]]


def _unsliced_sizes(shape: Value) -> list[int | SizeOf] | None:
    if shape.constant is not None and shape.rank == 1:
        return shape.constant.tolist()
    node = shape.producer
    if node is not None and is_made_by(shape, "Shape") and (whole := sizes(node.present_inputs[0])) is not None:
        return whole[node.attributes.get("start") : node.attributes.get("end")]
    return None
