"""The thread pool and the kernel cache, which belong to the process: most cases need one of their own."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from arrayort.compiler.blueprint import Script
from arrayort.compiler.operations import Argument, Group, Operation
from arrayort.compiler.region import Region
from arrayort.compiler.reporting import Note
from arrayort.eps.cpu.native import NativeCompiler
from arrayort.eps.cpu.options import CpuOptions
from arrayort.eps.cpu.staging import descriptions
from arrayort.ops import quantized_rows

PRELUDE = """
import os, threading, time
import numpy as np
from tests.support import build, floats, node, session

feeds = {"a": floats(300, 200)}
model = build([node("MatMul", ["a", "b"], ["y"])], feeds, {"b": floats(200, 100)})

def run(threads=0):
    result = session(model, threads=threads).run(None, feeds)[0]
    np.testing.assert_allclose(result, np.einsum("ik,kj", feeds["a"], floats(200, 100)), atol=1e-3)

def workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("arrayort")]
"""


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", PRELUDE + code],
        env=os.environ | environment,
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def count_visits(k, counts, step):
    with k.when(counts[k.task] == step):  # Only if the last step's task has ended.
        counts[k.task] = counts[k.task] + 1


@pytest.mark.parametrize("threads", [1, 2, 3, 9])
@pytest.mark.parametrize("tasks", [1, 2, 5, 64, 1300])
def test_each_task_runs_once_and_steps_run_in_order(threads, tasks):
    def record(xp, counts):
        for step in range(200):
            xp.recorder.launch(count_visits, tasks, counts.tensor(), step)
        return []

    counts, compiler = np.zeros(tasks, np.int64), NativeCompiler(threads, CpuOptions.parsed({}))
    group = Group([Operation(0, record, [Argument(1)], [], "visits", Note(""))], (), (), compiler.number)
    region = Region(Script([group], [1], []), compiler)
    for _ in range(10):
        counts[:] = 0
        region(counts)
        assert counts.tolist() == [200] * tasks


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_thread_count_obeys_the_option_and_the_affinity():
    counts = python("""
cpus = os.sched_getaffinity(0)
run(threads=1); print(len(workers()))
os.sched_setaffinity(0, {min(cpus)})
run(); run(threads=4); print(len(workers()))
os.sched_setaffinity(0, cpus)
run(); run(); print(len(workers()) + 1 - len(cpus))
unpinned = session(model)
os.sched_setaffinity(0, {max(cpus)})
unpinned.run(None, feeds); print(sum(os.sched_getaffinity(w.native_id) != {max(cpus)} for w in workers()))
""")
    assert counts == ["0", "0", "0", "0"]


def test_workers_fall_asleep_and_a_forked_child_gets_its_own():
    printed = python("""
run()
before = len(workers())
def is_busy():
    start = time.process_time(); time.sleep(0.2)
    return time.process_time() - start > 0.02
print(all(is_busy() for _ in range(50)))
if os.fork() == 0:
    run()
    os._exit(len(workers()) != before)
print(os.wait()[1])
""")
    assert printed == ["False", "0"]


COUNT_COMPILES = """
from arrayort.eps.cpu.staging import jit
compiles, compile_object = [], jit.compile_object
jit.compile_object = lambda *arguments: compiles.append(1) or compile_object(*arguments)
run(); print(len(compiles))
"""


def aliases_and_kernels(cache):
    files = sorted(cache.iterdir())
    return [[file for file in files if (file.stat().st_size < 100) == is_alias] for is_alias in (True, False)]


def test_a_filled_cache_spares_staging_and_a_change_of_source_does_not(tmp_path):
    count = """
from arrayort.eps.cpu.staging import descriptions, kernel
staged, source = [], kernel.Kernel.source
kernel.Kernel.source = lambda self: staged.append(1) or source(self)
"""
    report = COUNT_COMPILES + "print(len(staged))"
    compiled, staged = python(count + report, ARRAYORT_CACHE_DIR=str(tmp_path))
    assert python(count + report, ARRAYORT_CACHE_DIR=str(tmp_path)) == ["0", "0"]
    edited = count + "descriptions._sources_digest = lambda: 'edited'"
    assert python(edited + report, ARRAYORT_CACHE_DIR=str(tmp_path)) == ["0", staged] != ["0", "0"]
    assert compiled == staged


def test_a_constant_that_a_kernel_takes_from_an_operator_is_part_of_its_key(monkeypatch):
    digest, read = descriptions._sources_digest.__wrapped__, Path.read_bytes
    before, edited = digest(), Path(quantized_rows.__file__)
    monkeypatch.setattr(Path, "read_bytes", lambda file: read(file) + b"LEAST_STEP = 1" * (file == edited))
    assert digest() != before


def test_compile_fills_a_cache_that_later_runs_only_read(tmp_path):
    cache, saved = tmp_path / "cache", tmp_path / "model.onnx"
    fill = f"""
