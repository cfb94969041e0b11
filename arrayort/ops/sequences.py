"""Sequences, which are lists that are never changed, and optionals, which are their content or None."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from arrayort.array.dtypes import BOOL, INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail, InvalidArgument
from arrayort.limits import OBJECT_BYTES, check_size
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.sequences import checked_position, chunk_sizes, stacked_part
from arrayort.ops.movement import concat
from arrayort.ops.registry import op

_ALIGNMENT_BYTES = 256  # A kernel's result may lie in a block that is this much larger.


def detached(x: Array) -> Array:
    """For a tensor that is collected. A view is copied if it would keep a larger array alive."""
    if (block := getattr(x, "base", None)) is None:
        return x
    is_whole = getattr(block, "base", block) is None and block.nbytes <= x.nbytes + _ALIGNMENT_BYTES
    return x if is_whole else x.copy()


@op("SequenceEmpty", since=11)
def sequence_empty(xp: ArrayModule, *, dtype: int = 1) -> list[Array]:
    return []


@op("SequenceConstruct", since=11)
def sequence_construct(xp: ArrayModule, *tensors: Array) -> list[Array]:
    return list(map(detached, tensors))


@op("SequenceLength", since=11)
def sequence_length(xp: ArrayModule, sequence: list[Array]) -> Array:
    return xp.asarray(len(sequence), dtype=INT64)


@op("SequenceAt", since=11, host=("position",))
def sequence_at(xp: ArrayModule, sequence: list[Array], position: int) -> Array:
    return sequence[checked_position(position, len(sequence))]


@op("SequenceInsert", since=11, host=("position",))
def sequence_insert(xp: ArrayModule, sequence: list[Array], tensor: Array, position: int | None = None) -> list[Array]:
    index = len(sequence) if position is None else checked_position(position, len(sequence), inserting=True)
    return [*sequence[:index], detached(tensor), *sequence[index:]]


@op("SequenceErase", since=11, host=("position",))
def sequence_erase(xp: ArrayModule, sequence: list[Array], position: int | None = None) -> list[Array]:
    index = checked_position(-1 if position is None else position, len(sequence))
    return sequence[:index] + sequence[index + 1 :]


@op("SplitToSequence", since=11, host=("split",))
def split_to_sequence(
    xp: ArrayModule, x: Array, split: int | Sequence[int] | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Array]:
    axis = checked_axis(axis, x.ndim)
    if not isinstance(split, list):
        check_size((x.shape[axis] // max(split if isinstance(split, int) else 1, 1),), OBJECT_BYTES)
    before: tuple[Any, ...] = (slice(None),) * axis
    # The specification ignores keepdims beside any split, but PyTorch exports `unbind` with it and a split of 1.
    if split in (None, 1) and not keepdims:
        return [x[*before, index, ...] for index in range(x.shape[axis])]
    bounds = accumulate(chunk_sizes(x.shape[axis], 1 if split is None else split), initial=0)
    return [x[*before, start:stop] for start, stop in pairwise(bounds)]


@op("ConcatFromSequence", since=11)
def concat_from_sequence(xp: ArrayModule, sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    if not sequence:
        raise Fail("the sequence is empty")
    return stack(xp, sequence, axis) if new_axis else concat(xp, *sequence, axis=axis)


def stack(xp: ArrayModule, tensors: Sequence[Array], axis: int = 0) -> Array:
    part = stacked_part([x.shape for x in tensors], axis)
    return xp.concatenate([x.reshape(part) for x in tensors], axis)


@op("Optional", since=15)
def optional(xp: ArrayModule, element: Any = None, *, type: object = None) -> Any:
    return element


@op("OptionalHasElement", since=15)
def optional_has_element(xp: ArrayModule, optional: Any = None) -> Array:
    return xp.asarray(optional is not None, dtype=BOOL)


@op("OptionalGetElement", since=15)
def optional_get_element(xp: ArrayModule, optional: Any) -> Any:
    if optional is None:
        raise InvalidArgument("the optional is empty")
    return optional
