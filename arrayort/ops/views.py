"""Operators that rearrange a tensor without touching its values. `Kind.VIEW` says what they may use."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.concat import split_sizes
from arrayort.ops.checks.slices import slice_index
from arrayort.ops.checks.views import expanded, flattened, permutation, reshaped, squeezed, unsqueezed
from arrayort.ops.registry import Kind, op
from arrayort.ops.traits import Trait


@op("Identity", since=1, kind=Kind.VIEW)
def identity(xp: ArrayModule, x: Array) -> Array:
    return x


@op("Reshape", since=5, kind=Kind.VIEW, host=("shape",))
def reshape(xp: ArrayModule, x: Array, shape: Sequence[int], *, allowzero: int = 0) -> Array:
    return x.reshape(reshaped(x.shape, shape, bool(allowzero)))


@op("Flatten", since=1, kind=Kind.VIEW)
def flatten(xp: ArrayModule, x: Array, *, axis: int = 1) -> Array:
    return x.reshape(flattened(x.shape, axis))


@op("Squeeze", since=13, kind=Kind.VIEW, host=("axes",))
def squeeze(xp: ArrayModule, x: Array, axes: Sequence[int] | None = None) -> Array:
    return x.reshape(squeezed(x.shape, axes))


@op("Squeeze", since=1, kind=Kind.VIEW)
def squeeze_by_attribute(xp: ArrayModule, x: Array, *, axes: Sequence[int] | None = None) -> Array:
    return squeeze(xp, x, axes)


@op("Unsqueeze", since=13, kind=Kind.VIEW, host=("axes",))
def unsqueeze(xp: ArrayModule, x: Array, axes: Sequence[int] | int) -> Array:
    return x.reshape(unsqueezed(x.shape, axes))


@op("Unsqueeze", since=1, kind=Kind.VIEW)
def unsqueeze_by_attribute(xp: ArrayModule, x: Array, *, axes: Sequence[int]) -> Array:
    return unsqueeze(xp, x, axes)


@op("Transpose", since=1, kind=Kind.VIEW)
def transpose(xp: ArrayModule, x: Array, *, perm: Sequence[int] | None = None) -> Array:
    return x.transpose(permutation(x.ndim, perm))


@op("Slice", since=10, kind=Kind.VIEW, host=("starts", "ends", "axes", "steps"), varies=True)
def slice_(
    xp: ArrayModule,
    x: Array,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> Array:
    index = slice_index(x.shape, starts, ends, axes, steps)
    return x[index] if index else x


@op("Slice", since=1, kind=Kind.VIEW)
def slice_by_attributes(
    xp: ArrayModule, x: Array, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> Array:
    return slice_(xp, x, starts, ends, axes)


@op("Split", since=13, kind=Kind.VIEW, host=("split",))
def split_(
    xp: ArrayModule,
    x: Array,
    split: Sequence[int] | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    output_count: int,
) -> tuple[Array, ...]:
    axis = checked_axis(axis, x.ndim)
    bounds = accumulate(split_sizes(x.shape[axis], output_count, split, num_outputs), initial=0)
    before, after = (slice(None),) * axis, (slice(None),) * (x.ndim - axis - 1)
    return tuple(x[(*before, slice(start, stop), *after)] for start, stop in pairwise(bounds))


@op("Split", since=2, kind=Kind.VIEW)
def split_by_attribute(
    xp: ArrayModule, x: Array, *, axis: int = 0, split: Sequence[int] | None = None, output_count: int
) -> tuple[Array, ...]:
    return split_(xp, x, split, axis=axis, output_count=output_count)


@op("Expand", since=8, kind=Kind.VIEW, host=("shape",), traits=Trait.STRETCHES)
def expand(xp: ArrayModule, x: Array, shape: Sequence[int]) -> Array:
    return xp.broadcast_to(x, expanded(x.shape, shape))
