"""Memory for the values between a region's inputs and its results, reused from run to run."""

import mmap
from contextlib import suppress
from operator import attrgetter
from time import monotonic

import numpy as np

from arrayort.array.protocol import Array
from arrayort.eps.cpu.memory import Block

_LEAST_MAPPED_BYTES = 256 << 10
_LEAST_HUGE_PAGE_BYTES = 4 << 20
_SMALL_BYTES = 64 << 10  # Waste up to this size does not count.
_KEPT_SECONDS = 10
_nbytes = attrgetter("nbytes")


class Workspace(Block):
    __slots__ = ("needed_at",)
    needed_at: float  # When a run last asked for about this much.

    @staticmethod
    def allocate(nbytes: int) -> Array:
        """Maps large workspaces directly, since malloc would keep their pages in the freeing thread's heap."""
        if nbytes < _LEAST_MAPPED_BYTES:
            return Block.allocate(nbytes)
        try:
            pages = mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)  # A forked child gets a private copy.
        except OSError as error:
            raise MemoryError(f"cannot allocate {nbytes} bytes: {error.strerror}") from error
        if nbytes >= _LEAST_HUGE_PAGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
            with suppress(OSError):
                pages.madvise(mmap.MADV_HUGEPAGE)
        return np.frombuffer(pages, np.uint8)

    def suits(self, nbytes: int) -> bool:
        return nbytes <= self.nbytes <= 2 * nbytes + _SMALL_BYTES


class Workspaces:
    """Lends a workspace to each run in progress.

    There is no lock, which a fork could leave held: each change is a single atomic step. Until two runs overlap, one
    workspace serves requests of every size. After that a request gets only a workspace of about its size, or small
    requests would occupy the large workspaces, and each large request would allocate another.
    """

    def __init__(self, *, keeps: bool = True) -> None:
        self._keeps = keeps
        self._idle: dict[Workspace, bool] = {}  # An ordered set.
        self._has_lent = self._runs_overlap = False

    def take(self, nbytes: int) -> Workspace:
        now, idle = monotonic(), [*self._idle]
        if len(idle) == 1 and idle[0].suits(nbytes) and self._idle.pop(idle[0], False):  # The usual case, quickly.
            idle[0].needed_at = now
            return idle[0]
        idle.sort(key=_nbytes)
        self._runs_overlap |= self._has_lent and not idle
        self._has_lent, taken = True, None
        for workspace in idle:
            if taken is None and workspace.suits(nbytes) and self._claim(workspace):
                taken, workspace.needed_at = workspace, now
            elif now - workspace.needed_at > _KEPT_SECONDS:
                self._claim(workspace)
            elif not self._runs_overlap and workspace.nbytes >= nbytes and self._claim(workspace):
                taken = workspace
        if taken is None:
            # With room to spare, as a decoder's needs grow with every token.
            taken = Workspace(max(nbytes, self._drop_outgrown(idle, nbytes) * 5 // 4))
            taken.needed_at = now
        return taken

    def give_back(self, workspace: Workspace) -> None:
        if self._keeps:
            self._idle[workspace] = True

    def release(self) -> None:
        """Gives the idle workspaces back to the system."""
        self._idle.clear()
        self._has_lent = False

    def _claim(self, workspace: Workspace) -> bool:
        """Removes a workspace from the idle set. False if another thread was quicker."""
        return self._idle.pop(workspace, False)

    def _drop_outgrown(self, idle: list[Workspace], nbytes: int) -> int:
        """Drops the largest idle workspace that a new one of `nbytes` can replace, and returns its size.

        `idle` is sorted.
        """
        least = nbytes // 2 if self._runs_overlap else 0
        return next((each.nbytes for each in idle[::-1] if least <= each.nbytes < nbytes and self._claim(each)), 0)
