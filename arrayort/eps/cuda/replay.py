"""Runs a recording on the GPU. A session's runs take turns, so a replay may keep state between them."""

from collections.abc import Sequence
from itertools import accumulate
from time import perf_counter_ns
from typing import Any

import numpy as np

from arrayort.array.overwriting import OverwritableTensor, plain_tensor
from arrayort.array.protocol import Array
from arrayort.compiler.arena import ALIGNMENT
from arrayort.compiler.recording import ABSOLUTE, INPUTS, Recording, Result
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.graphs import Graph
from arrayort.eps.cuda.launches import Launches
from arrayort.eps.cuda.memory import extent_of, handle_of
from arrayort.errors import blaming

_BYTES_PER_LAUNCH = 400  # Of Python objects.
_LEAST_SHARED_BYTES = 256


class CudaReplay:
    def __init__(self, recording: Recording, gpu: Gpu, uses_graph: bool) -> None:
        self.recording, self._gpu = recording, gpu
        self._first_block, self._has_checks = INPUTS + recording.input_count, any(recording.refusals)
        self.held_bytes = recording.table.nbytes + _BYTES_PER_LAUNCH * len(recording.starts)
        self._constants: dict[int, Any] = {}  # Where each lies on the GPU, by its handle.
        self._read_bases = {result.base for result in recording.results if isinstance(result, Result)}
        self._read_bases.update(np.bincount(recording.table[recording.pointers]).nonzero()[0].tolist())
        self._launches = Launches(recording, self._offsets(), gpu)
        self._graph = Graph(self._launches, gpu) if uses_graph and len(recording.starts) else None
        self._has_run = False

    def _offsets(self) -> Array:
        """Of each pointer from its base. Those into arrays on the host are moved to the copies of those."""
        places, offsets = self.recording.pointer_places, self.recording.table[self.recording.pointers + 1]
        hosted, weights = (places < 0).nonzero()[0], self._gpu.memory.weights
        handles = places[hosted]
        addresses = [(weights.get(handle) or self._copy_of(handle)).ptr for handle in handles.tolist()]
        offsets[hosted] += np.array(addresses, np.int64) - handles
        return offsets

    def _copy_of(self, handle: int) -> Any:
        """Of a weight, which the session then keeps, or of one of the recording's own constants."""
        memory = self._gpu.memory
        if found := memory.weights.get(handle) or self._constants.get(handle):
            return found
        for array in self.recording.constants:
            if handle_of(array) == handle:
                return self._constants.setdefault(handle, self._within_a_weight(array) or self._uploaded(array))
        return memory.weight(next(array for array in self.recording.weights if handle_of(array) == handle)).data

    def _within_a_weight(self, array: Array) -> Any:
        """A table of positions is sliced to each length. The slices share one copy of the table."""
        if array.base is None or array.nbytes < _LEAST_SHARED_BYTES:
            return None
        for weight in self.recording.weights:
            if isinstance(weight, np.ndarray) and weight.base is array.base and weight.flags.c_contiguous:
                offset, (before, size) = array.ctypes.data - weight.ctypes.data, extent_of(array)
                if before <= offset <= weight.nbytes - size + before:
                    return self._gpu.memory.weight(weight).data + offset
        return None

    def _uploaded(self, array: Array) -> Any:
        self.held_bytes += extent_of(array)[1]
        return self._gpu.memory.upload_strided(array)

    def __call__(self, inputs: Sequence[Any], clock: list[int] | None = None) -> list[Any]:
        recording, allocate = self.recording, self._gpu.memory.allocate
        sources = [self._memory_of(base, x) for base, x in enumerate(inputs, INPUTS)]
        blocks = [*map(allocate, recording.block_sizes)]
        if self._has_checks:
            self._gpu.faults.watch(self._launches.serial, self._refuse)
        if self._graph and self._has_run and clock is None:  # The first run loads the kernels and cuBLAS.
            self._run_as_graph(self._graph, inputs, sources, blocks)
        else:
            arena = allocate(recording.arena_bytes)
            self._launches.point_at([0, arena.ptr, *[0 if x is None else x.ptr for x in sources + blocks]])
            self._launches.run() if clock is None else self._run_timed(clock)
            self._has_run = True
        memories = [None, None, *sources, *blocks]
        return [
            self._tensor(result, place, inputs, memories) if isinstance(result, Result) else result
            for result, place in zip(recording.results, recording.result_places, strict=True)
        ]

    def _memory_of(self, base: int, x: Any) -> Any:
        if base not in self._read_bases:
            return None
        if isinstance(x, np.ndarray):
            return self._gpu.memory.upload_strided(x)
        return plain_tensor(x).data

    def _tensor(self, result: Result, place: int, inputs: Sequence[Any], memories: Sequence[Any]) -> Any:
        base, offset, shape, strides, dtype = result
        if 0 in shape:
            return self._gpu.cupy.empty(shape, dtype)
        x = inputs[base - INPUTS] if INPUTS <= base < self._first_block else None
        if isinstance(x, OverwritableTensor) and (offset, shape, strides, dtype) == (0, x.shape, x.strides, x.dtype):
            return x.tensor
        memory, offset = (self._copy_of(place), offset - place) if base == ABSOLUTE else (memories[base], offset)
        return self._gpu.cupy.ndarray(shape, dtype, memory + offset if offset else memory, strides)

    def _run_as_graph(self, graph: Graph, inputs: Sequence[Any], sources: Sequence[Any], blocks: Sequence[Any]) -> None:
        """Inputs are copied into the memory that all graphs share, and results out. A bound cache stays where it is."""
        memory, block_sizes = self._gpu.memory, self.recording.block_sizes
        moved = [
            source is not None and not isinstance(x, OverwritableTensor)
            for x, source in zip(inputs, sources, strict=True)
        ]
        extents = [extent_of(x) if is_moved else (0, 0) for x, is_moved in zip(inputs, moved, strict=True)]
        sizes = [self.recording.arena_bytes, *[size for _, size in extents], *block_sizes]
        *offsets, total = accumulate([size + -size % ALIGNMENT for size in sizes], initial=0)
        shared = memory.for_graphs(total)
        bases = [0, *[shared.ptr + offset for offset in offsets]]
        for at, (source, is_moved, (before, size)) in enumerate(zip(sources, moved, extents, strict=True)):
            if is_moved:
                memory.copy(shared + offsets[1 + at], source + -before, size)
                bases[INPUTS + at] += before
            elif source is not None:
                bases[INPUTS + at] = source.ptr
        graph.run(bases)
        for block, offset, size in zip(blocks, offsets[1 + len(inputs) :], block_sizes, strict=True):
            memory.copy(block, shared + offset, size)

    def _run_timed(self, clock: list[int]) -> None:
        stream = self._gpu.memory.stream
        stream.synchronize()
        clock.append(perf_counter_ns())
        for stretch in self.recording.stretches:
            if stretch.start < stretch.stop:
                self._launches.run_part(*self.recording.starts.searchsorted((stretch.start, stretch.stop)).tolist())
                stream.synchronize()
            clock.append(perf_counter_ns())

    def _refuse(self, position: int, value: int) -> None:
        stretch = next(stretch for stretch in self.recording.stretches if position < stretch.stop)
        label, refusal = self.recording.refusals[stretch.fragment][position - stretch.start]
        with blaming(stretch.labels[label]):
            refusal(value)
            raise AssertionError(f"a kernel refused {value}, which its check accepts")
