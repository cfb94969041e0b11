import pytest

from arrayort.eps.cpu.staging.target import runnable


@pytest.fixture(params=list(runnable()))
def each_target(request, monkeypatch):
    """Runs a test once for each instruction set that this CPU has."""
    monkeypatch.setenv("ARRAYORT_CPU", request.param)
