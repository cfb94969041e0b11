"""Shape rules of the operators that only rearrange a tensor."""

from collections.abc import Sequence
from math import prod

from arrayort.errors import Fail, InvalidArgument
from arrayort.limits import check_shape
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import refusing_as, sizes, vector
from arrayort.ops.checks.axes import checked_axes
from arrayort.ops.checks.broadcast import broadcast_shapes


def reshaped(shape: Shape, requested: Sequence[int], allow_zero: bool) -> Shape:
    """Resolves -1, and unless `allow_zero` also 0, which stands for the input's size on that axis."""

    def refusal(cause: str) -> Fail:
        return Fail(f"cannot reshape {list(shape)} to {list(requested)}: {cause}")

    result = list(vector("shape", requested))
    check_shape(result)
    if 0 in result and not allow_zero:
        if 0 in result[len(shape) :]:
            raise refusal("a 0 copies an axis that the input lacks")
        result = [size or shape[axis] for axis, size in enumerate(result)]
    if min(result, default=0) < -1 or result.count(-1) > 1:
        raise refusal("the only negative size allowed is a single -1")
    if -1 in result:
        if 0 in result:
            raise refusal("-1 is ambiguous beside an empty axis")
        result[result.index(-1)] = prod(shape) // -prod(result)
    if prod(result) != prod(shape):
        raise refusal(f"the input has {prod(shape)} elements")
    return tuple(result)


def flattened(shape: Shape, axis: int) -> Shape:
    """The matrix whose rows are the axes before `axis`."""
    if not -len(shape) <= axis <= len(shape):
        raise Fail(f"axis {axis} is out of range for rank {len(shape)}")
    return prod(shape[:axis]), prod(shape[axis:])


def squeezed(shape: Shape, axes: Sequence[int] | None) -> Shape:
    """Without `axes`, or if they are None or empty, without every axis of size 1."""
    dropped = () if axes is None else checked_axes(vector("axes", axes), len(shape))
    if not dropped:
        return tuple(size for size in shape if size != 1)
    for axis in dropped:
        if shape[axis] != 1:
            raise Fail(f"cannot squeeze axis {axis} of shape {list(shape)}: its size is not 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


def unsqueezed(shape: Shape, axes: Sequence[int] | int) -> Shape:
    """With a size of 1 at each of `axes`, which number the result's axes."""
    added = [axes] if isinstance(axes, int) else vector("axes", axes)
    result = list(shape)
    for axis in sorted(checked_axes(added, len(shape) + len(added))):
        result.insert(axis, 1)
    check_shape(result)
    return tuple(result)


def expanded(shape: Shape, requested: Sequence[int]) -> Shape:
    """Expand's result. Either shape may stretch the other."""
    check_shape(target := sizes("shape", requested))
    with refusing_as(InvalidArgument):
        return broadcast_shapes(shape, target)


def permutation(rank: int, perm: Sequence[int] | None) -> tuple[int, ...]:
    """Transpose's order of axes, which is reversed by default."""
    if perm is None:
        return tuple(reversed(range(rank)))
    if sorted(perm) != list(range(rank)):
        raise InvalidArgument(f"perm {list(perm)} is not a permutation of {rank} axes")
    return tuple(perm)
