"""A session's memory on one GPU, and the stream that orders its use."""

from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import Array
from arrayort.eps.cuda.options import Options
from arrayort.eps.cuda.pool import Pool


class _ForeignStream(NamedTuple):
    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


def handle_of(array: Array) -> int:
    """Stands in a recording for the address of an array on the host. No address is negative."""
    return -id(array)


def extent_of(x: Any) -> tuple[int, int]:
    """How many bytes of an array lie before its first element, and how many it spans."""
    if 0 in x.shape:
        return 0, 0
    reaches = [(size - 1) * stride for size, stride in zip(x.shape, x.strides, strict=True)]
    return -sum([reach for reach in reaches if reach < 0]), sum(map(abs, reaches)) + x.dtype.itemsize


class Memory:
    """One pool holds the weights, the values of a run and what captured graphs work in, so one limit covers all.

    Uploads are staged by the driver. `cupy.asarray` would stage them in CuPy's pinned pool, which never shrinks.
    """

    def __init__(self, cupy: Any, options: Options) -> None:
        self._cupy, streams = cupy, cupy.cuda.Stream
        foreign = options.user_compute_stream
        self.stream = streams.from_external(_ForeignStream(foreign)) if foreign else streams(non_blocking=True)
        self._pool = Pool(cupy, options.gpu_mem_limit)
        self.allocate, self._allocate_exactly = self._pool.allocator(), self._pool.allocator(rounds_up=False)
        self.weights: dict[int, Any] = {}  # Where each lies on the GPU, by its handle.
        self._originals: list[Array] = []  # So that no other array gets one of those handles.
        self._copies: dict[tuple[Any, ...], Any] = {}  # By the memory of the original, which bodies may share.
        self._graph_memory, self._graph_bytes = None, 0

    def upload(self, values: Array) -> Any:
        """In C order."""
        values = np.asarray(values, order="C")
        memory = self.allocate(values.nbytes)
        if values.nbytes:
            memory.copy_from_host_async(values.ctypes.data, values.nbytes, self.stream)
        return self._cupy.ndarray(values.shape, values.dtype, memory)

    def upload_strided(self, array: Array, *, is_weight: bool = False) -> Any:
        """A pointer to the first element of a copy that has the same strides."""
        before, size = extent_of(array)
        memory = (self._allocate_exactly if is_weight else self.allocate)(size)
        if size:
            memory.copy_from_host_async(array.ctypes.data - before, size, self.stream)
        return memory + before if before else memory

    def upload_weight(self, array: Array) -> Any:
        return self._cupy.ndarray(array.shape, array.dtype, self.upload_strided(array, is_weight=True), array.strides)

    def weight(self, array: Array) -> Any:
        """The copy that the session keeps."""
        key = array.ctypes.data, array.dtype, array.shape, array.strides
        if key not in self._copies:
            self._copies[key] = self.upload_weight(array)
        if handle_of(array) not in self.weights:
            self.weights[handle_of(array)] = self._copies[key].data
            self._originals.append(array)
        return self._copies[key]

    def copy(self, target: Any, source: Any, size: int) -> None:
        if size:
            target.copy_from_device_async(source, size, self.stream)

    def for_graphs(self, size: int) -> Any:
        """Graphs run one at a time and leave nothing here, so they all share it. It moves only to grow."""
        if self._graph_memory is None or size > self._graph_bytes:
            size, self._graph_memory = max(size, self._graph_bytes * 3 // 2), None
            self._graph_memory, self._graph_bytes = self.allocate(size), size
        return self._graph_memory

    def close(self) -> None:
        self.weights, self._originals, self._copies, self._graph_memory = {}, [], {}, None
        self._pool.close()
