"""A session's memory on one GPU, and the stream that orders its use."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import Array
from arrayort.eps.cuda.options import Options
from arrayort.eps.cuda.pool import Pool


class _ForeignStream(NamedTuple):
    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


class Memory:
    """One pool holds the weights, the values of a run and what captured graphs work in, so one limit covers all."""

    def __init__(self, cupy: Any, options: Options) -> None:
        self._cupy, streams = cupy, cupy.cuda.Stream
        foreign = options.user_compute_stream
        self.stream = streams.from_external(_ForeignStream(foreign)) if foreign else streams(non_blocking=True)
        self._pool = Pool(cupy, options.gpu_mem_limit)
        self._allocate = self._pool.allocator()
        self._graph_blocks: dict[int, list[Any]] = defaultdict(list)  # By size.
        self._captured_uploads: list[Any] | None = None

    @contextmanager
    def current(self) -> Iterator[None]:
        with self.stream, self._cupy.cuda.using_allocator(self._allocate):
            yield

    def upload(self, values: Array) -> Any:
        """A graph cannot upload, so it keeps the values on the GPU and copies them from there."""
        if self._captured_uploads is None:
            return self._from_host(values)
        with self.current():
            self._captured_uploads.append(self._from_host(values))
        return self._captured_uploads[-1].copy()

    def _from_host(self, values: Array) -> Any:
        """The driver stages the copy. `cupy.asarray` would stage it in CuPy's pinned pool, which never shrinks."""
        values = np.asarray(values)
        tensor = self._cupy.empty(values.shape, values.dtype)
        tensor.set(values, self._cupy.cuda.get_current_stream())
        return tensor

    @contextmanager
    def for_graph(self) -> Iterator[list[Any]]:
        """Allocates from blocks that only graphs use, as a graph writes to its temporaries after they are freed.

        Graphs run one at a time and leave nothing in these blocks, so they all share them. It gives the uploads, which
        must live as long as the graph.
        """
        free = defaultdict(list, {size: [block.ptr for block in blocks] for size, blocks in self._graph_blocks.items()})
        sizes: dict[int, int] = {}

        def take(wanted: int, device_id: int) -> int:
            size = 1 << (wanted - 1).bit_length()
            address = free[size].pop() if free[size] else self._new_graph_block(size)
            sizes[address] = size
            return address

        def give_back(address: int, device_id: int) -> None:
            free[sizes[address]].append(address)

        self._captured_uploads = []
        try:
            with self._cupy.cuda.using_allocator(self._cupy.cuda.PythonFunctionAllocator(take, give_back).malloc):
                yield self._captured_uploads
        finally:
            self._captured_uploads = None

    def _new_graph_block(self, size: int) -> int:
        with self.stream:
            self._graph_blocks[size].append(self._allocate(size))
        return self._graph_blocks[size][-1].ptr

    def close(self) -> None:
        self._graph_blocks.clear()
        self._pool.close()
