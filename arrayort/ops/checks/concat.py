"""Joining tensors along an axis, and cutting them apart."""

from collections.abc import Sequence

from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import vector
from arrayort.ops.checks.axes import checked_axis


def concat_shape(shapes: Sequence[Shape], axis: int) -> tuple[int, Shape]:
    """The axis counted from the front, and the result's shape.

    As in ONNX Runtime, a part that has no length along the axis need agree only in rank.
    """
    rank = len(shapes[0])
    axis = checked_axis(axis, rank)
    first = next((shape for shape in shapes if len(shape) == rank and shape[axis]), shapes[0])
    before, after, length = first[:axis], first[axis + 1 :], 0
    for shape in shapes:
        if len(shape) != rank or (shape[axis] and (shape[:axis] != before or shape[axis + 1 :] != after)):
            raise Fail(f"cannot join shapes {list(first)} and {list(shape)} along axis {axis}")
        length += shape[axis]
    return axis, (*before, length, *after)


def split_sizes(length: int, output_count: int, split: Sequence[int] | None, num_outputs: int | None) -> Sequence[int]:
    """The parts of an axis. Only `num_outputs` allows a last part that is shorter than the others."""
    split = None if split is None else vector("split", split)
    if num_outputs is not None:
        if split:
            raise InvalidArgument(f"both split {list(split)} and num_outputs {num_outputs} are given")
        if num_outputs != output_count:
            raise InvalidArgument(f"num_outputs is {num_outputs}, but the node has {output_count} outputs")
        part = -(-length // output_count)
        last = length - part * (output_count - 1)
        if last < 0:
            raise Fail(f"an axis of size {length} cannot give {output_count - 1} parts of {part} and a remainder")
        return [part] * (output_count - 1) + [last]
    if not split:
        if length % output_count:
            raise Fail(f"an axis of size {length} does not divide into {output_count} equal parts")
        return [length // output_count] * output_count
    if len(split) != output_count or sum(split) != length or min(split) < 0:
        raise InvalidArgument(f"split {list(split)} does not cut an axis of size {length} into {output_count} parts")
    return split
