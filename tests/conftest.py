import os
import sys

import pytest

from arrayort import limits
from arrayort.eps import registry
from arrayort.ops import registry as operators

# Before any test imports these packages. Child processes inherit them.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def pytest_addoption(parser):
    parser.addoption("--all-models", action="store_true", help="also export and test the benchmark's other models")
    parser.addoption("--gpu", action="store_true", help="run tests/eps/cuda on a GPU, not on the stand-in for CuPy")
    parser.addoption("--cpu-features", default="", help="fail unless kernels use these, such as i8mm,bf16")


def pytest_ignore_collect(collection_path, config):
    """For `-m quick` or `-m short`, what lacks the mark is not imported: much is slow, or needs more packages."""
    tier = config.getoption("markexpr")
    if tier not in ("quick", "short"):
        return None
    files = collection_path.rglob("test_*.py") if collection_path.is_dir() else [collection_path]
    return None if any(f"mark.{tier}".encode() in file.read_bytes() for file in files) else True


@pytest.fixture(autouse=True, scope="session")
def private_kernel_cache(tmp_path_factory):
    """Tests compile what they run, and leave nothing in the user's cache. Parallel workers share their kernels."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "ARRAYORT_CACHE_DIR", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels")
        )
        yield


@pytest.fixture
def private_registries(monkeypatch):
    """What a test registers ends with it."""
    monkeypatch.setattr(registry, "_libraries", {})
    operators.registered()  # Imports the operators that load on demand, which must outlast the copy.
    monkeypatch.setattr(operators, "_DEFINITIONS", dict(operators._DEFINITIONS))
    monkeypatch.delenv("ARRAYORT_PROVIDERS", raising=False)


def pytest_generate_tests(metafunc):
    if "each_target" in metafunc.fixturenames:
        from arrayort.eps.cpu.staging.target import runnable  # The CUDA tests must run without llvmlite.

        metafunc.parametrize("each_target", list(runnable()), indirect=True)


@pytest.fixture
def each_target(request, monkeypatch):
    """Runs a test once for each instruction set that this CPU has."""
    monkeypatch.setenv("ARRAYORT_CPU", request.param)


@pytest.fixture
def seeds():
    """`ARRAYORT_TEST_SEEDS=100 pytest tests/ops/test_versions.py` searches longer."""
    return range(int(os.environ.get("ARRAYORT_TEST_SEEDS", "4")))


@pytest.fixture
def memory_cap():
    """Lets the process grow by 1 GiB, so that a request that slips through fails here and not the machine."""
    if sys.platform != "linux":
        pytest.skip("the cap is Linux's")
    import resource

    from tests.processes import cap_memory

    before = resource.getrlimit(resource.RLIMIT_AS)
    cap_memory(1 << 30)
    yield
    resource.setrlimit(resource.RLIMIT_AS, before)


@pytest.fixture
def tensor_limit(monkeypatch):
    """A function that sets the limit as a user would."""

    def set_to(text):
        monkeypatch.setenv("ARRAYORT_MAX_TENSOR_BYTES", str(text))
        limits.largest_tensor.cache_clear()

    yield set_to
    limits.largest_tensor.cache_clear()
