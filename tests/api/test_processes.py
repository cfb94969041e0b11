"""Threads, forks, exits and signals, and memory over a long life."""

import gc
import os
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import arrayort
from arrayort import errors
from arrayort.array.host import HOST
from arrayort.compiler import cache
from tests.ops.flow_models import parsed
from tests.processes import LINUX_ONLY, ON_BOTH_PATHS, python
from tests.support import assert_same, build, floats, node, session

W = floats(64, 64) / 8
# Native kernels on both sides of an operator that runs on NumPy.
NODES = [node("MatMul", ["x", "w"], ["a"]), node("CumSum", ["a", "axis"], ["b"]), node("Relu", ["b"], ["y"])]
MODEL = build(NODES, {"x": W}, {"w": W, "axis": np.int64(1)})
ENDLESS = parsed("""(float[2] x, bool c) => (float[2] y) {
    y = Loop("", c, x) <body = step (int64 i, bool go, float[2] a) => (bool go, float[2] b) { b = Neg(a) }>
}""")


def check_run(loaded, x):
    assert_same(loaded.run(None, {"x": x}), [np.maximum((x @ W).cumsum(1), 0)], atol=1e-4)


@ON_BOTH_PATHS
def test_eight_threads_race_for_the_first_run(native):
    def work(thread):
        start.wait()
        for turn in range(6):
            check_run(loaded, floats((1, 7, 300)[(thread + turn) % 3], 64, seed=thread))

    for _ in range(10):
        loaded, start = session(MODEL, native=native), threading.Barrier(8)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))


PRELUDE = """
import os, signal, sys, threading, warnings
import numpy as np
import arrayort

warnings.simplefilter("ignore", DeprecationWarning)  # Of fork with threads.
loaded, x = arrayort.InferenceSession(sys.argv[1]), np.ones((400, 64), np.float32)
[expected] = loaded.run(None, {"x": x})

def keep_running():
    while True:
        loaded.run(None, {"x": x})

threading.Thread(target=keep_running, daemon=True).start()
"""


@pytest.fixture
def path(tmp_path):
    onnx.save(MODEL, tmp_path / "m.onnx")
    return str(tmp_path / "m.onnx")


@LINUX_ONLY
def test_fork_after_a_run_and_during_another_threads(path):
    forks = """
for rows in range(1, 13):
    if not os.fork():
        signal.alarm(60)
        both = [loaded, arrayort.InferenceSession(sys.argv[1])]
        os._exit(not all(np.allclose(s.run(None, {"x": x[:-rows]})[0], expected[:-rows], atol=1e-4) for s in both))
    print(os.wait()[1], end="")
"""
    assert python("-c", PRELUDE + forks, path) == "0" * 12


@LINUX_ONLY
def test_fork_while_another_thread_plans_for_an_intermediate(path):
    fork = """
from arrayort.storage.stored import StoredModel
load, planning, forked = StoredModel.load, threading.Event(), threading.Event()
StoredModel.load = lambda stored: (planning.set(), forked.wait(), load(stored))[-1]
threading.Thread(target=loaded.run, args=(["a"], {"x": x})).start()
planning.wait()
child = os.fork()
forked.set()
if not child:
    signal.alarm(60)
    os._exit(loaded.run(["b"], {"x": x})[0].shape != x.shape)
print(os.wait()[1])
"""
    assert python("-c", PRELUDE + fork, path) == "0\n"


@LINUX_ONLY
def test_a_child_forked_during_another_threads_load_collects_garbage(path):
    fork = """
import gc
from arrayort.graph.ir import Graph
dismantle, loading, forked = Graph.dismantle, threading.Event(), threading.Event()
Graph.dismantle = lambda graph: (loading.set(), forked.wait(), dismantle(graph))
(loader := threading.Thread(target=arrayort.InferenceSession, args=(sys.argv[1],))).start()
loading.wait()
if not os.fork():
    os._exit(not gc.isenabled())
forked.set()
loader.join()
gc.disable()
if not os.fork():
    os._exit(gc.isenabled())
print(os.wait()[1], os.wait()[1])
"""
    assert python("-c", PRELUDE + fork, path) == "0 0\n"


