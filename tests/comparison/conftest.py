import pytest

import arrayort
from tests.comparison.models import PLANTED


@pytest.fixture(autouse=True, scope="module")
def planted():
    arrayort.register_execution_provider_library("planted", PLANTED)
    yield
    arrayort.unregister_execution_provider_library("planted")


@pytest.fixture(autouse=True)
def no_default_providers(monkeypatch):
    monkeypatch.delenv("ARRAYORT_PROVIDERS", raising=False)
