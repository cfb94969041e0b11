import pytest

from tests.eps.cuda.stand_in.installing import installed


@pytest.fixture(scope="module")
def cupy(request):
    """What the CUDA provider runs on: the stand-in, or under --gpu the real thing."""
    if request.config.getoption("--gpu"):
        import cupy

        yield cupy
    else:
        with installed() as module:
            yield module


@pytest.fixture
def stand_in(request, cupy):
    """For a test that needs the stand-in's counts, which start at zero, or its second GPU."""
    if request.config.getoption("--gpu"):
        pytest.skip("it looks inside the stand-in for CuPy")
    cupy.counts.clear()
    cupy.streams_used.clear()
    return cupy


@pytest.fixture
def pools(cupy, monkeypatch):
    """Those of CuPy's that are made during the test."""
    made, make_pool = [], cupy.cuda.MemoryPool
    monkeypatch.setattr(cupy.cuda, "MemoryPool", lambda: made.append(make_pool()) or made[-1])
    return made
