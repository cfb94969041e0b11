"""What a session leaves behind, and how it shares a GPU with other threads and workers."""

import gc
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from arrayort.eps.cuda.captures import capture_guard
from tests.eps.cuda.sessions import CUDA, on_gpu
from tests.eps.cuda.stand_in import cublas
from tests.support import assert_same, build, floats, node

X, W = floats(3, 4), floats(4, 4)
MODEL = build([node("MatMul", ["x", "w"], ["y"])], {"x": X}, {"w": W})


@pytest.mark.parametrize("method", ["synchronize_inputs", "synchronize_outputs"])
def test_a_binding_waits_for_the_sessions_whole_gpu(method, stand_in):
    with on_gpu(MODEL, device_id=1) as ours:
        getattr(ours.io_binding(), method)()
    assert (stand_in.counts["waits for GPU 0"], stand_in.counts["waits for GPU 1"]) == (0, 1)


def test_waiting_for_the_gpu_lets_a_capture_end_first(stand_in):
    ours = on_gpu(MODEL)
    waiter = threading.Thread(target=ours.io_binding().synchronize_inputs)
    with capture_guard(stand_in).held():
        waiter.start()
        waiter.join(0.05)
        assert not stand_in.counts["waits for GPU 0"]
    waiter.join()
    assert stand_in.counts["waits for GPU 0"] == 1


def test_a_cublas_handle_is_destroyed_on_its_gpu_and_not_during_a_capture(stand_in):
    gc.collect()
    before, ours = set(cublas.handles), on_gpu(MODEL, device_id=1)
    ours.run(None, {"x": X})
    with stand_in.cuda.Device(1):
        guard = capture_guard(stand_in)
    with guard.held():
        del ours
        gc.collect()
        assert len(set(cublas.handles) - before) == 1
    assert set(cublas.handles) == before
    assert cublas.destroyed_on[-1] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="CuPy is a test dependency only on Linux")
def test_real_cupy_keeps_no_pinned_memory_and_collects_a_result_in_a_cycle_quietly():
    program = """
import gc, os
from tests.eps.cuda import stubbed_driver
stubbed_driver.Driver().install()
stubbed_driver.stub_libraries()
import cupy, arrayort
from tests.eps.cuda.test_lifetimes import MODEL, X, on_gpu

gc.disable()  # The collector then meets the pool before the array.
pinned = []
cupy.cuda.set_pinned_memory_allocator(lambda size: pinned.append(size) or cupy.cuda.PinnedMemoryPool().malloc(size))
with on_gpu(MODEL) as ours:
    cycle = [ours.run_with_ort_values(None, {"x": arrayort.OrtValue.ortvalue_from_numpy(X, "cuda", 0)})]
cycle += [cycle, ours]
del ours, cycle
gc.collect()
gc.collect()
print(pinned, sum(isinstance(found, arrayort.eps.cuda.pool.Pool) for found in gc.get_objects()), flush=True)
os._exit(0)
"""
    command = [sys.executable, "-W", "ignore", "-c", program]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (result.stderr, result.stdout) == ("", "[] 0\n")


def test_workers_on_one_machine_get_a_gpu_each(stand_in, tmp_path):
    distributed = pytest.importorskip("distributed")

    def gpus_after_a_job():
        assert_same(ours.run_batched(None, {"x": X}, 1, client), [X @ W], atol=1e-5)
        found = {}
        for name, worker in cluster.workers.items():
            (copy,) = (plugin for key, plugin in worker.plugins.items() if key.startswith("arrayort"))
            copy.run(["y"], {"x": X})  # A worker may have had no batch.
            found[name] = copy._run.__self__.get_provider_options()[CUDA]["device_id"]
        return found

    where = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path, "protocol": "tcp"}
    where["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **where) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        on_gpu(MODEL) as ours,
    ):
        assert sorted(gpus_after_a_job().values()) == ["0", "1"]
        for count in (1, 2):
            cluster.scale(count)
            cluster.sync(cluster._correct_state)
        client.wait_for_workers(2)
        assert sorted(gpus_after_a_job().values()) == ["0", "1"]  # The new worker takes the GPU that became free.
