"""A pool of one GPU's memory, which goes back to the driver when its owner closes."""

import threading
from typing import Any

# Pools that are open or have lent memory. The collector would otherwise take a pool apart along with a cycle that holds
# one of its arrays, before that array has given its memory back.
_in_use: set["Pool"] = set()


class Pool:
    """CuPy's pool never frees what it has cached when it is dropped, and weights and results outlive `close`.

    So this pool lives until its last array goes, and after `close` each array's memory is freed with the array.
    """

    def __init__(self, cupy: Any, limit: int) -> None:
        """For the current GPU. A `limit` of zero leaves CuPy's own, which is none by default."""
        self._cupy, self._device, self._pool = cupy, cupy.cuda.Device(), cupy.cuda.MemoryPool()
        if limit:
            self._pool.set_limit(size=limit)
        self._lent: dict[int, Any] = {}  # By address.
        self._is_closed, self._emptying = False, threading.Lock()
        _in_use.add(self)

    def allocator(self) -> Any:
        """For `cupy.cuda.using_allocator`."""
        return self._cupy.cuda.PythonFunctionAllocator(self._lend, self._take_back).malloc

    def _lend(self, size: int, device_id: int) -> int:
        block = self._pool.malloc(size)
        self._lent[block.ptr] = block
        return block.ptr

    def _take_back(self, address: int, device_id: int) -> None:
        del self._lent[address]
        if self._is_closed:
            self._empty()

    def close(self) -> None:
        self._is_closed = True
        self._empty()

    def _empty(self) -> None:
        if not self._lent:
            _in_use.discard(self)
        # The collector may free an array in the middle of this, while CuPy holds a lock that it would take again.
        if self._emptying.acquire(blocking=False):
            try:
                with self._device:
                    self._pool.free_all_blocks()
            finally:
                self._emptying.release()
