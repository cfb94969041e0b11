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

    # A kernel that would cost more additions than this is split. That bounds its compile time and its operand count.
    most_extent = 400

    def __init__(self) -> None:
        self.words: list[int] = []
        self.starts: list[int] = []  # The position of each launch.
        self.pointers: list[tuple[int, Buffer, int]] = []  # (position, buffer, number of the launch)
        # (position, a function that compiles the kernel and returns its address)
        self.kernels: list[tuple[int, Callable[[], int]]] = []
        # By a launch's position: its operation's number and its refusal.
        self.refusals: dict[int, tuple[int, Refusal]] = {}
        self.operation = 0  # The number, within the group, of the operation that is being traced.
        self.scratch_bytes = 0  # The scratch memory that each thread needs.
        self.most_tasks = 0  # The largest number of tasks in any one launch.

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
        """Copies `x` into `out` as raw bits, so that all dtypes of one size share a kernel."""
        bits = np.dtype(f"u{x.dtype.itemsize}")
        self.map(out.reinterpreted(bits), reading(x.broadcast_to(out.shape).reinterpreted(bits)))
        return out

    def copy(self, x: Tensor) -> Tensor:
        """A copy of `x` in C order."""
        return self.assign(self.empty(x.shape, x.dtype), x)

    # The primitives. Any of their tensors may be empty.

    @abstractmethod
    def map(self, out: Tensor, formula: Formula) -> None:
        """Writes the formula's values to `out`, which may be one of the inputs but overlaps no input otherwise."""

    @abstractmethod
    def reduce(self, fold: Fold, formula: Formula, axes: Shape, epilogue: Formula) -> Tensor:
        """Folds the formula's values over `axes`, which are not empty. The epilogue and the result keep them at size 1.

        A long sum must stay accurate. Among extremes a NaN wins, and among equal extremes the first.
        """

    @abstractmethod
    def scan(self, fold: Fold, formula: Formula, axis: int) -> Tensor:
        """Running sums or products."""

    @abstractmethod
    def select(self, x: Tensor, count: int, largest: bool) -> Tensor:
        """The int64 positions of the best elements along the last axis, in order. NaN is the largest."""

    @abstractmethod
    def scatter(self, formula: Formula) -> None:
        """Runs a formula that ends in a store. If two positions write one element, the later in C order writes last."""

    @abstractmethod
    def check(self, formula: Formula, refusal: Refusal) -> None:
        """Runs a formula that ends in a `require`. `refusal` raises the error if the requirement fails."""