import onnx
from arrayort.tools.cli import main
onnx.save(model, {str(saved)!r})
print(main(["compile", {str(saved)!r}, "--share", "--shape", "a=300x200"]))
"""
    assert python(fill, ARRAYORT_CACHE_DIR=str(cache))[-1] == "0"
    assert {file.stat().st_mode & 0o777 for file in (cache, *cache.iterdir())} == {0o755, 0o644}
    assert python(COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(cache)) == ["0"]
    assert python(fill, ARRAYORT_CACHE_DIR=str(saved / "not a folder")) == ["1"]


def test_kernels_are_cached_on_disk_and_damage_costs_only_time(tmp_path):
    cache = tmp_path / "cache"
    (cold,) = python(COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(cache))
    aliases, files = aliases_and_kernels(cache)
    assert int(cold) == len(files) == len(aliases) > 2
    aliases[0].write_bytes(aliases[1].read_bytes())
    assert cache.stat().st_mode & 0o077 == 0
    files[0].write_bytes(files[0].read_bytes()[:100])
    files[1].write_bytes(files[2].read_bytes())
    assert python(COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(cache)) == ["2"]
    assert python(COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(files[0] / "not a folder")) == [cold]


def test_a_kernel_that_others_could_have_written_is_not_run(tmp_path):
    python(COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(tmp_path))
    assert {file.stat().st_mode & 0o777 for file in tmp_path.iterdir()} == {0o600}
    aliases_and_kernels(tmp_path)[1][0].chmod(0o666)
    assert python(COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(tmp_path)) == ["1"]


def test_a_full_disk_leaves_nothing_half_written(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))"
    assert int(python(limit + COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(tmp_path))[0]) > 2
    assert list(tmp_path.iterdir()) == []


def test_two_processes_may_fill_the_cache_at_once(tmp_path):
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: python("run()", ARRAYORT_CACHE_DIR=str(tmp_path)), range(2)))
    assert python(COUNT_COMPILES, ARRAYORT_CACHE_DIR=str(tmp_path)) == ["0"]


@pytest.mark.parametrize(
    "fault",
    [
        "import sys; sys.modules['llvmlite.binding'] = None",
        "import llvmlite.binding as llvm; llvm.check_jit_execution = lambda: os.kill(2**22 + 1, 0)",
    ],
)
def test_without_a_jit_it_warns_once_and_uses_numpy(fault):
    printed = python(f"""{fault}
import warnings
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    run(); run()
print([str(warning.message).count("will use NumPy") for warning in caught], session(model)._assignments[0].kernel)
""")
    assert printed == ["[1]", "numpy"]


@pytest.mark.parametrize("threads", [1, 0])
def test_terminate_and_ctrl_c_end_one_long_kernel(threads):
    """Left alone, this one launch takes many minutes."""
    printed = python(f"""
import arrayort, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
small = {{"x": floats(1, 1, 2**16)}}
long = session(build([node("Conv", ["x", "w"], ["y"])], small, {{"w": floats(1, 1, 2**16)}}), threads={threads})
expected, options = long.run(None, small), arrayort.RunOptions()
for stop in (lambda: os.kill(os.getpid(), signal.SIGINT), lambda: setattr(options, "terminate", True)):
    threading.Timer(1, stop).start()
    try:
        long.run(None, {{"x": np.zeros((1, 1, 2**25), np.float32)}}, options)
    except (KeyboardInterrupt, arrayort.errors.Fail) as error:
        print(type(error).__name__, long.run(None, small) == expected)
""")
    assert printed == ["KeyboardInterrupt", "True", "Fail", "True"]


def test_pure_numpy_never_loads_llvm():
    code = "import sys; session(model, native=False).run(None, feeds); print('llvmlite' in sys.modules)"
    assert python(code) == ["False"]
