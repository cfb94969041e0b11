"""Records kernel launches on symbolic tensors. Nothing runs until the recording is part of a Program."""

import struct
from collections.abc import Callable, Hashable, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array, DType
from arrayort.eps.cpu.kernels import elementwise
from arrayort.eps.cpu.staging.expression import without_numbers
from arrayort.eps.cpu.staging.kernel import ELEMENTS, Stage, kernel_address
from arrayort.eps.cpu.staging.target import Target
from arrayort.eps.cpu.tensor import Buffer, Tensor, dense_strides
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.expression import Expression

# Tasks per thread at which a late thread no longer shows, and the least work, in multiply-adds, worth sharing out.
_TASKS_PER_THREAD = 12
_LEAST_TASK_WORK = 100_000
# The most, so that a run notices in good time that it should end.
_MOST_TASK_WORK = 1 << 27

# Raises the error for a value that a kernel has refused.
Refusal: TypeAlias = Callable[[int], object]


class Settings(NamedTuple):
    target: Target
    threads: int
    bfloat16: bool = False  # Whether the weights of products are rounded to it.
    winograd: bool = True  # Whether convolutions may use that method.


class Recorder:
    def __init__(self, settings: Settings, offsets: dict[tuple[Shape, Shape], Array]) -> None:
        """`offsets` keeps the tables that the recorders of one program share."""
        (self.target, self.threads, self.bfloat16, self.winograd), self._offsets = settings, offsets
        self.words: list[int] = []  # The table of launches, as the pool reads it.
        self.starts: list[int] = []
        self.pointers: list[tuple[int, Buffer, int]] = []  # (position in `words`, buffer, number of the launch)
        self.refusals: dict[int, Refusal] = {}  # By start.
        self.scratch_bytes = 0
        self.parallel = False

    def empty(self, shape: Shape, dtype: DType = FLOAT32, order: Sequence[int] | None = None) -> Tensor:
        check_size(shape, dtype.itemsize)
        return Tensor(self, Buffer(prod(shape) * dtype.itemsize), dtype, shape, dense_strides(shape, order))

    def tensor(self, array: Array) -> Tensor:
        strides = tuple([stride // array.itemsize for stride in array.strides])
        return Tensor(self, Buffer(constant=array), array.dtype, array.shape, strides)

    def offsets(self, shape: Shape, strides: Shape) -> Tensor:
        """A table of every position's offset, in C order. It lets a kernel walk any number of axes as one."""
        if (shape, strides) not in self._offsets:
            check_size(shape, np.dtype(np.int64).itemsize)
            axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size != 1]
            lines = [np.arange(size, dtype=np.int64) * stride for size, stride in axes] or [np.zeros(1, np.int64)]
            self._offsets[shape, strides] = reduce(np.add.outer, lines).reshape(-1)
        return self.tensor(self._offsets[shape, strides])

    def copy(self, x: Tensor) -> Tensor:
        """In C order."""
        return elementwise.assign(self.empty(x.shape, x.dtype), x)

    def broadcast_to(self, x: Tensor, shape: Shape) -> Tensor:
        """With this a recorder serves as the `xp` of operators of Kind.VIEW."""
        check_size(shape, x.dtype.itemsize)
        return x.broadcast_to(tuple(shape))

    def task_count(self, work: int) -> int:
        """Into how many tasks to cut that many multiply-adds."""
        shared = 1 if self.threads == 1 else min(self.threads * _TASKS_PER_THREAD, work // _LEAST_TASK_WORK)
        return max(1, shared, work // _MOST_TASK_WORK)

    def launch(
        self,
        stage: Stage,
        tasks: int,
        *arguments: Any,
        scratch_bytes: int = 0,
        refusal: Refusal | None = None,
        expressions: tuple[Expression, ...] | None = None,
        **fixed: Hashable,
    ) -> None:
        """A kernel that calls `k.refuse(value)`, as for an index out of range, ends the run with `refusal(value)`."""
        if not tasks:
            return
        start = len(self.words)
        self.words += (0, 0, 0)
        numbers: tuple[float, ...] = ()
        if expressions is not None:
            fixed["expressions"], numbers = without_numbers(expressions)
        address = kernel_address(stage, self.target, self._write((*arguments, numbers)), **fixed)
        self.words[start : start + 3] = address, tasks, len(self.words) - start
        self.starts.append(start)
        if refusal is not None:
            self.refusals[start] = refusal
        self.scratch_bytes = max(self.scratch_bytes, scratch_bytes)
        self.parallel |= tasks > 1

    def _write(self, argument: Any) -> Hashable:
        """Appends an argument's words and returns its structure."""
        if isinstance(argument, int):
            self.words.append(argument)
            return int
        if isinstance(argument, Tensor):
            self.pointers.append((len(self.words), argument.buffer, len(self.starts)))
            self.words += (0, argument.offset * argument.dtype.itemsize)
            return ELEMENTS[argument.dtype]
        if isinstance(argument, float):
            self.words += struct.unpack("i", struct.pack("f", argument))
            return float
        return None if argument is None else (type(argument), *map(self._write, argument))
