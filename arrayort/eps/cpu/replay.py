"""Runs a recording on the thread pool. Any number of threads may do so at once, each in its own workspace."""

import ctypes
import time
from collections.abc import Sequence
from operator import attrgetter
from struct import Struct
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.arena import ALIGNMENT
from arrayort.compiler.recording import ABSOLUTE, INPUTS, Recording, Result
from arrayort.eps.cpu import pool
from arrayort.eps.cpu.memory import Block, address_of
from arrayort.eps.cpu.options import ThreadPolicy
from arrayort.eps.cpu.workspaces import Workspaces
from arrayort.errors import blaming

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

    def __init__(self, recording: Recording, threads: int, policy: ThreadPolicy, workspaces: Workspaces) -> None:
        self.recording, self._policy, self._workspaces = recording, policy, workspaces
        self._results, self._block_sizes = recording.results, recording.block_sizes
        self._first_block, self._threads = INPUTS + recording.input_count, threads if recording.is_parallel else 1
        self._start = address_of(recording.table)
        self._stop = self._start + recording.table.nbytes
        self._arena_bytes = recording.arena_bytes
        self._scratch_bytes = recording.scratch_bytes + -recording.scratch_bytes % ALIGNMENT
        self._workspace_bytes = self._arena_bytes + self._scratch_bytes * self._threads
        words = pool.BASES + self._first_block + len(self._block_sizes)
        self._frame, self._fill = ctypes.c_int64 * words, Struct(f"{words}q").pack_into

    def __call__(self, inputs: Sequence[Array], clock: list[int] | None = None) -> list[Array]:
        blocks = [*map(Block, self._block_sizes)]
        workspace = self._workspaces.take(self._workspace_bytes) if self._workspace_bytes else None
        frame, arena = self._frame(), workspace.address if workspace else 0
        self._fill(
            *(frame, 0, self._start, self._stop, 0, arena + self._arena_bytes, self._scratch_bytes, 0, 0, 0, arena),
            *map(address_of, inputs),
            *map(_address, blocks),
        )
        if clock is not None:
            self._run_timed(frame, clock)
        elif self._start < self._stop:
            pool.POOL.run(frame, self._threads, self._policy)
        if workspace:
            self._workspaces.give_back(workspace)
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
                base = self.recording if result.base == ABSOLUTE else inputs[result.base - INPUTS]
                view = np.asarray(_ViewOf(base, frame[pool.BASES + result.base], result))
                outputs.append(
                    view if view.dtype == result.dtype else view.view(result.dtype)
                )  # bfloat16 has no typestr.
        return outputs

    def _run_timed(self, frame: "ctypes.Array[ctypes.c_int64]", clock: list[int]) -> None:
        clock.append(time.perf_counter_ns())
        for stretch in self.recording.stretches:
            if stretch.start < stretch.stop and not frame[pool.REFUSER]:
                frame[pool.STOP] = self._start + 8 * stretch.stop
                pool.POOL.run(frame, self._threads, self._policy)
            clock.append(time.perf_counter_ns())

    def _refuse(self, frame: "ctypes.Array[ctypes.c_int64]") -> None:
        position = (frame[pool.REFUSER] - self._start) // 8 - pool.ARGUMENTS
        stretch = next(stretch for stretch in self.recording.stretches if position < stretch.stop)
        label, refusal = self.recording.refusals[stretch.fragment][position - stretch.start]
        with blaming(stretch.labels[label]):
            refusal(frame[pool.REFUSED])
            raise AssertionError(f"a kernel refused {frame[pool.REFUSED]}, which its check accepts")