def test_a_clean_exit_with_sessions_alive_and_running(path):
    ending = """
import atexit
idle, cycle = arrayort.InferenceSession(sys.argv[1]), [loaded]
cycle.append(cycle)
atexit.register(lambda: print(np.array_equal(idle.run(None, {"x": x})[0], expected)))
"""
    assert python("-c", PRELUDE + ending, path) == "True\n"


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def assert_flat(step, count, cached_blocks=1000):
    """Python's blocks show a small leak, and the resident size one in arrays or native code."""

    def usage(numbers):
        for number in numbers:
            step(number)
        gc.collect()
        return np.array([sys.getallocatedblocks(), resident_bytes(), len(os.listdir("/proc/self/fd"))])

    before = usage(range(count // 4))
    blocks, resident, descriptors = usage(range(count // 4, count // 4 + count)) - before
    assert (blocks < cached_blocks, resident < 8 << 20, descriptors <= 0) == (True, True, True), (blocks, resident)


def flat_over_10000_runs(native):
    loaded, feeds = session(MODEL, native=native), {"x": floats(16, 64)}
    assert_flat(lambda _: loaded.run(None, feeds), 10_000)


def flat_over_1000_shapes(native):
    cache._CACHE_BYTES = 100_000
    loaded, x = session(MODEL, native=native), floats(1300, 64)
    assert_flat(lambda number: loaded.run(None, {"x": x[number:]}), 1000, cached_blocks=15_000)


def flat_over_200_sessions(native):
    proto, feeds = build(NODES, {"x": W}, {"w": floats(64, 2048), "axis": np.int64(1)}), {"x": W}
    assert_flat(lambda _: session(proto, native=native).run(None, feeds), 200, cached_blocks=200)


@LINUX_ONLY
@ON_BOTH_PATHS
@pytest.mark.parametrize("check", [flat_over_10000_runs, flat_over_1000_shapes, flat_over_200_sessions])
def test_memory_is_flat(check, native):
    # In a new process: the holes that other tests leave in the heap become resident as they are reused, or hide a leak.
    python("-c", f"from tests.api import test_processes; test_processes.{check.__name__}({native})")


def stopped_by(stop, error, native):
    """Starts the endless loop, calls `stop(run_options)` from another thread, and sees that the session survives."""
    loaded, options, x = session(ENDLESS, native=native), arrayort.RunOptions(), floats(2)
    with pytest.raises(error):
        threading.Timer(0.2, stop, [options]).start()
        loaded.run(None, {"x": x, "c": np.array(True)}, options)
    assert_same(loaded.run(None, {"x": x, "c": np.array(False)}), [x])


@ON_BOTH_PATHS
def test_terminate_stops_an_endless_loop(native):
    stopped_by(lambda options: setattr(options, "terminate", True), errors.Fail, native)


@ON_BOTH_PATHS
def test_ctrl_c_stops_an_endless_loop(native, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    stopped_by(lambda _: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, native)


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


# Left alone, each takes from many seconds to hours on NumPy.
LONG_OPERATORS = {
    "MatMul": ([zeros(2500, 2500, dtype=np.int32)] * 2, {}),
    "Conv": ([zeros(1, 1, 2**21), zeros(1, 1, 2**20)], {}),
    "ConvTranspose": ([zeros(1, 1, 1, 1), zeros(1, 1, 3000, 3000)], {}),
    "MaxPool": ([zeros(1, 1, 2**21)], {"kernel_shape": [2**20]}),
    "RNN": ([zeros(2**23, 1, 1), zeros(1, 1, 1), zeros(1, 1, 1)], {"hidden_size": 1}),
    "RegexFullMatch": ([np.full(2**21, "ab", object)], {"pattern": "a+b"}),
    "NonMaxSuppression": ([zeros(1, 2**17, 4), zeros(1, 1, 2**17), np.int64([2**17])], {}),
}


@pytest.mark.parametrize("op_type", LONG_OPERATORS)
def test_terminate_stops_one_long_operator(op_type):
    (operands, attributes), options = LONG_OPERATORS[op_type], arrayort.RunOptions()
    feeds = {f"x{position}": x for position, x in enumerate(operands)}
    loaded = session(build([node(op_type, list(feeds), ["y"], **attributes)], feeds), native=False)
    started = time.thread_time()
    threading.Timer(0.2, setattr, [options, "terminate", True]).start()
    with pytest.raises(errors.Fail, match="terminate flag"):
        loaded.run(None, feeds, options)
    assert time.thread_time() - started < 3


@pytest.mark.parametrize("shapes", [[(7, 5), (5, 3)], [(2, 1, 7, 5), (3, 5, 4)], [(5,), (5, 9)], [(9, 5), (5,)]])
def test_a_product_in_bands_is_the_whole_product(shapes, monkeypatch):
    monkeypatch.setattr("arrayort.array.host._BAND_PRODUCTS", 20)
    a, b = (floats(*shape) for shape in shapes)
    assert_same([HOST.matmul(a, b)], [a @ b])


def test_a_long_loop_keeps_nothing_of_its_iterations():
    counted = parsed("""(float[2] x, int64 n) => (float[2] y) {
        y = Loop(n, "", x) <body = step (int64 i, bool go, float[2] a) => (bool go, float[2] a) {}>
    }""")
    loaded = session(counted, native=False)
    tracemalloc.start()
    loaded.run(None, {"x": floats(2), "n": np.array(5000)})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
