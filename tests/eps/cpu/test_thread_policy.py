"""The config entries that say how a session's threads spin, where they run, and whether they flush subnormals."""

import os
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import arrayort
from arrayort.eps.cpu import pool
from tests.support import build, floats, node

FEEDS = {"x": floats(512, 1024)}
MODEL = build([node("Mul", ["x", "x"], ["y"])], FEEDS)
AFFINITIES = "session.intra_op_thread_affinities"
needs_two_cpus = pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs"
)


def configured(entries, model=MODEL, threads=2):
    options = arrayort.SessionOptions()
    options.intra_op_num_threads = threads
    for key, value in entries.items():
        options.add_session_config_entry(key, value)
    return arrayort.InferenceSession(model, options)


@needs_two_cpus
@pytest.mark.parametrize(
    ("entries", "microseconds"),
    [
        ({}, 2000),
        ({"session.intra_op.spin_duration_us": "-1"}, 2000),
        ({"session.intra_op.spin_duration_us": "300000"}, 300_000),
        ({"session.intra_op.spin_duration_us": "300000", "session.intra_op.allow_spinning": "0"}, 0),
    ],
)
def test_workers_are_told_to_sleep_a_set_time_after_a_run(entries, microseconds):
    native = configured(entries)
    native.run(None, FEEDS)
    start = time.time_ns()
    native.run(None, FEEDS)
    assert start <= pool.POOL.teams[0].words[pool.SLEEP_AT] - 1000 * microseconds <= time.time_ns()


@needs_two_cpus
def test_spinning_can_be_stopped_at_the_end_of_each_run():
    configured({"session.intra_op.spin_duration_us": "9000000", "session.force_spinning_stop": "1"}).run(None, FEEDS)
    assert pool.POOL.teams[0].words[pool.SLEEP_AT] < time.time_ns()


def test_without_spinning_blas_gets_one_thread():
    scope = configured({"session.intra_op.allow_spinning": "0"})._engine.providers[0].provider.run_scope
    with scope():
        numpys = [each for each in threadpool_info() if "numpy" in each["filepath"] and each["user_api"] == "blas"]
    assert all(library["num_threads"] == 1 for library in numpys)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("x", "factor"), [(1e-20, 1e-20), (1e-40, 1e10)])
def test_subnormals_are_flushed_only_in_the_session_that_asks(threads, x, factor):
    feeds = {"x": np.full((2048, 1024), x, np.float32)}
    model = build([node("Mul", ["x", "factor"], ["y"])], feeds, {"factor": np.float32(factor)})
    flushing, usual = (configured({"session.set_denormal_as_zero": value}, model, threads) for value in "10")
    for _ in range(5):
        assert not flushing.run(None, feeds)[0].any()
        assert np.float32(x) * np.float32(factor) > 0
        assert usual.run(None, feeds)[0].all()


@needs_two_cpus
def test_workers_run_on_the_cpus_that_a_session_names():
    cpus = os.sched_getaffinity(0)

    def workers_cpus(entries):
        configured(entries).run(None, FEEDS)
        return os.sched_getaffinity(pool.POOL.teams[0]._worker_ids[0])

    for cpu in (min(cpus), max(cpus)):
        assert workers_cpus({AFFINITIES: str(cpu + 1)}) == {cpu}
        assert workers_cpus({}) == cpus
    assert workers_cpus({AFFINITIES: f"{min(cpus) + 1}-{max(cpus) + 1}"}) >= cpus
    assert workers_cpus({AFFINITIES: "9999"}) == cpus == os.sched_getaffinity(0)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (AFFINITIES, "1;2", "has 2 groups, but 2 threads need 1"),
        *((AFFINITIES, value, "takes CPUs counted from 1") for value in ("0", "3-1", "a", "1,")),
        ("session.intra_op.spin_duration_us", "long", "must be an integer, not 'long'"),
        ("session.intra_op.allow_spinning", "no", "must be '0' or '1', not 'no'"),
    ],
)
def test_a_bad_entry_is_refused(key, value, message):
    with pytest.raises(arrayort.errors.InvalidArgument, match=message):
        configured({key: value})
