"""Operators that copy values to new places."""

from collections.abc import Sequence

from arrayort.array.dtypes import INT64, zero_of
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.concat import concat_shape
from arrayort.ops.checks.rearrangement import depth_to_space_shape, space_to_depth_shape, tile_plan
from arrayort.ops.checks.recurrent import check_sequence_lengths
from arrayort.ops.creation import diagonal_numbers
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@op("Concat", since=4, traits=Trait.STAYS_SMALL | Trait.SELECTS)
def concat(xp: ArrayModule, *parts: Array, axis: int) -> Array:
    axis, _ = concat_shape([part.shape for part in parts], axis)
    return xp.concatenate([part for part in parts if part.shape[axis]] or parts[:1], axis)


@op("Tile", since=6, host=("repeats",), traits=Trait.SELECTS)
def tile(xp: ArrayModule, x: Array, repeats: Sequence[int]) -> Array:
    plan = tile_plan(x.shape, repeats)
    return xp.broadcast_to(x.reshape(plan.source), plan.stretched).reshape(plan.shape)


@op("DepthToSpace", since=1, traits=Trait.LAYOUT_SENSITIVE)
def depth_to_space(xp: ArrayModule, x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    shape = depth_to_space_shape(x.shape, blocksize, mode)
    batch, channels = shape[:2]
    if mode == "DCR":
        blocks = x.reshape(batch, blocksize, blocksize, channels, *x.shape[2:]).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, channels, blocksize, blocksize, *x.shape[2:]).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(shape)


@op("SpaceToDepth", since=1, traits=Trait.LAYOUT_SENSITIVE)
def space_to_depth(xp: ArrayModule, x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    shape = space_to_depth_shape(x.shape, blocksize, mode)
    blocks = x.reshape(*x.shape[:2], shape[2], blocksize, shape[3], blocksize)
    return blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)).reshape(shape)


@op("Trilu", since=14, host=("k",))
def trilu(xp: ArrayModule, x: Array, k: int | None = None, *, upper: int = 1) -> Array:
    if x.ndim < 2:
        raise InvalidArgument(f"the input must have rank 2 or more, but has shape {list(x.shape)}")
    diagonals, edge = diagonal_numbers(xp, *x.shape[-2:]), 0 if k is None else scalar("k", k)
    return xp.where(diagonals >= edge if upper else diagonals <= edge, x, xp.full((), zero_of(x.dtype), x.dtype))


@op("ReverseSequence", since=10, host=("lengths",))
def reverse_sequence(
    xp: ArrayModule, x: Array, lengths: Sequence[int], *, batch_axis: int = 1, time_axis: int = 0
) -> Array:
    if x.ndim < 2 or {batch_axis, time_axis} != {0, 1}:
        raise Fail(f"batch_axis {batch_axis} and time_axis {time_axis} must be the first two of shape {list(x.shape)}")
    batch, steps = x.shape[batch_axis], x.shape[time_axis]
    check_sequence_lengths(lengths, batch, steps)
    ends, times = xp.asarray(lengths, INT64)[:, None], xp.arange(steps)
    sources = xp.where(times < ends, ends - 1 - times, times)
    return x.swapaxes(0, batch_axis)[xp.arange(batch)[:, None], sources].swapaxes(0, batch_axis)
