"""Finding GPUs, doing without them, and the provider's options."""

import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import int4

import arrayort
from arrayort.eps import OrtHardwareDevice, OrtHardwareDeviceType, registry
from arrayort.eps.cuda import CudaFactory
from arrayort.errors import Fail, InvalidArgument
from tests.eps.cuda.sessions import CUDA, assert_matches_cpu, left_to_cpu, on_gpu
from tests.support import build, floats, node

FEEDS = {"x": floats(4, 64)}
PRODUCT = build([node("MatMul", ["x", "w"], ["y"])], FEEDS, {"w": floats(64, 64)})


def test_lists_each_gpu(cupy):
    devices = [device for device in arrayort.get_ep_devices() if device.ep_name == CUDA]
    assert [str(d.memory) for d in devices] == [f"cuda:{n}" for n in range(cupy.cuda.runtime.getDeviceCount())]
    assert all(device.device in arrayort.get_hardware_devices() for device in devices)
    assert {(d.device.type, d.device.vendor_id) for d in devices} == {(OrtHardwareDeviceType.GPU, 0x10DE)}
    assert (arrayort.get_available_providers()[0], arrayort.get_device()) == (CUDA, "GPU")


def test_takes_the_product_number_from_the_bus(stand_in):
    on_bus = OrtHardwareDevice(OrtHardwareDeviceType.GPU, "NVIDIA", 0x10DE, 0x2330, {"pci_bus_id": "0000:a1:00.0"})
    first, second = (found.device for found in CudaFactory().get_supported_devices([on_bus]))
    assert (first.device_id, second.device_id) == (0, 0x2330)
    assert (second.metadata["name"], second.metadata["compute_capability"]) == ("Stand-in GPU", "8.0")


