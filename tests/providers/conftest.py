import pytest

from arrayort.eps import registry
from arrayort.ops import registry as operators


@pytest.fixture(autouse=True)
def private_registries(monkeypatch):
    """What a test registers ends with it."""
    monkeypatch.setattr(registry, "_libraries", {})
    operators.registered()  # Imports the operators that load on demand, which must outlast the copy.
    monkeypatch.setattr(operators, "_DEFINITIONS", dict(operators._DEFINITIONS))
    monkeypatch.delenv("ARRAYORT_PROVIDERS", raising=False)
