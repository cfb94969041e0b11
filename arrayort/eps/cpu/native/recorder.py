"""Records kernel launches on symbolic tensors. Nothing runs until the recording has become a Program."""

import struct
from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import Any

import numpy as np

from arrayort.eps.cpu.native.kernels import elementwise
from arrayort.eps.cpu.native.stage.kernel import ELEMENTS, Stage, kernel_address
from arrayort.eps.cpu.native.stage.target import Target
from arrayort.eps.cpu.native.tensor import Buffer, Tensor, dense_strides
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.dtypes import FLOAT32
from arrayort.ops.protocol import Array, DType

# Tasks per thread at which a late thread no longer shows, and the least work, in multiply-adds, worth sharing out.
_TASKS_PER_THREAD = 12
_LEAST_TASK_WORK = 100_000


class Recorder:
    def __init__(self, target: Target, threads: int) -> None:
        self.target, self.threads = target, threads
        self.words: list[int] = []  # The table of steps, as the pool reads it.
        self.pointers: list[tuple[int, Buffer, int]] = []  # (position in `words`, buffer, number of the launch)
        self.launches = 0
        self.scratch_bytes = 0
        self.parallel = False
        self._offsets: dict[tuple[Shape, Shape], Array] = {}
        self._patterns: dict[Hashable, tuple[Recorder, Sequence[Tensor]]] = {}

    def empty(self, shape: Shape, dtype: DType = FLOAT32, order: Sequence[int] | None = None) -> Tensor:
        check_size(shape, dtype.itemsize)
        return Tensor(self, Buffer(prod(shape) * dtype.itemsize), dtype, shape, dense_strides(shape, order))

    def tensor(self, array: Array, input: int | None = None) -> Tensor:
        """Stands for the run's input of that number, or else for this very array."""
        buffer = Buffer(constant=array) if input is None else Buffer(input=input)
        return Tensor(self, buffer, array.dtype, array.shape, tuple([s // array.itemsize for s in array.strides]))

    def offsets(self, shape: Shape, strides: Shape) -> Tensor:
        """A table of every position's offset, in C order. It lets a kernel walk any number of axes as one."""
        if (shape, strides) not in self._offsets:
            table = np.zeros((), np.int64)
            check_size(shape, table.itemsize)
            for size, stride in zip(shape, strides, strict=True):
                if size != 1:
                    table = table[..., None] + np.arange(size) * stride
            self._offsets[shape, strides] = table.reshape(-1)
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
        return 1 if self.threads == 1 else max(1, min(self.threads * _TASKS_PER_THREAD, work // _LEAST_TASK_WORK))

    def launch(self, stage: Stage, tasks: int, *arguments: Any, scratch_bytes: int = 0, **fixed: Hashable) -> None:
        if not tasks:
            return
        start = len(self.words)
        self.words += (0, 0, 0)
        structure = self._write(arguments)
        self.words[start : start + 3] = (
            kernel_address(stage, self.target, structure, **fixed),
            tasks,
            len(self.words) - start,
        )
        self.launches += 1
        self.scratch_bytes = max(self.scratch_bytes, scratch_bytes)
        self.parallel |= tasks > 1

    def include(
        self, signature: Hashable, emit: Callable[..., Sequence[Tensor]], arguments: Sequence[Any]
    ) -> list[Tensor]:
        """Records `emit(*arguments)`, where equal signatures promise equal functions.

        Models repeat their layers, so each distinct call is recorded once, apart, and then copied onto its buffers.
        """
        key = (signature, *[(x.dtype, x.shape, x.strides) if isinstance(x, Tensor) else repr(x) for x in arguments])
        if key not in self._patterns:
            apart = Recorder(self.target, self.threads)
            apart._offsets = self._offsets
            stand_ins = [
                Tensor(apart, Buffer(input=number), x.dtype, x.shape, x.strides) if isinstance(x, Tensor) else x
                for number, x in enumerate(arguments)
            ]
            self._patterns[key] = apart, emit(*stand_ins)
        return self._append(*self._patterns[key], arguments)

    def _append(self, pattern: "Recorder", results: Sequence[Tensor], arguments: Sequence[Any]) -> list[Tensor]:
        """Copies another recording, with `arguments` for its inputs and new buffers for those that it fills."""
        copies: dict[Buffer, Buffer] = {}

        def counterpart(buffer: Buffer) -> tuple[Buffer, int]:
            """Here, and how many bytes into it."""
            if buffer.input is not None:
                x = arguments[buffer.input]
                return x.buffer, x.offset * x.dtype.itemsize
            if buffer.constant is None and buffer not in copies:
                copies[buffer] = Buffer(buffer.nbytes)
            return copies.get(buffer, buffer), 0

        start = len(self.words)
        self.words += pattern.words
        for position, buffer, launch in pattern.pointers:
            buffer, shift = counterpart(buffer)
            self.words[start + position + 1] += shift
            self.pointers.append((start + position, buffer, self.launches + launch))
        self.launches += pattern.launches
        self.scratch_bytes = max(self.scratch_bytes, pattern.scratch_bytes)
        self.parallel |= pattern.parallel
        placed = [(y, *counterpart(y.buffer)) for y in results]
        return [
            Tensor(self, buffer, y.dtype, y.shape, y.strides, y.offset + shift // y.dtype.itemsize)
            for y, buffer, shift in placed
        ]

    def _write(self, argument: Any) -> Hashable:
        """Appends an argument's words and returns its structure."""
        if isinstance(argument, int):
            self.words.append(argument)
            return int
        if isinstance(argument, Tensor):
            self.pointers.append((len(self.words), argument.buffer, self.launches))
            self.words += (0, argument.offset * argument.dtype.itemsize)
            return ELEMENTS[argument.dtype]
        if isinstance(argument, float):
            self.words += struct.unpack("i", struct.pack("f", argument))
            return float
        return None if argument is None else (type(argument), *map(self._write, argument))
