import os

import pytest

# Before any test imports these packages. Child processes inherit them.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")


def pytest_addoption(parser):
    parser.addoption("--all-models", action="store_true", help="also export and test the benchmark's other models")
    parser.addoption("--gpu", action="store_true", help="run tests/cuda on a GPU, not on the stand-in for CuPy")


@pytest.fixture(autouse=True, scope="session")
def private_kernel_cache(tmp_path_factory):
    """Tests compile what they run, and leave nothing in the user's cache. Parallel workers share their kernels."""
    base = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "ARRAYORT_CACHE_DIR", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels")
        )
        yield
