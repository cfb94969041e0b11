"""What differs between systems and CPUs. Wine and QEMU run the `short` tests in CI."""

import ctypes
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from ml_dtypes import bfloat16

import arrayort
from arrayort.eps.cpu.kernels.arithmetic import byte_arithmetic, has_bfloat16_dot
from arrayort.eps.cpu.staging import cache, features, jit, target
from tests.eps.cpu.guards import fenced_bytes, guarded_buffers
from tests.eps.cpu.harness import kernels_of
from tests.eps.cpu.test_bounds import attention, convolution, integer_product, model_and_feeds
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.quick


@pytest.mark.short
def test_kernels_use_the_features_that_the_command_line_names(request):
    if not (wanted := request.config.getoption("--cpu-features")):
        pytest.skip("--cpu-features names none")
    assert [feature for feature in wanted.split(",") if not target.host_target().has(feature)] == []


@pytest.mark.short
@pytest.mark.parametrize("family", [integer_product, convolution, attention])
def test_hand_kernels_within_guard_pages(family):
    model, feeds = model_and_feeds(family, np.random.default_rng(1))
    with guarded_buffers(at_end=True):
        ours = session(model)
        assert_same(ours.run(None, feeds), session(model, native=False, optimize=False).run(None, feeds), 1e-3, 1e-3)
    assert "numpy" not in kernels_of(ours)


@pytest.mark.short
def test_generated_kernels_on_two_threads():
    nodes = [
        node("Gather", ["x", "rows"], ["picked"]),
        node("Cast", ["picked"], ["wide"], to=1),
        node("Tanh", ["wide"], ["bent"]),
        node("CumSum", ["bent", "axis"], ["sums"]),
        node("ReduceMax", ["sums", "axes"], ["y"]),
    ]
    feeds = {"x": floats(50, 301, dtype=np.float16), "rows": np.arange(400) % 50}
    model = build(nodes, feeds, {"axis": np.int64(1), "axes": np.int64([0])})
    ours = session(model, threads=2)
    assert_same(ours.run(None, feeds), session(model, native=False).run(None, feeds), 1e-4, 1e-4)
    assert "numpy" not in kernels_of(ours)


@pytest.mark.short
def test_a_product_in_bfloat16():
    x, w = (floats(*shape).astype(bfloat16).astype(np.float32) for shape in ((13, 37), (37, 20)))
    model = build([node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": w})
    ours = arrayort.InferenceSession(model, providers=[("CPUExecutionProvider", {"precision": "bfloat16"})])
    assert_same(ours.run(None, {"x": x}), [x @ w], 1e-4, 1e-4)


def test_an_old_llvmlite_is_refused_before_any_kernel(monkeypatch):
    monkeypatch.setattr(jit.llvm, "llvm_version_info", (20, 1, 8))
    with pytest.raises(RuntimeError, match="has LLVM 20"):
        jit.check()


def test_a_guard_page_stops_a_read():
    start = fenced_bytes(8)
    assert start.tolist() == [0xFF] * 8
    program = "from tests.eps.cpu.guards import *; x = fenced_bytes(8); ctypes.string_at(address_of(x), 8); print(8)"
    no_dump = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); " * (sys.platform != "win32")
    command = [sys.executable, "-u", "-c", f"{no_dump}{program}; ctypes.string_at(address_of(x), 9); print(9)"]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (done.stdout.split(), done.returncode != 0) == (["8"], True)


@pytest.mark.parametrize("has_them", [False, True], ids=["M1", "M2"])
def test_on_apple_silicon_the_system_names_the_dot_products(has_them, monkeypatch):
    def sysctlbyname(name, value, size, *_):
        value._obj.value = has_them and name in (b"hw.optional.arm.FEAT_I8MM", b"hw.optional.arm.FEAT_BF16")

    monkeypatch.setattr(features, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(features.llvm, "get_process_triple", lambda: "arm64-apple-darwin24.0.0")
    monkeypatch.setattr(features.llvm, "get_host_cpu_features", dict)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(sysctlbyname=sysctlbyname))
    best = next(iter(target.runnable.__wrapped__().values()))
    assert (best.name, has_bfloat16_dot(best), byte_arithmetic(best, False) is not None) == ("neon", has_them, has_them)


@pytest.mark.parametrize(
    ("platform", "variables", "expected"),
    [
        ("linux", {}, "~/.cache/arrayort"),
        ("darwin", {}, "~/Library/Caches/arrayort"),
        ("win32", {}, "~/AppData/Local/arrayort"),
        ("win32", {"LOCALAPPDATA": "local"}, "local/arrayort"),
        ("darwin", {"XDG_CACHE_HOME": "caches"}, "caches/arrayort"),
        ("win32", {"XDG_CACHE_HOME": "caches", "ARRAYORT_CACHE_DIR": "chosen"}, "chosen"),
    ],
)
def test_each_platform_has_its_own_cache_folder(platform, variables, expected, monkeypatch):
    monkeypatch.setattr(cache, "sys", SimpleNamespace(platform=platform))
    for name in ("ARRAYORT_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert cache.folder() == Path(expected).expanduser()
