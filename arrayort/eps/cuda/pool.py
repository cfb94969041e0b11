"""A pool of one GPU's memory, which goes back to the driver when its owner closes."""

import threading
from typing import Any

from arrayort.eps.cuda.captures import capture_guard

_SIGNIFICANT_BITS = 4  # Of a rounded size, which is then at most an eighth larger.
_MOST_IDLE_SHARE, _LEAST_FREED_BYTES = 0.25, 1 << 20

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
        self._held_bytes = 0
        self._is_closed, self._emptying = False, threading.Lock()
        _in_use.add(self)

    def allocator(self, *, rounds_up: bool = True) -> Any:
        """For `cupy.cuda.using_allocator`. Sizes are rounded up so that a block also serves a slightly longer run."""
        return self._cupy.cuda.PythonFunctionAllocator(
            self._lend_more if rounds_up else self._lend, self._take_back
        ).malloc

    def _lend_more(self, size: int, device_id: int) -> int:
        try:
            return self._lend(size + -size % (1 << max(size.bit_length() - _SIGNIFICANT_BITS, 0)), device_id)
        except MemoryError:
            return self._lend(size, device_id)

    def _lend(self, size: int, device_id: int) -> int:
        block = self._pool.malloc(size)
        self._lent[block.ptr] = block
        if (held := self._pool.total_bytes()) > self._held_bytes:
            # No idle block was large enough. As a decoder's cache grows, none of them ever will be again.
            if self._pool.free_bytes() > max(held * _MOST_IDLE_SHARE, _LEAST_FREED_BYTES):
                capture_guard(self._cupy).when_free(self._free_idle_blocks)
            held = self._pool.total_bytes()
        self._held_bytes = held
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
        self._free_idle_blocks()

    def _free_idle_blocks(self) -> None:
        # The collector may free an array in the middle of this, while CuPy holds a lock that it would take again.
        if self._emptying.acquire(blocking=False):
            try:
                with self._device:
                    self._pool.free_all_blocks()
            finally:
                self._emptying.release()
