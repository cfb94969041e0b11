"""Gathering and scattering."""

from arrayort.array.checks import check_index_range as check_index_range
from arrayort.array.checks import check_position as check_position
from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.axes import checked_axis


def gather_shape(data: Shape, indices: Shape, axis: int) -> tuple[int, Shape]:
    """Gather's axis counted from the front, and its result's shape."""
    axis = checked_axis(axis, len(data))
    return axis, data[:axis] + indices + data[axis + 1 :]


def elements_axis(data: Shape, indices: Shape, axis: int) -> int:
    """The axis of GatherElements or ScatterElements, counted from the front."""
    axis = checked_axis(axis, len(data))
    if len(indices) != len(data):
        raise InvalidArgument(f"indices of shape {list(indices)} and data of shape {list(data)} differ in rank")
    for other, size in enumerate(indices):
        if other != axis and size > data[other]:
            raise InvalidArgument(f"indices of shape {list(indices)} exceed data of shape {list(data)} on axis {other}")
    return axis


def addressed_shape(data: Shape, indices: Shape, batch_dims: int = 0) -> Shape:
    """The shape of all that index tuples select: GatherND's result and ScatterND's updates."""
    if not 0 <= batch_dims < min(len(data), len(indices)):
        raise InvalidArgument(
            f"data of shape {list(data)} and indices of shape {list(indices)} need more axes than the "
            f"{batch_dims} batch axes"
        )
    if data[:batch_dims] != indices[:batch_dims]:
        raise InvalidArgument(f"data {list(data)} and indices {list(indices)} differ in their {batch_dims} batch axes")
    if batch_dims + indices[-1] > len(data):
        raise InvalidArgument(f"tuples of {indices[-1]} indices are too long for data of shape {list(data)}")
    return indices[:-1] + data[batch_dims + indices[-1] :]


def check_updates(updates: Shape, expected: Shape) -> None:
    """The updates of a scatter have the shape of what its indices select."""
    if updates != expected:
        raise InvalidArgument(f"updates have shape {list(updates)}, but the indices select {list(expected)}")
