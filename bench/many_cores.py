"""A simulation of more cores than the machine has: tasks are timed singly, and then dealt out as the pool deals them.

It sees steps with too few tasks, uneven tasks and serial work. It cannot see shared caches or memory bandwidth.
"""

import ctypes
import heapq
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import arrayort
from arrayort.eps.cpu import board, pool, provider
from arrayort.eps.cpu.options import ThreadPolicy
from arrayort.eps.cpu.staging.kernel import Kernel, TaskBuilder
from arrayort.eps.cpu.staging.target import host_target
from bench.models import MODELS
from bench.results import Table

_Task = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
_LEAST_GAIN_AT_16 = {"resnet50": 11, "vit": 11, "whisper-encoder": 11, "minilm": 7}
_EMPTY_STEPS = 2000


class Timings(NamedTuple):
    steps: list[np.ndarray]  # The seconds of each task.
    serial: float  # Outside the native calls.


def _nothing(k: TaskBuilder) -> None:
    pass


def _empty_kernel() -> int:
    return Kernel(_nothing, host_target(), (tuple,), ())()


def _task_seconds(kernel: int, tasks: int, arguments: int = 0, bases: int = 0, scratch: int = 0) -> np.ndarray:
    call, clock = _Task(kernel), [time.perf_counter()]
    for task in range(tasks):
        call(arguments, task, bases, scratch)
        clock.append(time.perf_counter())
    return np.diff(clock)


def hand_over_seconds() -> float:
    """Of a step whose two tasks are empty, on two real threads."""
    table, times = np.tile(np.array([_empty_kernel(), 2, board.ARGUMENTS]), _EMPTY_STEPS), []
    for _ in range(51):
        frame = (ctypes.c_int64 * board.BASES)(table.ctypes.data, table.ctypes.data + table.nbytes)
        start = time.perf_counter()
        pool.POOL.run(frame, 2, ThreadPolicy())
        times.append(time.perf_counter() - start)
    return float(np.median(times)) / _EMPTY_STEPS


def timings(name: str, threads: int, rounds: int) -> Timings:
    """Of the model as it is recorded for that many threads. Each task gets its least time in the rounds."""
    overhead, steps, inside = np.median(_task_seconds(_empty_kernel(), 1000)), list[np.ndarray](), [0.0]

    def singly(frame: Any, *settings: object) -> None:
        start, bases = time.perf_counter(), ctypes.addressof(frame) + 8 * board.BASES
        while (address := frame[board.NEXT]) < frame[board.STOP]:
            kernel, tasks, length = (ctypes.c_int64 * board.ARGUMENTS).from_address(address)
            steps.append(_task_seconds(kernel, tasks, address + 8 * board.ARGUMENTS, bases, frame[board.SCRATCH]))
            frame[board.NEXT] += 8 * length
        inside[0] += time.perf_counter() - start

    model, runs = MODELS[name], []
    with patch.object(provider, "usable_threads", lambda asked: threads), patch.object(pool.POOL, "run", singly):
        session, feeds = arrayort.InferenceSession(model.fetch(), providers=["CPUExecutionProvider"]), model.feeds()
        for _ in range(1 + rounds):
            steps, inside[0], start = [], 0, time.perf_counter()
            session.run(None, feeds)
            runs.append(Timings(steps, time.perf_counter() - start - inside[0]))
    least = [np.min(tasks, axis=0) for tasks in zip(*(run.steps for run in runs[1:]), strict=True)]
    return Timings([np.maximum(tasks - overhead, 0) for tasks in least], min(run.serial for run in runs))


def dealt_seconds(tasks: Sequence[float], threads: int) -> float:
    """Each thread does its own contiguous share, and then takes from those after it."""
    shares = [deque(tasks[len(tasks) * at // threads : len(tasks) * (at + 1) // threads]) for at in range(threads)]
    free_at, end = [(0.0, thread) for thread in range(threads) if shares[thread] or not thread], 0.0
    while free_at:
        end, thread = heapq.heappop(free_at)
        if share := next(filter(None, shares[thread:] + shares[:thread]), None):
            heapq.heappush(free_at, (end + share.popleft(), thread))
    return end


def step_seconds(tasks: np.ndarray, threads: int, hand_over: float) -> float:
    """The leader writes each thread's share in turn, so a hand-over is taken to grow with the threads."""
    if threads == 1 or len(tasks) == 1:
        return float(tasks.sum())
    deals = np.split(tasks, range(threads * board.MOST_DEALT, len(tasks), threads * board.MOST_DEALT))
    return sum(dealt_seconds(deal.tolist(), threads) + hand_over * threads / 2 for deal in deals)


def predicted(names: Iterable[str], rounds: int) -> list[Table]:
    hand_over = hand_over_seconds()
    columns = {"model": "", "one thread ms": ".1f", "gain at 16": ".1f", "gain at 64": ".1f", "target at 16": ".0f"}
    table = Table(f"Simulated gains, with a hand-over of {hand_over * 1e6:.2f} microseconds on two threads", columns)
    for name in names:
        seconds = []
        for threads in (1, 16, 64):
            steps, serial = timings(name, threads, rounds)
            seconds.append(serial + sum(step_seconds(tasks, threads, hand_over) for tasks in steps))
        gains, target = [seconds[0] / each for each in seconds[1:]], _LEAST_GAIN_AT_16.get(name)
        table.add(name, seconds[0] * 1e3, *gains, target, **{"gain at 16": gains[0] >= (target or 0)})
    return [table]
