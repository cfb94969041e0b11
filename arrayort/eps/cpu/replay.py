"""Runs a recording on the thread pool. Any number of threads may do so at once, each in its own workspace."""

import ctypes
import time
from collections.abc import Sequence
from functools import cached_property, partial
from math import prod
from operator import attrgetter
from struct import Struct
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.arena import ALIGNMENT
from arrayort.compiler.recording import ABSOLUTE, INPUTS, Recording, Result
from arrayort.compiler.session import Direct
from arrayort.compiler.tensor import dense_strides
from arrayort.eps.cpu import board, pool
from arrayort.eps.cpu.cycles import cyclic_table, iterations_done
from arrayort.eps.cpu.memory import Block, address_of
from arrayort.eps.cpu.options import ThreadPolicy
from arrayort.eps.cpu.workspaces import Workspaces
from arrayort.errors import blaming
from arrayort.ops.control_flow import Cycle

_MOST_UNALIGNED_BYTES = 64 << 10  # Results up to this size gain less from starting on a cache line than that costs.
_address = attrgetter("address")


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


class CpuReplay:
    held_bytes = 0

    def __init__(
        self, recording: Recording, threads: int, policy: ThreadPolicy, workspaces: Workspaces, allows_direct: bool
    ) -> None:
        self.has_direct = allows_direct
        self.recording, self._policy, self._workspaces = recording, policy, workspaces
        self._results, self._block_sizes = recording.results, recording.block_sizes
        self._first_block, self._threads = INPUTS + recording.input_count, threads if recording.is_parallel else 1
        self._start = address_of(recording.table)
        self._arena_bytes = recording.arena_bytes
        self._scratch_bytes = recording.scratch_bytes + -recording.scratch_bytes % ALIGNMENT
        self._workspace_bytes = self._arena_bytes + self._scratch_bytes * self._threads
        words = board.BASES + self._first_block + len(self._block_sizes)
        self._frame, self._fill = ctypes.c_int64 * words, Struct(f"{words}q").pack_into

    def __call__(self, inputs: Sequence[Array], clock: list[int] | None = None) -> list[Array]:
        blocks = [*map(Block, self._block_sizes)]
        frame = self._run(self.recording.table, [*map(address_of, inputs), *map(_address, blocks)], clock)
        outputs = []
        for result in self._results:
            if not isinstance(result, Result):
                outputs.append(result)
            elif result.base >= self._first_block:
                block = blocks[result.base - self._first_block]
                offset = block.padding + result.offset
                outputs.append(np.ndarray(result.shape, result.dtype, block.memory, offset, result.strides))
            else:
                base = self.recording if result.base == ABSOLUTE else inputs[result.base - INPUTS]
                view = np.asarray(_ViewOf(base, frame[board.BASES + result.base], result))
                outputs.append(
                    view if view.dtype == result.dtype else view.view(result.dtype)
                )  # bfloat16 has no typestr.
        return outputs

    def _run(self, table: Array, addresses: list[int], clock: list[int] | None = None) -> pool.Frame:
        workspace = self._workspaces.take(self._workspace_bytes) if self._workspace_bytes else None
        frame, start, arena = self._frame(), address_of(table), workspace.address if workspace else 0
        scratch = arena + self._arena_bytes, self._scratch_bytes
        self._fill(frame, 0, start, start + table.nbytes, 0, *scratch, 0, 0, 0, arena, *addresses)
        if clock is not None:
            self._run_timed(frame, clock)
        elif table.size:
            pool.POOL.run(frame, self._threads, self._policy)
        if workspace:
            self._workspaces.give_back(workspace)
        if frame[board.REFUSER]:
            _refuse(self.recording, start, frame)
        return frame

    @cached_property
    def _results_are_blocks(self) -> bool:
        """Whether result n exactly fills block n, in C order, for every n."""
        filled = [y.base for y in self._results if isinstance(y, Result) and self._fills_a_block(y)]
        return filled == list(range(self._first_block, self._first_block + len(self._results)))

    def repeat(self, inputs: Sequence[Array], cycle: Cycle) -> tuple[int, list[Array]] | None:
        """As `Body.repeat`. None if a carried result would not have the form of its input."""
        if not self._results_are_blocks:
            return None
        for at, result in cycle.carried.items():
            x, y = inputs[at], self._results[result]
            if (x.dtype, x.shape) != (y.dtype, y.shape) or not x.flags.c_contiguous:
                return None
        counts = [cycle.most if at in cycle.stacked else 2 for at in range(len(self._results))]
        buffers = [np.empty((count, *y.shape), y.dtype) for count, y in zip(counts, self._results, strict=True)]
        table = cyclic_table(self.recording.table, cycle, len(inputs), buffers)
        self._run(table, [*map(address_of, [*inputs, *buffers])])
        done = iterations_done(table, self.recording.table)
        return done, [y[:done] if at in cycle.stacked else y[(done - 1) % 2, ...] for at, y in enumerate(buffers)]

    def direct(self) -> Direct:
        shapes, dtypes = [y.shape for y in self._results], [y.dtype for y in self._results]
        if not self._results_are_blocks or sum(self._block_sizes) > _MOST_UNALIGNED_BYTES:
            # A result is the caller's as it is only if it fills a block, and is the first to use that block.
            bases = [y.base if isinstance(y, Result) and self._fills_a_block(y) else None for y in self._results]
            own = [base is not None and bases.index(base) == at for at, base in enumerate(bases)]
            return Direct(partial(self._with_copies, own), shapes, dtypes)
        run, table = self._run, self.recording.table

        def call(inputs: Sequence[Array]) -> list[Array]:
            outputs = [*map(np.empty, shapes, dtypes)]
            run(table, [*map(address_of, [*inputs, *outputs])])
            return outputs

        return Direct(call, shapes, dtypes)

    def _with_copies(self, own: Sequence[bool], inputs: Sequence[Array]) -> list[Array]:
        return [y if is_own else y.copy() for y, is_own in zip(self(inputs), own, strict=True)]

    def _fills_a_block(self, y: Result) -> bool:
        if y.base < self._first_block or y.offset:
            return False
        dense = [stride * y.dtype.itemsize for stride in dense_strides(y.shape)]
        is_in_c_order = all(size == 1 or a == b for size, a, b in zip(y.shape, y.strides, dense, strict=True))
        return is_in_c_order and self._block_sizes[y.base - self._first_block] == prod(y.shape) * y.dtype.itemsize

    def _run_timed(self, frame: pool.Frame, clock: list[int]) -> None:
        clock.append(time.perf_counter_ns())
        for stretch in self.recording.stretches:
            if stretch.start < stretch.stop and not frame[board.REFUSER]:
                frame[board.STOP] = self._start + 8 * stretch.stop
                pool.POOL.run(frame, self._threads, self._policy)
            clock.append(time.perf_counter_ns())


def _refuse(recording: Recording, start: int, frame: pool.Frame) -> None:
    position = (frame[board.REFUSER] - start) // 8 - board.ARGUMENTS
    stretch = next(stretch for stretch in recording.stretches if position < stretch.stop)
    label, refusal = recording.refusals[stretch.fragment][position - stretch.start]
    with blaming(stretch.labels[label]):
        refusal(frame[board.REFUSED])
        raise AssertionError(f"a kernel refused {frame[board.REFUSED]}, which its check accepts")
