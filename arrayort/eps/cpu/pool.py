"""The process's worker threads. Each run in progress leads a team of workers, and overlapping runs divide the cores."""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import zip_longest
from typing import TypeAlias

from arrayort.eps import stop_if_terminated
from arrayort.eps.cpu import board
from arrayort.eps.cpu.board import NEXT, REFUSER, SLEEP_AT, STOP, WELCOME
from arrayort.eps.cpu.options import ThreadPolicy
from arrayort.eps.cpu.staging import jit
from arrayort.eps.cpu.staging.kernel import Stage, routine
from arrayort.eps.cpu.staging.target import runnable
from arrayort.eps.cpu.threads import usable_threads

Frame: TypeAlias = "ctypes.Array[ctypes.c_int64]"
_START_NS = 20_000_000  # For how long woken workers wait for the leader to start.


@cache
def _native(stage: Stage, parameters: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * parameters)(routine(stage, next(iter(runnable().values())))())


def prepare() -> None:
    """Raises if machine code cannot be made or run here."""
    jit.check()
    _native(board.stage_leader, 5)


def _system_functions() -> list[int]:
    if os.name == "nt":
        functions = ctypes.CDLL("kernel32").SwitchToThread, ctypes.CDLL("ucrtbase")._timespec64_get
    else:
        functions = ctypes.CDLL(None).sched_yield, ctypes.CDLL(None).timespec_get
    return [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]


class _Team:
    """A board, and the workers that watch it."""

    def __init__(self) -> None:
        self.words = (ctypes.c_int64 * board.BOARD_WORDS)(*_system_functions())
        jit.immortal(self.words)
        self.address = ctypes.addressof(self.words)
        self.leading = threading.Lock()
        self._bells: list[threading.Lock] = []  # One per worker, which sleeps while its bell is locked.
        self._worker_ids: list[int] = []
        self._placement: object = None  # The settings from which the workers' affinities were last set.

    def wake(self, threads: int, policy: ThreadPolicy) -> None:
        """Wakes `threads - 1` workers. The caller must hold `leading`, and is the remaining thread."""
        with suppress(RuntimeError):  # If no more threads can start, the others take their shares.
            while len(self._bells) < threads - 1:
                self._hire()
        self._place_workers(policy.affinities)
        self.words[WELCOME], self.words[SLEEP_AT] = threads, time.time_ns() + _START_NS
        for bell in self._bells[: threads - 1]:
            if bell.locked():
                bell.release()

    def _hire(self) -> None:
        bell, thread, serve = threading.Lock(), len(self._bells) + 1, _native(board.stage_worker, 2)

        def work() -> None:
            while bell.acquire():
                serve(self.address, thread)

        worker = threading.Thread(target=work, name=f"arrayort-{thread}", daemon=True)
        worker.start()
        self._bells.append(bell)
        self._worker_ids.append(worker.native_id or 0)

    def _place_workers(self, affinities: tuple[frozenset[int], ...]) -> None:
        """Sets the workers' affinities.

        By default they follow the caller, not the thread that happened to start them.
        """
        if not hasattr(os, "sched_getaffinity"):
            return
        callers = os.sched_getaffinity(0)
        if (placement := (callers, affinities, len(self._worker_ids))) != self._placement:
            self._placement = placement
            for worker_id, cpus in zip_longest(self._worker_ids, affinities[: len(self._worker_ids)]):
                try:
                    os.sched_setaffinity(worker_id, cpus or callers)
                except OSError:  # The process may use none of those CPUs. ONNX Runtime carries on too.
                    os.sched_setaffinity(worker_id, callers)


class _Pool:
    def __init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self.teams = [_Team()]
        self._first_board = self.teams[0].address  # For runs without workers, which only read the board.

    def run(self, frame: Frame, threads: int, policy: ThreadPolicy) -> None:
        """Runs the frame's steps, unless a kernel refuses a value."""
        lead, address = _native(board.stage_leader, 5), ctypes.addressof(frame)
        while True:
            if threads == 1 or not self._lead_team(lead, address, min(threads, board.MOST_THREADS), policy):
                lead(self._first_board, address, 1, 0, policy.flushes_subnormals)
            if frame[NEXT] >= frame[STOP] or frame[REFUSER]:
                return
            stop_if_terminated()

    def stop_spinning(self) -> None:
        """Sends the workers to sleep, except the workers of a run in progress."""
        for team in self.teams:
            if not team.leading.locked():
                with team.leading:
                    team.words[SLEEP_AT] = 0

    def _lead_team(self, lead: Callable[..., None], frame: int, threads: int, policy: ThreadPolicy) -> bool:
        """Runs the frame with an idle team. Returns False if there are already as many runs as cores."""
        rank, team = 1, self.teams[0]
        if team.leading.locked():
            if all(each.leading.locked() for each in self.teams) and len(self.teams) < usable_threads(0):
                self.teams.append(_Team())
            if not (idle := [(at, each) for at, each in enumerate(self.teams, 1) if not each.leading.locked()]):
                return False
            rank, team = idle[0]
        with team.leading:  # Unlike a call to `acquire`, this cannot be left locked by Ctrl-C.
            if len(self.teams) > 1:
                threads = self._fair_share(threads, rank)
            team.wake(threads, policy)
            lead(team.address, frame, threads, policy.spin_ns, policy.flushes_subnormals)
        return True

    def _fair_share(self, threads: int, rank: int) -> int:
        """This run's number of threads. Also limits the other teams: more threads than cores slow every run.

        The n-th team never has over an n-th of the cores, which keeps the number of workers small.
        """
        if (runs := max(rank, sum(team.leading.locked() for team in self.teams))) == 1:
            return threads
        share = max(usable_threads(0) // runs, 1)
        for team in self.teams:
            team.words[WELCOME] = min(team.words[WELCOME], share)
        return min(threads, share)


POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.start_afresh)  # Threads do not survive a fork.
