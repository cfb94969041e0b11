"""Keeping graph captures apart from calls that wait for a whole GPU, which would make a capture there fail."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class CaptureGuard:
    """Shared by all sessions on one GPU."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._postponed: deque[Callable[[], None]] = deque()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Surrounds a capture, or a wait for the whole GPU."""
        try:
            with self._lock:
                yield
        finally:
            self._run_postponed()

    def when_free(self, work: Callable[[], None]) -> None:
        """For finalisers. It never waits, as the collector may run one in the very thread that is capturing."""
        self._postponed.append(work)
        self._run_postponed()

    def _run_postponed(self) -> None:
        while self._postponed and self._lock.acquire(blocking=False):
            try:
                while self._postponed:
                    self._postponed.popleft()()
            finally:
                self._lock.release()


_guards: dict[int, CaptureGuard] = {}  # By the GPU's number.


def capture_guard(cupy: Any) -> CaptureGuard:
    """The current GPU's."""
    return _guards.setdefault(cupy.cuda.Device().id, CaptureGuard())
