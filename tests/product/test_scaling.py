"""Loading is linear. `python -m tests.product.test_scaling` measures it at 6,000 and 60,000 nodes."""

import os
import resource
import sys
import time
from functools import partial

import pytest

from arrayort.graph import schema_inference
from arrayort.graph.ir import Node, Value
from tests.product.long_graphs import SHAPES, X
from tests.support import session


def lines_executed(action):
    """Unlike time, this is the same on every machine. It also counts the turns of loops that call nothing."""
    count = 0
    schema_inference._infer_cached.cache_clear()

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.parametrize("name", SHAPES)
def test_the_work_of_loading_is_linear(name, monkeypatch):
    monkeypatch.setattr("arrayort.optimize.rewriting.MERGED_NODES", 10)
    for kind in (Node, Value):  # So that lookups count too when a built-in function makes them.
        monkeypatch.setattr(kind, "__hash__", lambda self: object.__hash__(self))
    models = [SHAPES[name](count) for count in (48, 192, 336)]
    session(models[0])  # Imports, and compiles the kernels that pack weights.
    small, middle, large = (lines_executed(partial(session, model)) for model in models)
    assert large - middle < 1.05 * (middle - small)


def measure(name, count):
    """In a child process, so that its peak is its own."""
    if os.fork():
        os.wait()
        return
    data = SHAPES[name](count).SerializeToString()
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    loaded = session(data, threads=1)
    loading, grown = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    loaded.run(None, X)
    running = time.process_time() - started - loading
    print(
        f"{name:20} {count:6} nodes: load {loading:5.1f} s, {grown >> 10:4} MiB; first run {running:5.1f} s", flush=True
    )
    os._exit(0)


if __name__ == "__main__":
    for name in sys.argv[1:] or SHAPES:
        session(SHAPES[name](48), threads=1).run(None, X)
        for count in (6_000, 60_000):
            measure(name, count)
