"""A finished recording. It is immutable, so any number of threads may run it at once, each in its own workspace."""

import ctypes
import time
from collections.abc import Mapping, Sequence
from operator import attrgetter
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import Array, DType
from arrayort.eps.cpu import pool
from arrayort.eps.cpu.memory import ALIGNMENT, Block
from arrayort.eps.cpu.options import ThreadPolicy
from arrayort.eps.cpu.pattern import Form, address_of
from arrayort.eps.cpu.recorder import Refusal
from arrayort.eps.cpu.resources import Resources
from arrayort.errors import blaming
from arrayort.ops.checks import Shape

# A pointer is a base and an offset. The bases are: 0, the workspace, each input, then each block of results.
ABSOLUTE, WORKSPACE, INPUTS = range(3)
_address = attrgetter("address")


class Stretch(NamedTuple):
    """The words of the table that one step wrote."""

    start: int
    stop: int
    pattern: int
    label: str
    arguments: Sequence[int]  # Positions in the program's `shapes`, as are the results.
    results: Sequence[int]


class Result(NamedTuple):
    base: int
    offset: int  # In bytes, as are the strides.
    shape: Shape
    strides: Shape
    dtype: DType

    @staticmethod
    def of(form: Form, base: int, place: int) -> "Result":
        size = form.dtype.itemsize
        offset = place + form.offset * size * all(form.shape)
        return Result(base, offset, form.shape, tuple([stride * size for stride in form.strides]), form.dtype)


class _ViewOf:
    """Lets NumPy make any view of the memory that `base` keeps alive, read-only."""

    def __init__(self, base: object, address: int, result: Result) -> None:
        self.base = base
        self.__array_interface__: dict[str, Any] = {
            "data": (address + result.offset, True),
            "shape": result.shape,
            "strides": result.strides,
            "typestr": result.dtype.str,
        }


class Program:
    def __init__(
        self,
        table: Array,
        stretches: Sequence[Stretch],
        results: Sequence[Result | Array],
        block_sizes: Sequence[int],
        *,
        input_count: int,
        arena_bytes: int,
        scratch_bytes: int,
        threads: int,
        constants: Sequence[Array],
        refusals: Mapping[int, Mapping[int, Refusal]],
        shapes: Sequence[Shape | None],
    ) -> None:
        """A result that is an array is known already. `refusals` go by pattern, then by a launch's position in it."""
        self.arrays = [table, *constants]  # All that it keeps alive, the region's weights apart.
        self.stretches, self.shapes, self._refusals = stretches, shapes, refusals
        self._results, self._block_sizes, self._first_block = results, block_sizes, INPUTS + input_count
        self._start = address_of(table)
        self._stop = self._start + table.nbytes
        self._arena_bytes, self._scratch_bytes = arena_bytes, scratch_bytes + -scratch_bytes % ALIGNMENT
        self._threads, self._workspace_bytes = threads, arena_bytes + self._scratch_bytes * threads
        words = pool.BASES + self._first_block + len(block_sizes)
        self._frame, self._fill = ctypes.c_int64 * words, Struct(f"{words}q").pack_into

    def run(self, inputs: Sequence[Array], shared: Resources, clock: list[int] | None = None) -> list[Array]:
        """The inputs must have the forms that were recorded. `clock` gets the time before and after each stretch."""
        blocks, workspace = [*map(Block, self._block_sizes)], shared.workspaces.take(self._workspace_bytes)
        frame, scratch = self._frame(), workspace.address + self._arena_bytes
        self._fill(
            *(frame, 0, self._start, self._stop, 0, scratch, self._scratch_bytes, 0, 0, 0, workspace.address),
            *map(address_of, inputs),
            *map(_address, blocks),
        )
        if clock is not None:
            self._run_timed(frame, shared.policy, clock)
        elif self._start < self._stop:
            pool.POOL.run(frame, self._threads, shared.policy)
        shared.workspaces.give_back(workspace)
        if frame[pool.REFUSER]:
            self._refuse(frame)
        outputs = []
        for result in self._results:
            if not isinstance(result, Result):
                outputs.append(result)
            elif result.base >= self._first_block:
                block = blocks[result.base - self._first_block]
                offset = block.padding + result.offset
                outputs.append(np.ndarray(result.shape, result.dtype, block.memory, offset, result.strides))
            else:
                base = self.arrays if result.base == ABSOLUTE else inputs[result.base - INPUTS]
                outputs.append(np.asarray(_ViewOf(base, frame[pool.BASES + result.base], result)))
        return outputs

    def _run_timed(self, frame: "ctypes.Array[ctypes.c_int64]", policy: ThreadPolicy, clock: list[int]) -> None:
        clock.append(time.perf_counter_ns())
        for stretch in self.stretches:
            if stretch.start < stretch.stop:
                frame[pool.STOP] = self._start + 8 * stretch.stop
                pool.POOL.run(frame, self._threads, policy)
            clock.append(time.perf_counter_ns())

    def _refuse(self, frame: "ctypes.Array[ctypes.c_int64]") -> None:
        position = (frame[pool.REFUSER] - self._start) // 8 - pool.ARGUMENTS
        stretch = next(stretch for stretch in self.stretches if position < stretch.stop)
        with blaming(stretch.label):
            self._refusals[stretch.pattern][position - stretch.start](frame[pool.REFUSED])
            raise AssertionError(f"a kernel refused {frame[pool.REFUSED]}, which its check accepts")
