"""Slice."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from arrayort.array.checks import slice_bounds
from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import refusing_as, vector
from arrayort.ops.checks.axes import checked_axes


class SlicePlan(NamedTuple):
    """The positions `taken` from each leading axis, and the sizes of the untouched axes after them.

    In a dense input, each position that is taken starts a run of `block` elements that can be copied as one.
    """

    taken: tuple[range, ...]
    untouched: Shape

    @property
    def shape(self) -> Shape:
        return (*map(len, self.taken), *self.untouched)

    @property
    def block(self) -> int:
        return prod(self.untouched)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in self.taken)


def slice_plan(
    shape: Shape,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> SlicePlan:
    """Clamps bounds and steps of any size, such as the limits of int32 and int64, to the axis."""
    index = slice_index(shape, starts, ends, axes, steps)
    return SlicePlan(tuple(range(size)[part] for size, part in zip(shape, index, strict=False)), shape[len(index) :])


def slice_index(
    shape: Shape,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> tuple[slice, ...]:
    """The `slices` of that plan. It makes no `range`, which would tie a compiled template to one size."""
    count = len(vector("starts", starts))
    axes = list(range(count)) if axes is None else axes
    steps = [1] * count if steps is None else steps
    for name, values in ("ends", ends), ("axes", axes), ("steps", steps):
        if len(vector(name, values)) != count:
            raise Fail(f"{name} {list(values)} and starts {list(starts)} differ in length")
    if 0 in steps:
        raise InvalidArgument(f"steps {list(steps)} has a step of 0")
    with refusing_as(InvalidArgument):
        axes = checked_axes(axes, len(shape))
    taken = [(0, size, 1) for size in shape]
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Unlike Python, ONNX moves a backward start that lies before the axis onto its first element.
        first, kept, stride = slice_bounds(slice(max(start, -shape[axis]), end, step), shape[axis])
        taken[axis] = (first if kept else 0, kept, stride)
    while taken and taken[-1] == (0, shape[len(taken) - 1], 1):
        taken.pop()
    stops = [first + (kept - 1) * stride + (1 if stride > 0 else -1) for first, kept, stride in taken]
    return tuple(
        slice(first, stop if stop >= 0 else None, stride) for (first, _, stride), stop in zip(taken, stops, strict=True)
    )
