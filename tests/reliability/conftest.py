import resource
import sys

import pytest

from arrayort import limits
from tests.reliability.harness import cap_memory


@pytest.fixture
def memory_cap():
    """Lets the process grow by 1 GiB, so that a request that slips through fails here and not the machine."""
    if sys.platform != "linux":
        pytest.skip("the cap is Linux's")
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