@pytest.mark.quick
def test_a_virtual_gpu_is_partitioned_for_without_cupy(tmp_path):
    (tmp_path / "model.onnx").write_bytes(PRODUCT.SerializeToString())
    program = f"""
import sys, arrayort
sys.modules["cupy"] = None
arrayort.register_execution_provider_library("cuda.virtual", "arrayort.eps.cuda")
session = arrayort.InferenceSession("model.onnx", providers=["{CUDA}"])
print([(a.provider, a.device.device.is_virtual, a.kernel) for a in session._assignments])
session.run(None, {{"x": [[0.0] * 64]}})
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout == f"[('{CUDA}', True, 'cuda product')]\n"
    assert "is on a virtual device" in result.stderr


@pytest.mark.parametrize(
    ("missing", "cause_and_fix"),
    [("cupy", r"CuPy cannot be imported.*pip install \"\.\[cuda\]\""), ("gpu", "cudaErrorNoDevice.*nvidia-smi")],
)
def test_without_cupy_or_a_gpu(missing, cause_and_fix, stand_in, monkeypatch, request):
    def no_device():
        raise stand_in.cuda.CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")

    monkeypatch.setattr(stand_in.cuda.runtime, "getDeviceCount", no_device)
    if missing == "cupy":
        monkeypatch.setitem(sys.modules, "cupy", None)
    registry._built_in.cache_clear()
    request.addfinalizer(registry._built_in.cache_clear)

    assert CUDA in set(arrayort.get_all_providers()) - set(arrayort.get_available_providers())
    with pytest.warns(UserWarning, match=cause_and_fix):
        assert arrayort.InferenceSession(PRODUCT, providers=[CUDA]).get_providers() == ["CPUExecutionProvider"]
    options = arrayort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(Fail, match=cause_and_fix):
        arrayort.InferenceSession(PRODUCT, options, [CUDA])


@pytest.mark.parametrize(
    ("x", "op_type", "attributes", "reason"),
    [
        (np.array(["1"], object), "Cast", {"to": 1}, "strings stay on the host"),
        (np.array([1], int4), "Identity", {}, "the GPU has no arrays of int4"),
        (floats(3), "Unique", {}, "Unique needs NumPy on the host"),
    ],
)
def test_declines_with_a_reason(x, op_type, attributes, reason, cupy):
    nodes = [node(op_type, ["x"], ["t"], **attributes), node("Cast", ["t"], ["d"], to=11), node("Neg", ["d"], ["y"])]
    model = build(nodes, {"x": x}, opset=21)
    ours = on_gpu(model, tuned=False)
    assert any(text.startswith(reason) for text in left_to_cpu(ours).values())
    assert "Neg" not in left_to_cpu(ours)
    assert_matches_cpu(ours, model, {"x": x})


def test_device_id_chooses_the_gpu(stand_in):
    ours = on_gpu(PRODUCT, device_id=1)
    assert [str(a.device.memory) for a in ours._assignments] == ["cuda:1"]
    assert_matches_cpu(ours, PRODUCT, FEEDS, atol=1e-5)  # The stand-in refuses an array of another GPU.


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"device_id": 99}, "no GPU with device_id 99"),
        ({"gpu_mem_limit": "2GB"}, "gpu_mem_limit must be a whole number"),
        ({"use_tf32": "maybe"}, "use_tf32 must be 0 or 1"),
    ],
)
@pytest.mark.quick
def test_bad_options_are_named(options, text, cupy):
    with pytest.raises(InvalidArgument, match=text):
        on_gpu(PRODUCT, **options)


@pytest.mark.filterwarnings("error")
def test_accepts_onnx_runtimes_other_options(cupy):
    theirs = {"arena_extend_strategy": "kNextPowerOfTwo", "cudnn_conv_algo_search": "EXHAUSTIVE"}
    on_gpu(PRODUCT, **theirs, do_copy_in_default_stream=True, gpu_mem_limit=2**64 - 1).run(None, FEEDS)
    with pytest.warns(UserWarning, match="ignores the options .'enable_cuda_graphs'"):
        on_gpu(PRODUCT, enable_cuda_graphs=1)


def test_gpu_mem_limit(cupy):
    ours = on_gpu(PRODUCT, gpu_mem_limit=1 << 20)
    with pytest.raises(Fail, match="Out of memory"):
        ours.run(None, {"x": floats(3000, 64)})
    assert_matches_cpu(ours, PRODUCT, FEEDS, atol=1e-5)


def test_tf32_is_off_by_default_and_per_session(cupy):
    if int(cupy.cuda.Device().compute_capability) < 80:
        pytest.skip("this GPU has no TF32")
    x, w = floats(256, 256), floats(256, 256, seed=1)
    model, exact = build([node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": w}), x.astype(float) @ w
    sessions = on_gpu(model, use_tf32=True), on_gpu(model)
    rough, default = (np.abs(ours.run(None, {"x": x})[0] - exact).max() for ours in sessions)
    assert default < 2e-4 < rough < 0.2


@pytest.mark.parametrize("graph", [False, True])
def test_user_compute_stream_gets_the_work(graph, stand_in):
    stream = stand_in.cuda.Stream(non_blocking=True)
    ours = on_gpu(PRODUCT, user_compute_stream=stream.ptr, enable_cuda_graph=graph)
    assert_matches_cpu(ours, PRODUCT, FEEDS, atol=1e-5)
    assert stand_in.streams_used == {stream.ptr}


@pytest.mark.parametrize(
    ("dtype", "prefer_nhwc", "is_last"), [(np.float32, 0, False), (np.float32, 1, True), (np.float16, 0, True)]
)
def test_which_convolutions_put_the_channels_last(dtype, prefer_nhwc, is_last, cupy):
    nodes = [node("Conv", ["x", "w"], ["c"]), node("MaxPool", ["c"], ["y"], kernel_shape=[2, 2])]
    feeds = {"x": floats(2, 4, 6, 5, dtype=dtype)}
    model = build(nodes, feeds, {"w": floats(4, 4, 3, 3, dtype=dtype)})
    ours = on_gpu(model, prefer_nhwc=prefer_nhwc)
    assert_matches_cpu(ours, model, feeds, rtol=np.finfo(dtype).eps, atol=1e-5)
    assert ours._assignments[0].kernel == "cuda convolution" + ", channels last" * is_last


@pytest.mark.parametrize("op_type", ["ScatterND", "ScatterElements"])
@pytest.mark.parametrize(
    ("reduction", "dtype", "varies"),
    [("add", np.float32, True), ("mul", np.float16, True), ("max", np.float32, False), ("add", np.int32, False)],
)
def test_deterministic_compute_leaves_unordered_float_sums_to_the_cpu(cupy, op_type, reduction, dtype, varies):
    indices = np.zeros((3, 1) if op_type == "ScatterND" else 3, np.int64)
    feeds = {"x": np.ones(2, dtype), "at": indices, "updates": np.array([1, 2, 3], dtype)}
    model = build([node(op_type, list(feeds), ["y"], reduction=reduction)], feeds)
    options = arrayort.SessionOptions()
    options.use_deterministic_compute = True
    ours = arrayort.InferenceSession(model, options, [CUDA])
    assert (list(left_to_cpu(ours)), left_to_cpu(on_gpu(model))) == ([op_type] * varies, {})
    assert_matches_cpu(ours, model, feeds)
