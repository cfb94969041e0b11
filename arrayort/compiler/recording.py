"""A recording: all the launches of a region for one set of input forms. A recording never changes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arrayort.array.checks import Shape
from arrayort.array.protocol import Array, DType
from arrayort.compiler.fragment import Summary
from arrayort.compiler.recorder import Refusal
from arrayort.compiler.tensor import Form

# A pointer is a base and an offset. The bases are: 0, the arena, each input, then each block of results.
ABSOLUTE, ARENA, INPUTS = range(3)


class Stretch(NamedTuple):
    """The words of the table that one group wrote."""

    start: int
    stop: int
    fragment: int
    labels: Sequence[str]  # The labels of the group's operations, for errors.


class Result(NamedTuple):
    base: int
    offset: int  # In bytes, as are the strides.
    shape: Shape
    strides: Shape
    dtype: DType

    @staticmethod
    def of(form: Form) -> "Result":
        """A result of this form whose buffer lies at address 0."""
        size = form.dtype.itemsize
        offset = form.offset * size * all(form.shape)
        return Result(ABSOLUTE, offset, form.shape, tuple([stride * size for stride in form.strides]), form.dtype)


class Recording(NamedTuple):
    table: Array
    stretches: Sequence[Stretch]
    results: Sequence[Result | Array]  # A result that is known while recording is given as an array.
    block_sizes: Sequence[int]
    input_count: int
    arena_bytes: int
    scratch_bytes: int  # For each thread.
    is_parallel: bool
    constants: Sequence[Array]  # The arrays that the table points to, other than weights.
    weights: Sequence[Array]
    refusals: Sequence[Mapping[int, tuple[int, Refusal]]]  # For each fragment, its `refusals`.
    summaries: Sequence[Summary]  # By fragment.
    # The fields below serve a device that cannot walk the table by itself.
    starts: Array  # The position of each launch.
    pointers: Array  # The position of each pointer.
    pointer_places: Array  # For each pointer, the offset of its buffer from its base.
    result_places: Sequence[int]  # For each result, the offset of its buffer from its base.
