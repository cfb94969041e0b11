"""Values, closing and falling back on a provider that has its own memory."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import arrayort
from arrayort import OrtValue
from arrayort.errors import EPFail, Fail, InvalidArgument
from tests.declared import load, model
from tests.support import assert_same, floats, node

NPU, CPU = "ExampleNpuExecutionProvider", "CPUExecutionProvider"
X, W = floats(3, 2), floats(2, 2)
MODEL = model([node("MatMul", ["x", "w"], ["a"]), node("Relu", ["a"], ["y"])], weights={"w": W})
Y = np.maximum(X @ W, 0)


class Watch:
    """Records what the example's providers are asked to do, and runs `before_copy` inside each run."""

    def __init__(self, provider_class):
        self.copies, self.closed, self.before_copy = [], [], lambda: None
        copy = provider_class.copy

        def watched(provider, tensor, source, target):
            self.before_copy()
            self.copies.append(f"{source.memory}>{target.memory}")
            return copy(provider, tensor, source, target)

        provider_class.copy, provider_class.close = watched, lambda provider: self.closed.append(id(provider))


@pytest.fixture(autouse=True)
def npu(monkeypatch):
    monkeypatch.setattr(arrayort.eps.registry, "_libraries", {})
    arrayort.register_execution_provider_library("npu", Path(__file__).parents[2] / "examples/npu_provider.py")
    with on_npu() as session:
        provider_class = type(session._engine.providers[0].provider)
    return Watch(provider_class)


def on_npu(**keywords):
    return load(arrayort, MODEL, providers=[NPU], **keywords)


def test_a_value_lives_on_a_device():
    value = OrtValue.ortvalue_from_numpy(X, "npu", 1)
    assert (value.device_name(), value.shape(), value.data_type()) == ("npu", [3, 2], "tensor(float)")
    other = OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32, "npu")
    arrayort.copy_tensors([value], [other])
    value.update_inplace(-X)
    assert_same([value.numpy(), other.numpy()], [-X, X])


@pytest.mark.parametrize("providers", [[NPU], [CPU]])
@pytest.mark.parametrize("device_id", [0, 1])
def test_any_session_takes_a_value_from_any_device(providers, device_id):
    session, value = load(arrayort, MODEL, providers=providers), OrtValue.ortvalue_from_numpy(X, "npu", device_id)
    assert_same(session.run(["y", "a"], {"x": value}), [Y, X @ W])
    binding = session.io_binding()
    binding.bind_input("x", value.device_name(), device_id, np.float32, value.shape(), value.data_ptr())
    binding.bind_output("y", "npu", device_id)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "npu"
    assert_same(binding.copy_outputs_to_cpu(), [Y])


def test_results_stay_on_the_device_and_outlive_the_session(npu):
    with on_npu() as session:
        value, buffer = OrtValue.ortvalue_from_numpy(X, "npu"), OrtValue.ortvalue_from_numpy(X, "npu")
        npu.copies.clear()
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", *session.run_with_ort_values(None, {"x": value}))
        binding.bind_ortvalue_output("y", buffer)
        session.run_with_iobinding(binding)
    assert set(npu.copies) == {"npu:0>npu:0"}
    assert_same([buffer.numpy()], [np.maximum(Y @ W, 0)])


@pytest.mark.parametrize(("x", "word"), [(X.astype(float), "float64"), (X.T, "[2, 3]")])
def test_device_feeds_are_checked(x, word):
    with pytest.raises(InvalidArgument) as raised:
        on_npu().run(None, {"x": OrtValue.ortvalue_from_numpy(x, "npu")})
    assert word in str(raised.value)


def test_an_unknown_address_is_refused():
    with pytest.raises(RuntimeError, match="bind an OrtValue"):
        on_npu().io_binding().bind_input("x", "npu", 0, np.float32, [3, 2], 4096)


def test_providers_are_closed_once_however_a_session_ends(npu):
    with pytest.raises(ValueError), on_npu() as session:
        session.run(None, {})
    session.close()
    assert len(npu.closed) == 1
    on_npu().set_providers([CPU])
    on_npu()
    gc.collect()
    assert len(npu.closed) == 3
    arrayort.unregister_execution_provider_library("npu")


