import struct
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from arrayort.compiler.blueprint import Script
from arrayort.compiler.operations import Argument, Group, Operation
from arrayort.compiler.region import Region
from arrayort.compiler.reporting import Note
from arrayort.eps.cpu import board, cores, pool
from arrayort.eps.cpu.native import NativeCompiler
from arrayort.eps.cpu.options import CpuOptions

HYPERTHREADED = [f"{cpu % 4},{cpu % 4 + 4}" for cpu in range(8)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's files")
@pytest.mark.parametrize(
    ("siblings", "capacities", "atoms", "allowed", "expected"),
    [
        (HYPERTHREADED, None, None, range(8), 4),
        (HYPERTHREADED, None, None, [0, 1, 2, 4], 3),
        (HYPERTHREADED, None, None, [0, 4], 2),
        (HYPERTHREADED, None, None, [3], 1),
        ([*HYPERTHREADED, *map(str, range(8, 16))], None, "8-15", range(16), 8),
        ([*HYPERTHREADED, *map(str, range(8, 16))], None, "8-15", range(8, 16), 8),
        ([*map(str, range(8))], [400] * 4 + [1000, 1000, 1024, 1024], None, range(8), 6),
        ([], None, None, range(5), 5),
    ],
)
def test_full_cores_on_linux(siblings, capacities, atoms, allowed, expected, tmp_path, monkeypatch):
    files = {f"system/cpu/cpu{cpu}/topology/thread_siblings_list": text for cpu, text in enumerate(siblings)}
    files |= {f"system/cpu/cpu{cpu}/cpu_capacity": capacity for cpu, capacity in enumerate(capacities or ())}
    for name, text in (files | ({"cpu_atom/cpus": atoms} if atoms else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(cores, "_DEVICES", tmp_path)
    assert cores.full_cores.__wrapped__(frozenset(allowed)) == expected


def test_the_records_of_windows_tell_efficiency_cores():
    records = b"".join(struct.pack("IIBB38x", 0, 48, 1, efficiency_class) for efficiency_class in (1, 1, 0))
    assert cores._windows_cores(records) == [True, True, False]


def count_visits(k, counts, step):
    with k.when(counts[k.task] == step):
        counts[k.task] = counts[k.task] + 1


def visiting(threads, tasks):
    def record(xp, counts):
        for step in range(300):
            xp.recorder.launch(count_visits, tasks, counts.tensor(), step)
        return []

    compiler = NativeCompiler(threads, CpuOptions.parsed({}))
    group = Group([Operation(0, record, [Argument(1)], [], "visits", Note(""))], (), (), compiler.number)
    region = Region(Script([group], [1], []), compiler)

    def run(_=None):
        region(counts := np.zeros(tasks, np.int64))
        return set(counts.tolist())

    return run


@pytest.fixture
def six_cores(monkeypatch):
    monkeypatch.setattr(pool, "usable_threads", lambda requested: 6)
    monkeypatch.setattr(pool, "POOL", pool._Pool())
    return pool.POOL


def test_a_second_run_gets_half_the_cores_and_the_first_gives_them_up(six_cores):
    run, first = visiting(6, 50), six_cores.teams[0]
    assert run() == {300}
    with first.leading:
        assert run() == {300}
    assert [team.words[board.WELCOME] for team in six_cores.teams] == [3, 3]
    assert run() == {300}
    assert first.words[board.WELCOME] == 6


def test_runs_that_overlap_each_do_every_task_once(six_cores):
    with ThreadPoolExecutor(8) as threads:
        assert set().union(*threads.map(visiting(6, 37), range(64))) == {300}
    assert len(six_cores.teams) <= 8


def test_a_team_may_shrink_in_the_middle_of_a_run(six_cores):
    run, done = visiting(6, 37), threading.Event()

    def meddle():
        while not done.is_set():
            for welcome in (1, 4, 2, 6):
                six_cores.teams[0].words[board.WELCOME] = welcome
                time.sleep(0)

    threading.Thread(target=meddle).start()
    try:
        assert set().union(*map(run, range(20))) == {300}
    finally:
        done.set()
