"""How many threads a session may use, and holding NumPy's BLAS to that."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from math import ceil
from typing import Any

from arrayort.eps.cpu.cores import full_cores
from arrayort.limits import system_limits


def cpu_quota() -> float | None:
    """How many CPUs' worth of time the process's container may use, if that is less than the machine has."""
    return reader.get_cpu_limit() if (reader := system_limits()) else None


def usable_threads(requested: int) -> int:
    """`requested`, within this thread's CPU affinity. For 0: the full cores in that affinity, up to the CPU quota."""
    cpus = frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))
    return min(requested, len(cpus)) if requested > 0 else min(ceil(cpu_quota() or len(cpus)), full_cores(cpus))


@cache
def _blas_libraries() -> list[Any]:
    try:
        from threadpoolctl import ThreadpoolController
    except ImportError:  # In a clone that is not installed, as for the GPU check. BLAS then keeps its threads.
        return []
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasLimit:
    """BLAS has one setting for the process, so the lowest limit of the runs in progress holds for all of them."""

    def __init__(self) -> None:
        self._limits: list[int] = []
        self._original: list[int] = []  # Each library's threads before any limit was set.
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def add(self, threads: int) -> None:
        with self._lock:
            if not self._limits:
                self._original = [library.num_threads for library in _blas_libraries()]
            self._limits.append(threads)
            self._apply()

    def remove(self, threads: int) -> None:
        with self._lock:
            self._limits.remove(threads)
            self._apply()

    def _apply(self) -> None:
        for library, original in zip(_blas_libraries(), self._original, strict=True):
            if library.num_threads != (wanted := min([original, *self._limits])):
                library.set_num_threads(wanted)


_BLAS_LIMIT = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BLAS_LIMIT.renew_lock)  # The thread that held the lock is not in the child.


@contextmanager
def blas_limited_to(threads: int) -> Iterator[None]:
    _BLAS_LIMIT.add(threads)
    try:
        yield
    finally:
        _BLAS_LIMIT.remove(threads)
