"""Writes launches into a table, in the form that the thread pool reads."""

import struct
from collections.abc import Hashable
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np

from arrayort.array.checks import Shape
from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array
from arrayort.compiler.formula import Formula
from arrayort.compiler.recorder import Fold, Recorder, Refusal
from arrayort.compiler.symbols import greatest, least, repeated
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.primitives import maps, reductions, scans, selection
from arrayort.eps.cpu.staging.functions import ELEMENTS
from arrayort.eps.cpu.staging.kernel import Kernel, Stage
from arrayort.eps.cpu.staging.target import Target
from arrayort.limits import check_size

# With this many tasks for each thread, a late thread no longer slows a launch. A task has at least the work below, in
# multiply-adds.
_TASKS_PER_THREAD = 12
_LEAST_TASK_WORK = 100_000
# The most work in a task, so that a run notices in good time that it should end.
_MOST_TASK_WORK = 1 << 27


class Settings(NamedTuple):
    target: Target
    threads: int
    bfloat16: bool = False  # Whether the weights of products are rounded to bfloat16.
    winograd: bool = True  # Whether convolutions may use Winograd's method.


@repeated
def _offsets(tables: dict[Hashable, Array], shape: Shape, strides: Shape) -> Array:
    if (shape, strides) not in tables:
        check_size(shape, INT64.itemsize)
        axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size != 1]
        lines = [np.arange(size, dtype=INT64) * stride for size, stride in axes] or [np.zeros(1, INT64)]
        tables[shape, strides] = reduce(np.add.outer, lines).reshape(-1)
    return tables[shape, strides]


class CpuRecorder(Recorder):
    def __init__(self, settings: Settings, tables: dict[Hashable, Array]) -> None:
        super().__init__()
        (self.target, self.threads, self.bfloat16, self.winograd), self._tables = settings, tables

    def offsets(self, shape: Shape, strides: Shape) -> Tensor:
        """A table of every position's offset, in C order. It lets a kernel walk any number of axes as one."""
        return self.constant(_offsets(self._tables, shape, strides))

    def task_count(self, work: int) -> int:
        """The number of tasks into which to cut `work` multiply-adds."""
        shared = 1 if self.threads == 1 else least(self.threads * _TASKS_PER_THREAD, work // _LEAST_TASK_WORK)
        return greatest(1, shared, work // _MOST_TASK_WORK)

    def launch(
        self,
        stage: Stage,
        tasks: int,
        *arguments: Any,
        scratch_bytes: int = 0,
        refusal: Refusal | None = None,
        **fixed: Hashable,
    ) -> None:
        """A kernel that calls `k.refuse(value)`, as for an index out of range, ends the run with `refusal(value)`."""
        if not tasks:
            return
        start = len(self.words)
        self.words += (0, tasks, 0)
        kernel: Any = Kernel(stage, self.target, self._write(arguments), tuple(fixed.items()))
        self.kernels.append((start, kernel))
        self.words[start + 2] = len(self.words) - start
        self.starts.append(start)
        if refusal is not None:
            self.refusals[start] = self.operation, refusal
        self.scratch_bytes = greatest(self.scratch_bytes, scratch_bytes)
        self.most_tasks = greatest(self.most_tasks, tasks)

    def _write(self, arguments: tuple[Any, ...]) -> Hashable:
        """Appends the arguments' words to the table, and returns the arguments' structure."""
        structure: list[Hashable] = [type(arguments)]
        for argument in arguments:
            if isinstance(argument, int):
                self.words.append(argument)
                structure.append(int)
            elif isinstance(argument, Tensor):
                self.write_pointer(argument)
                structure.append(ELEMENTS[argument.dtype])
            elif isinstance(argument, Kernel):
                self.kernels.append((len(self.words), cast(Any, argument)))
                self.words.append(0)
                structure.append(int)
            elif isinstance(argument, float):
                self.words += struct.unpack("i", struct.pack("f", argument))
                structure.append(float)
            else:
                structure.append(None if argument is None else self._write(argument))
        return tuple(structure)

    def map(self, out: Tensor, formula: Formula) -> None:
        maps.map_into(out, formula)

    def reduce(self, fold: Fold, formula: Formula, axes: Shape, epilogue: Formula) -> Tensor:
        return reductions.reduce(self, fold, formula, axes, epilogue)

    def scan(self, fold: Fold, formula: Formula, axis: int) -> Tensor:
        return scans.scan(self, fold, formula, axis)

    def select(self, x: Tensor, count: int, largest: bool) -> Tensor:
        return selection.select(self, x, count, largest)

    def scatter(self, formula: Formula) -> None:
        maps.scatter(self, formula)

    def check(self, formula: Formula, refusal: Refusal) -> None:
        maps.check(self, formula, refusal)
