import os

import pytest

# Before any test imports these packages. Child processes inherit them.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def pytest_addoption(parser):
    parser.addoption("--all-models", action="store_true", help="also export and test the benchmark's other models")
    parser.addoption("--gpu", action="store_true", help="run tests/cuda on a GPU, not on the stand-in for CuPy")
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
