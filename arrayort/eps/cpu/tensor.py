"""Strided tensors without values. They stand for arrays while a run is recorded, and views of them cost nothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

from arrayort.array.protocol import Array, DType
from arrayort.errors import Fail
from arrayort.ops.checks import Shape
from arrayort.ops.checks.broadcast import broadcasts_to

if TYPE_CHECKING:
    from arrayort.eps.cpu.recorder import Recorder


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory that tensors view: a constant array, one of the recording's inputs, or else a block that it fills."""

    nbytes: int = 0
    constant: Array | None = None
    input: int | None = None


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """`order` lists the axes from the slowest in memory to the fastest; by default they are in C order."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


@dataclass(eq=False, slots=True)
class Tensor:
    """Has the members of an array that operators of Kind.VIEW and Kind.SHAPE use. Strides count elements."""

    recorder: Recorder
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

    def __getitem__(self, slices: tuple[slice, ...]) -> Tensor:
        shape, strides, shift = list(self.shape), list(self.strides), 0
        for axis, part in enumerate(slices):
            kept = range(shape[axis])[part]
            shape[axis] = len(kept)
            shift += kept.start * strides[axis] if kept else 0
            strides[axis] *= kept.step if len(kept) > 1 else 1
        return self.restrided(tuple(shape), tuple(strides), shift)

    def broadcast_to(self, shape: Shape) -> Tensor:
        if shape == self.shape:
            return self
        if not broadcasts_to(self.shape, shape):
            raise Fail(f"cannot broadcast shape {list(self.shape)} to {list(shape)}")
        kept = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.restrided(tuple(shape), (0,) * (len(shape) - self.ndim) + tuple(kept))

    def reshape(self, shape: Shape) -> Tensor:
        """A view if the strides allow one, and else a recorded copy."""
        if prod(shape) != self.size or min(shape, default=0) < 0:
            raise Fail(f"cannot reshape {list(self.shape)} to {list(shape)}")
        strides = self._strides_as(shape) if self.size else dense_strides(shape)
        if strides is None:
            return self.recorder.copy(self).restrided(tuple(shape), dense_strides(shape))
        return self.restrided(tuple(shape), strides)

    def with_dense_lines(self) -> Tensor:
        """This tensor, or a copy, with consecutive elements along the last axis."""
        return self if self.shape[-1] <= 1 or self.strides[-1] == 1 else self.recorder.copy(self)

    def _strides_as(self, shape: Shape) -> Shape | None:
        axes = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size != 1]
        strides, run, stride = [], 1, 1  # `run` elements, `stride` apart, are still to be given out.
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
