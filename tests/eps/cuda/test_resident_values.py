"""Feeds and results that stay on the GPU, and the memory that a session holds."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

from arrayort import OrtValue
from arrayort.errors import InvalidArgument
from tests.eps.cuda.sessions import on_gpu
from tests.eps.cuda.stand_in import cublas
from tests.support import build, floats, node

X, W = floats(3, 4), floats(4, 4)
MODEL = build([node("MatMul", ["x", "w"], ["y"])], {"x": X}, {"w": W})
DISGUISES = {
    "CuPy": lambda x: x,
    "strided": lambda x: x.T.copy().T,
    "DLPack": lambda x: SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__),
    "OrtValue": OrtValue.from_dlpack,
}


def assert_product(actual, expected=X @ W):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("disguise", DISGUISES)
def test_feeds_on_the_gpu(disguise, cupy):
    assert_product(on_gpu(MODEL).run(None, {"x": DISGUISES[disguise](cupy.asarray(X))})[0])


@pytest.mark.parametrize("disguise", DISGUISES)
def test_feeds_on_the_gpu_are_not_copied(disguise, stand_in):
    ours, feed = on_gpu(MODEL), DISGUISES[disguise](stand_in.asarray(X))
    stand_in.counts.clear()
    ours.run(None, {"x": feed})
    assert stand_in.counts == {"launches": 1, "downloads": 1, "waits": 2}


def test_a_feed_on_the_gpu_is_checked(cupy):
    with pytest.raises(InvalidArgument, match="float64"):
        on_gpu(MODEL).run(None, {"x": cupy.asarray(X, float)})


def test_a_feed_on_another_gpu_is_brought_over(stand_in):
    assert_product(on_gpu(MODEL, device_id=1).run(None, {"x": stand_in.asarray(X)})[0])


def test_a_run_comes_after_the_callers_stream(stand_in):
    own, callers = stand_in.cuda.Stream(), stand_in.cuda.Stream()
    ours = on_gpu(MODEL, user_compute_stream=own.ptr)
    with callers:
        ours.run(None, {"x": stand_in.asarray(X)})
    assert own.waited_for == [callers]


@pytest.mark.parametrize("graph", [False, True])
def test_results_stay_on_the_gpu_and_outlive_the_session(graph, cupy):
    with on_gpu(MODEL, enable_cuda_graph=graph) as ours:
        values = [OrtValue.ortvalue_from_numpy(X, "cuda", 0)]
        for _ in range(4):
            values += ours.run_with_ort_values(None, {"x": values[-1]})
    for power, value in enumerate(values):
        assert value.device_name() == "cuda"
        expected = X @ np.linalg.matrix_power(W, power)
        np.testing.assert_allclose(cupy.from_dlpack(value).get(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("graph", [False, True])
def test_io_binding_reads_and_writes_the_callers_buffers(graph, cupy):
    ours, x, y = on_gpu(MODEL, enable_cuda_graph=graph), cupy.asarray(X), cupy.zeros((3, 4), np.float32)
    binding = ours.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data.ptr)
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.data.ptr)
    for added in range(1, 4):
        x += 1
        ours.run_with_iobinding(binding)
        assert_product(y.get(), (X + added) @ W)


def test_io_binding_moves_nothing_across_the_bus(stand_in):
    ours = on_gpu(MODEL)
    binding = ours.io_binding()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X, "cuda", 0))
    binding.bind_output("y", "cuda", 0)
    stand_in.counts.clear()
    ours.run_with_iobinding(binding)
    assert stand_in.counts == {"launches": 2, "waits": 1}
    assert_product(binding.copy_outputs_to_cpu()[0])


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "dropped"])
def test_the_end_of_a_session_frees_its_memory(graph, is_closed, pools):
    gc.collect()
    handles, ours = set(cublas.handles), on_gpu(MODEL, enable_cuda_graph=graph)
    for _ in range(3):
        ours.run(None, {"x": X})
    assert pools[0].total_bytes() > W.nbytes
    if is_closed:
        ours.close()
    else:
        del ours
    assert (pools[0].total_bytes(), set(cublas.handles)) == (0, handles)


def test_a_result_that_outlives_its_session_holds_only_its_own_memory(pools):
    with on_gpu(MODEL) as ours:
        results = ours.run_with_ort_values(None, {"x": OrtValue.ortvalue_from_numpy(X, "cuda", 0)})
    assert pools[0].total_bytes() == 512  # The least that a pool gives.
    results.clear()
    assert pools[0].total_bytes() == 0
