"""The axes and shapes of reductions."""

from collections.abc import Sequence

from arrayort.errors import Fail
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import vector
from arrayort.ops.checks.axes import checked_axis


def reduced_axes(axes: Sequence[int] | None, rank: int, noop_with_empty_axes: int) -> tuple[int, ...]:
    """An axis that is named twice is reduced once."""
    if axes is None or not vector("axes", axes):
        return () if noop_with_empty_axes else tuple(range(rank))
    return tuple({checked_axis(axis, rank) for axis in axes})


def reduced_shape(shape: Shape, axes: Sequence[int], keepdims: int) -> Shape:
    """The result's shape, for axes from `reduced_axes`."""
    result = tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes)
    if 0 in shape:  # Only then can it outgrow the input.
        check_size(result, 1)
    return result


def checked_search_axis(axis: int, shape: Shape) -> int:
    """The axis along which to find the position of an extreme."""
    axis = checked_axis(axis, len(shape))
    if shape[axis] == 0:
        raise Fail(f"axis {axis} of shape {list(shape)} is empty, so it has no extreme")
    return axis


def checked_top_count(k: int, size: int) -> int:
    """TopK's `k`, for an axis of `size` elements."""
    if not 0 <= k <= size:
        raise Fail(f"k is {k}, but must be between 0 and the axis's size, {size}")
    return k
