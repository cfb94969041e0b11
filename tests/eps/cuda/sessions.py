"""Sessions on the CUDA provider, with pure NumPy behind it and as its oracle."""

import arrayort
from tests.support import assert_same, session

CUDA = "CUDAExecutionProvider"
RUNS = 3  # With graphs: to warm up, to capture and to replay.


def on_gpu(model, **options):
    result = arrayort.InferenceSession(model, providers=[(CUDA, options), ("CPUExecutionProvider", {"native": 0})])
    assert result.get_providers()[0] == CUDA
    return result


def left_to_cpu(ours):
    """Why, for each operator."""
    left = [a for a in ours._assignments if a.provider != CUDA and not a.is_shape_arithmetic]
    return {a.op_type: a.declined[CUDA] for a in left}


def assert_matches_cpu(ours, model, feeds, **tolerances):
    expected = session(model, native=False).run(None, feeds)
    for _ in range(RUNS):
        assert_same(ours.run(None, feeds), expected, **tolerances)


def steady_counts(stand_in, ours, feeds):
    """What the stand-in counts in one run, once the first ones are over."""
    for _ in range(RUNS):
        stand_in.counts.clear()
        ours.run(None, feeds)
    return stand_in.counts.copy()
