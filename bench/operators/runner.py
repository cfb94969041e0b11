"""A process in which one runtime loads and times one case after another."""

import multiprocessing
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from statistics import median
from typing import Any, NamedTuple

from bench.operators import CASES
from bench.runtimes import VARIANTS, open_session
from bench.workloads import run_times, timed

_BURST_SECONDS = 0.015


class CaseError(Exception):
    """The runtime raised an error, or its process died."""


class Loaded(NamedTuple):
    outputs: list[Any]
    kernels: str  # What runs the case, from `explain()`. Empty for a peer.


def _kernels(session: Any) -> str:
    explanation = session.explain().to_dict()
    operations = [each for node in explanation["nodes"] for each in (node, *node["other_operations"])]
    kernels = (
        f"{each['kernel']} ({each['kernel_note']})" if each["kernel_note"] else each["kernel"]
        for each in operations + explanation["added"]
        if each["kernel"]
    )
    return ", ".join(dict.fromkeys(kernels)) or "nothing"


def _burst(session: Any, feeds: dict[str, Any]) -> float:
    """The first run wakes the threads and refills the caches. It counts only if it is as long as a burst."""
    seconds, _ = timed(session, feeds)
    return seconds if seconds >= _BURST_SECONDS else median(run_times(session, feeds, _BURST_SECONDS))


def _serve(runtime: str, threads: int, connection: Connection) -> None:
    """A request is the name of a case to load, or None for a burst of the loaded case."""
    cases, session, feeds = {case.name: case for case in CASES}, None, dict[str, Any]()
    while True:
        name = connection.recv()
        try:
            if name is None:
                connection.send(_burst(session, feeds))
            else:
                model, feeds = cases[name].build()
                session = open_session(runtime, model.SerializeToString(), threads)
                outputs = session.run(None, feeds)
                connection.send(Loaded(outputs, _kernels(session) if runtime in VARIANTS else ""))
        except Exception as error:  # One broken operator must not end the race of the others.
            connection.send(CaseError(f"{runtime}: {type(error).__name__}: {error}"))


class Runner:
    def __init__(self, runtime: str, threads: int) -> None:
        self._runtime, self._threads = runtime, threads
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._runtime, self._threads, theirs), daemon=True)
        self._process.start()
        theirs.close()  # So that a crash over there is an EOFError here.

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def start_loading(self, name: str) -> None:
        self._connection.send(name)

    def finish_loading(self) -> Loaded | CaseError:
        return self._reply()

    def burst(self) -> float:
        """Seconds a run."""
        self._connection.send(None)
        if isinstance(reply := self._reply(), CaseError):
            raise reply
        return reply

    def _reply(self) -> Any:
        try:
            return self._connection.recv()
        except EOFError:
            self.close()
            error = CaseError(f"{self._runtime} died with status {self._process.exitcode}")
            self._start()
            return error

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Keeps its spinning threads off the cores. Waiting for them to fall asleep would take most of the race."""
        assert self._process.pid is not None
        os.kill(self._process.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self._process.pid, signal.SIGCONT)
