"""Threads and the tensor limit under the limits of made-up cgroup folders, on a made-up machine of 16 CPUs."""

import json
import os
import sys
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest
from proclimits import _cgroup
from threadpoolctl import threadpool_info, threadpool_limits

import arrayort
from arrayort import limits
from arrayort.api.batches.workers import _Copy
from arrayort.eps.cpu.threads import blas_limited_to, usable_threads
from arrayort.errors import Fail
from arrayort.tools.cli import main
from tests.declared import INT64, model, tensor
from tests.support import floats, node

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
MIB, MACHINE_BYTES = 1 << 20, 64 << 30
NUMPY = [("CPUExecutionProvider", {"native": "0"})]


def control_files(version, cpus, memory):
    if version == 2:
        quota = f"{int(cpus * 50_000)} 50000" if cpus else "max 50000"
        return {"cpu.max": quota, "memory.max": memory or "max", "memory.current": MIB}
    return {
        "cpu.cfs_quota_us": int(cpus * 50_000) if cpus else -1,
        "cpu.cfs_period_us": 50_000,
        "memory.limit_in_bytes": memory or 2**63 - 4096,
        "memory.usage_in_bytes": MIB,
    }


def forget_limits():
    proclimits.clear_cache()
    limits.usable_memory.cache_clear()
    limits.largest_tensor.cache_clear()


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def contain(request, tmp_path, monkeypatch):
    """A function of (CPUs, bytes) for each level, from the outermost down to the process's own."""

    def enter(*levels):
        folder = root = tmp_path / "cgroup"
        for cpus, memory in [(None, None), *levels]:
            folder.mkdir()
            for name, value in control_files(request.param, cpus, memory).items():
                (folder / name).write_text(f"{value}\n")
            own, folder = folder, folder / "inner"
        group, kind = ("0:", "cgroup2 none rw") if request.param == 2 else ("3:cpu,memory", "cgroup none rw,cpu,memory")
        for constant, text in {
            "_PROC_SELF_CGROUP": f"{group}:/{own.relative_to(root)}",
            "_PROC_SELF_MOUNTINFO": f"30 20 0:30 / {root} rw - {kind}",
            "_PROC_MEMINFO": f"MemTotal: {MACHINE_BYTES >> 10} kB",
            "_SYS_CPU_ONLINE": "0-15",
        }.items():
            (tmp_path / constant).write_text(f"{text}\n")
            monkeypatch.setattr(_cgroup, constant, tmp_path / constant)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)))
        monkeypatch.setattr(os, "cpu_count", lambda: 16)
        forget_limits()

    yield enter
    forget_limits()


def blas_threads():
    return min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


@pytest.mark.parametrize(
    ("levels", "threads", "memory"),
    [
        ([(None, None)], 16, MACHINE_BYTES),
        ([(64, 2 * MACHINE_BYTES)], 16, MACHINE_BYTES),
        ([(4, 512 * MIB)], 4, 512 * MIB),
        ([(0.1, None)], 1, MACHINE_BYTES),
        ([(2.5, None)], 3, MACHINE_BYTES),
        ([(2, 256 * MIB), (None, None), (None, None)], 2, 256 * MIB),
        ([(3, 900 * MIB), (8, 300 * MIB), (5, None)], 3, 300 * MIB),
    ],
)
def test_the_tightest_limits_count(contain, levels, threads, memory, monkeypatch):
    monkeypatch.setattr("arrayort.eps.cpu.threads.full_cores", len)
    contain(*levels)
    assert (usable_threads(0), limits.largest_tensor()) == (threads, memory)
    assert usable_threads(6) == 6


def test_a_tensor_beyond_the_memory_limit_is_refused(contain):
    contain((None, 64 * MIB))
    session = arrayort.InferenceSession(model([node("ConstantOfShape", ["x"], ["y"])], [tensor("x", INT64, [1])]))
    with pytest.raises(Fail, match=f"the limit is {64 * MIB:,}"):
        session.run(None, {"x": np.array([17 * MIB])})


def test_blas_follows_the_quota_in_folding_and_in_runs(contain, monkeypatch):
    contain((1, None))
    seen, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda *a, **k: seen.append(blas_threads()) or matmul(*a, **k))
    nodes = [node("MatMul", ["w", "w"], ["square"]), node("MatMul", ["x", "square"], ["y"])]
    with threadpool_limits(2):
        arrayort.InferenceSession(model(nodes, weights={"w": floats(2, 2)}), None, NUMPY).run(None, {"x": floats(3, 2)})
        assert (seen, blas_threads()) == ([1, 1], 2)


def test_blas_stays_limited_until_the_last_of_overlapping_runs_ends():
    first, second = blas_limited_to(1), blas_limited_to(1)
    with threadpool_limits(2):
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == 1
        assert blas_threads() == 2


@pytest.mark.parametrize(("requested", "expected"), [(0, 2), (1, 1), (3, 3), (9, 8)])
def test_a_batch_worker_follows_its_quota(contain, requested, expected):
    contain((2, None))
    state = {"options": {"intra_op_num_threads": requested}}
    _Copy(state, restore=pytest.fail).setup(SimpleNamespace(state=SimpleNamespace(nthreads=8)))
    assert state["options"]["intra_op_num_threads"] == expected


def test_doctor_shows_both(contain, capsys):
    contain((1.5, 512 * MIB))
    main(["doctor", "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert facts["threads"] == {"usable": 2, "machine": 16, "quota": 1.5}
    assert facts["memory"] == {"usable": 512 * MIB, "machine": MACHINE_BYTES, "largest_tensor": 512 * MIB}
    main(["doctor"])
    text = capsys.readouterr().out
    assert "2 of the machine's 16, with a CPU quota of 1.5" in text
    assert "512.0 MiB of the machine's 64.0 GiB" in text
