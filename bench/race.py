"""The method. Each contestant has a process of its own, so that their threads and allocators never meet."""

import multiprocessing
import os
import re
import time
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import quantiles
from typing import Any, Self

import numpy as np

from bench.models import Feeds
from bench.runtimes import open_session
from bench.workloads import Workload

_PAUSE_SECONDS = 0.15  # For the last runtime's spinning threads to fall asleep.


def _serve(
    runtime: str, path: Path, threads: int, workload: Workload, environment: Mapping[str, str], connection: Connection
) -> None:
    os.environ.update(environment)
    sessions = []

    def opener() -> Any:
        sessions.append(open_session(runtime, path, threads))
        return sessions[-1]

    for result in workload(opener):
        connection.send(result)
        while (feeds := connection.recv()) is not None:
            connection.send(sessions[0].run(None, feeds))


class Contestant:
    """A context manager. It has made its first run once it exists, and `latest` is its latest burst's output."""

    def __init__(self, runtime: str, path: Path, workload: Workload, threads: int = 0, **environment: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        arguments = runtime, path, threads, workload, environment, theirs
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()  # So that a crash over there is an EOFError here.
        self.finish_burst()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._process.terminate()
        self._process.join()

    def outputs(self, feeds: Feeds) -> list[np.ndarray]:
        self._connection.send(feeds)
        return self._connection.recv()

    def start_burst(self) -> None:
        self._connection.send(None)

    def finish_burst(self) -> float:
        seconds, self.latest = self._connection.recv()
        return seconds

    def peak_megabytes(self) -> float:
        """Of resident memory so far. `getrusage` would count the parent's too."""
        (kilobytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())
        return int(kilobytes) * 1024 / 1e6


def race(teams: Sequence[Contestant | Sequence[Contestant]], rounds: int) -> np.ndarray:
    """Seconds a run, as [teams, rounds]. A team's members run at once. The order alternates, so drift favours none."""
    times = np.empty((len(teams), rounds))
    for number in range(rounds):
        for place, team in list(enumerate(teams))[:: 1 if number % 2 else -1]:
            members = [team] if isinstance(team, Contestant) else team
            time.sleep(_PAUSE_SECONDS)
            for member in members:
                member.start_burst()
            times[place, number] = 1 / sum(1 / member.finish_burst() for member in members)
    return times


def speed(ours: np.ndarray, theirs: np.ndarray) -> list[float]:
    """The lower quartile, the median and the upper quartile of the rounds' ratios."""
    return quantiles((theirs / ours).tolist(), method="inclusive")