def test_closing_lets_a_run_finish(npu):
    session, running, closed = on_npu(), threading.Event(), threading.Event()
    npu.before_copy = lambda: (running.set(), closed.wait(30))
    with ThreadPoolExecutor(1) as pool:
        results = pool.submit(session.run, None, {"x": X})
        running.wait(30)
        session.close()
        closed_under_the_run = list(npu.closed)
        closed.set()
        assert_same(results.result(), [Y])
    assert (closed_under_the_run, len(npu.closed)) == ([], 1)
    with pytest.raises(Fail, match="closed"):
        session.run(None, {"x": X})


def test_a_failing_provider_gives_way_to_the_cpu(npu):
    def fail():
        raise EPFail("the cable is loose")

    session = on_npu(enable_fallback=False)
    npu.before_copy = fail
    with pytest.raises(EPFail, match="cable"):
        session.run(None, {"x": X})
    session.enable_fallback()
    with pytest.warns(UserWarning, match="cable"):
        assert_same(session.run(None, {"x": X}), [Y])
    assert session.get_providers() == [CPU]


def test_a_pickle_keeps_its_devices_or_does_without_them():
    options, second = arrayort.SessionOptions(), arrayort.get_ep_devices()[-1]
    options.add_provider_for_devices([second], {"memory_mib": "3"})
    with load(arrayort, MODEL, options) as session:
        pickled = pickle.dumps(session)
    with pickle.loads(pickled) as copy:
        assert (copy.get_input_epdevices(), copy.get_provider_options()[NPU]) == ([second], {"memory_mib": "3"})
    arrayort.unregister_execution_provider_library("npu")
    with pytest.warns(UserWarning, match=NPU):
        assert_same(pickle.loads(pickled).run(None, {"x": X}), [Y])


def test_cupy_arrays_and_their_addresses():
    from tests.eps.cuda.stand_in.installing import installed

    with installed() as cupy, load(arrayort, MODEL, providers=["CUDAExecutionProvider"]) as session:
        x, y = cupy.asarray(X), cupy.asarray(np.zeros_like(X))
        value = OrtValue.from_dlpack(x)
        assert (value.device_name(), value.data_ptr()) == ("cuda", x.data.ptr)
        assert_same(session.run(None, {"x": x}) + session.run(None, {"x": value}), [Y, Y])
        binding = session.io_binding()
        binding.bind_input("x", "cuda", 0, np.float32, x.shape, x.data.ptr)
        binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.data.ptr)
        session.run_with_iobinding(binding)
        assert_same([y.get()], [Y])


@pytest.mark.parametrize(("hardware", "vendor", "alias"), [("GPU", "MICROSOFT", "dml"), ("NPU", "HUAWEI", "cann")])
def test_a_plugins_memory_has_the_peers_device_names(tmp_path, hardware, vendor, alias):
    vendor_id, name = arrayort.OrtDeviceVendorId[vendor], hardware.lower()
    example = (Path(__file__).parents[2] / "examples/npu_provider.py").read_text().replace('("Npu",', '("Board",')
    (tmp_path / "board.py").write_text(example.replace("NPU, self.vendor", f"{hardware}, self.vendor, {vendor_id}"))
    arrayort.unregister_execution_provider_library("npu")
    arrayort.register_execution_provider_library("board", tmp_path / "board.py")
    with on_npu() as session:
        binding = session.io_binding()
        for place in ((name, 0, vendor_id), (name, 0), (alias, 0)):
            x = OrtValue.ortvalue_from_numpy(X, *place)
            binding.bind_input("x", *place[:2], np.float32, X.shape, x.data_ptr())
            binding.bind_output("y", *place[:2])
            session.run_with_iobinding(binding)
            assert x.device_name() == binding.get_outputs()[0].device_name() == "board"
            assert_same(binding.copy_outputs_to_cpu(), [Y])
        with pytest.raises(RuntimeError, match=f"{name}:0 of the vendor 0x8086"):
            session.create_ortvalue_from_shape_and_type([2], np.float32, name, 0, arrayort.OrtDeviceVendorId.INTEL)
