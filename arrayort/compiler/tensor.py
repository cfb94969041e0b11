"""Tensors: where elements will lie when a recording runs. They have strides but no values, so views cost nothing."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod
from operator import mul
from typing import Any, NamedTuple

from arrayort.array.checks import Shape, broadcasts_to, slice_bounds
from arrayort.array.protocol import Array, DType
from arrayort.errors import Fail
from arrayort.limits import RANK


@dataclass(eq=False, slots=True)
class Buffer:
    """The memory that tensors view. With none of the optional fields, it is new memory that launches fill."""

    nbytes: int = 0
    constant: Array | None = None
    argument: int | None = None  # If the buffer is one of the group's arguments, that argument's number.
    prepared: Hashable = None  # If the buffer holds prepared weights, the `Use` that prepares them.
    is_overwritable: bool = False  # True for an argument that the caller has bound as an output too.


# A buffer without memory, in which each element's value is its offset. `arange` and its views lie here.
POSITIONS = Buffer()
_WHOLE = (slice(None),) * RANK


class Form(NamedTuple):
    """How a tensor lies in its buffer, in elements."""

    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def of(array: Array) -> Form:
        return Form(array.dtype, array.shape, tuple([stride // array.itemsize for stride in array.strides]))


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """`order` lists the axes from the slowest in memory to the fastest; by default they are in C order."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


def reshaped_strides(old_shape: Shape, old_strides: Shape, shape: Shape) -> Shape | None:
    """The strides that view a tensor as `shape`, or None if its elements would have to move."""
    if 0 in shape:
        return dense_strides(shape)
    axes = [(size, stride) for size, stride in zip(old_shape, old_strides, strict=True) if size != 1]
    # A run of `run` elements, `stride` apart, has yet to be divided among the new axes.
    strides, run, stride = [], 1, 1
    for size in reversed(shape):
        if run == 1 and size != 1:
            run, stride = axes.pop()
        while run % size:
            outer_size, outer_stride = axes.pop()
            if outer_stride != run * stride:
                return None
            run *= outer_size
        strides.append(stride)
        run, stride = run // size, stride * size
    return tuple(reversed(strides))


@dataclass(eq=False, slots=True)
class Tensor:
    """A view of a buffer. Strides and the offset count elements."""

    recorder: Any  # The Recorder of the provider in whose memory the tensor lies.
    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def form(self) -> Form:
        return Form(self.dtype, self.shape, self.strides, self.offset)

    @property
    def distinct_size(self) -> int:
        """The number of elements, not counting repeats that broadcasting makes."""
        return prod([size for size, stride in zip(self.shape, self.strides, strict=True) if stride])

    @property
    def memory_order(self) -> list[int]:
        """The axes from the slowest in memory to the fastest."""
        return sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis]))

    @property
    def is_in_c_order(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return not self.size or all(size == 1 or stride == dense for size, stride, dense in axes)

    def restrided(self, shape: Shape, strides: Shape, shift: int = 0) -> Tensor:
        return Tensor(self.recorder, self.buffer, self.dtype, shape, strides, self.offset + shift)

    def transpose(self, order: Sequence[int]) -> Tensor:
        return self.restrided(tuple([self.shape[i] for i in order]), tuple([self.strides[i] for i in order]))

    def moveaxis(self, source: int, destination: int) -> Tensor:
        order = list(range(self.ndim))
        order.insert(destination % self.ndim, order.pop(source))
        return self.transpose(order)

    def sliced(self, starts: Shape, shape: Shape, steps: Shape) -> Tensor:
        shift = sum(map(mul, starts, self.strides)) if all(shape) else 0
        return self.restrided(shape, tuple(map(mul, self.strides, steps)), shift)

    def part(self, axis: int, start: int, size: int) -> Tensor:
        """`size` positions along one axis."""
        shape = (*self.shape[:axis], size, *self.shape[axis:][1:])
        return self.restrided(shape, self.strides, start * self.strides[axis])

    def __getitem__(self, slices: tuple[slice, ...]) -> Tensor:
        bounds = list(map(slice_bounds, slices + _WHOLE, self.shape))
        return self.sliced(*zip(*bounds, strict=True)) if bounds else self

    def distinct(self) -> Tensor:
        """A view in which each broadcast axis has size 1."""
        shape = [size if stride else min(size, 1) for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.restrided(tuple(shape), self.strides)

    def broadcast_to(self, shape: Shape) -> Tensor:
        if shape == self.shape:
            return self
        if not broadcasts_to(self.shape, shape):
            raise Fail(f"cannot broadcast shape {list(self.shape)} to {list(shape)}")
        kept = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.restrided(tuple(shape), (0,) * (len(shape) - self.ndim) + tuple(kept))

    def reshape(self, shape: Shape) -> Tensor:
        """A view if the strides allow one, and else a recorded copy."""
        if prod(shape) != self.size:
            raise Fail(f"cannot reshape {list(self.shape)} to {list(shape)}")
        strides = reshaped_strides(self.shape, self.strides, shape)
        if strides is None:
            return self.recorder.copy(self).restrided(tuple(shape), dense_strides(shape))
        return self.restrided(tuple(shape), strides)

    def with_dense_lines(self) -> Tensor:
        """This tensor, or a copy, with consecutive elements along the last axis."""
        return self if self.strides[-1] == 1 or self.shape[-1] <= 1 else self.recorder.copy(self)

    def reinterpreted(self, dtype: DType) -> Tensor:
        """The same bytes as elements of another type of that size."""
        return Tensor(self.recorder, self.buffer, dtype, self.shape, self.strides, self.offset)


def common_order(rank: int, tensors: Sequence[Tensor]) -> list[int]:
    """The memory order of the largest of `tensors`, which all have one shape. So channels-last data stays that way."""
    if not tensors:
        return list(range(rank))
    leader = max(tensors, key=lambda tensor: tensor.distinct_size) if len(tensors) > 1 else tensors[0]
    is_spanned = [bool(stride) and size != 1 for size, stride in zip(leader.shape, leader.strides, strict=True)]
    spanned = iter([axis for axis in leader.memory_order if is_spanned[axis]])
    return [next(spanned) if is_spanned[axis] else axis for axis in range(rank)]
