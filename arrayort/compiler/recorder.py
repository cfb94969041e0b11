"""A recorder writes down launches, and runs nothing. Each provider's subclass has its kernels for the primitives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from math import prod
from typing import Literal, TypeAlias

import numpy as np

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array, DType
from arrayort.compiler.formula import Formula, reading
from arrayort.compiler.tensor import Buffer, Form, Tensor, dense_strides
from arrayort.limits import check_size

# Raises the error for a value that a kernel has refused.
Refusal: TypeAlias = Callable[[int], object]
Fold: TypeAlias = Literal["add", "multiply", "maximum", "minimum", "argmax", "argmin"]


class Recorder(ABC):
    """The launches of one group, as a table of 64-bit words whose meaning is the provider's own."""

    # A kernel that would cost more, in additions, is cut. This bounds the time to compile it, and its operands.
    most_extent = 400

    def __init__(self) -> None:
        self.words: list[int] = []
        self.starts: list[int] = []  # The position of each launch.
        self.pointers: list[tuple[int, Buffer, int]] = []  # (position, buffer, number of the launch)
        self.kernels: list[tuple[int, Callable[[], int]]] = []  # (position, what compiles its kernel when needed)
        self.refusals: dict[int, tuple[int, Refusal]] = {}  # By the position of the launch, with its `operation`.
        self.operation = 0  # Which of the group's is being traced.
        self.scratch_bytes = 0  # For each thread.
        self.most_tasks = 0  # Of any one launch.

    def write_pointer(self, x: Tensor) -> None:
        """Two words: linking fills in the number of a base address, and adds the buffer's place to the offset."""
        self.pointers.append((len(self.words), x.buffer, len(self.starts)))
        self.words += (0, x.offset * x.dtype.itemsize)

    def empty(self, shape: Shape, dtype: DType = FLOAT32, order: Sequence[int] | None = None) -> Tensor:
        check_size(shape, dtype.itemsize)
        return Tensor(self, Buffer(prod(shape) * dtype.itemsize), dtype, shape, dense_strides(shape, order))

    def constant(self, array: Array) -> Tensor:
        return Tensor(self, Buffer(constant=array), *Form.of(array))

    def assign(self, out: Tensor, x: Tensor) -> Tensor:
        """Moves bits, so all types of one size share a kernel."""
        bits = np.dtype(f"u{x.dtype.itemsize}")
        self.map(out.reinterpreted(bits), reading(x.broadcast_to(out.shape).reinterpreted(bits)))
        return out

    def copy(self, x: Tensor) -> Tensor:
        """In C order."""
        return self.assign(self.empty(x.shape, x.dtype), x)

    # The primitives. Any of their tensors may be empty.

    @abstractmethod
    def map(self, out: Tensor, formula: Formula) -> None:
        """`out` may be one of the inputs, but overlaps none in any other way."""

    @abstractmethod
    def reduce(self, fold: Fold, formula: Formula, axes: Shape, epilogue: Formula) -> Tensor:
        """Over `axes`, which are not empty, and which the epilogue and the result keep with a size of 1.

        A long sum stays accurate. A NaN wins among extremes, and the first among equals.
        """

    @abstractmethod
    def scan(self, fold: Fold, formula: Formula, axis: int) -> Tensor:
        """Running sums or products."""

    @abstractmethod
    def select(self, x: Tensor, count: int, largest: bool) -> Tensor:
        """The int64 positions of the best elements along the last axis, in order. NaN is the largest."""

    @abstractmethod
    def scatter(self, formula: Formula) -> None:
        """The formula ends in a store. Where two positions reach one element, the later in C order comes last."""

    @abstractmethod
    def check(self, formula: Formula, refusal: Refusal) -> None:
        """The formula ends in a requirement."""
