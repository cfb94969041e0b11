"""Bad indices and divisors raise what they do on the CPU, though no step waits to look at them."""

import numpy as np
import pytest

from arrayort.errors import ERRORS, InvalidArgument
from tests.eps.cuda.sessions import assert_matches_cpu, on_gpu, steady_counts
from tests.support import build, floats, node, session

X = floats(4, 2)
# The operator's inputs, of which the last is fed, and a bad value for it.
CASES = {
    "Gather": ([X, np.int64([3, -4])], 4),
    "GatherElements": ([X, np.int32([[0, -1]])], -5),
    "GatherND": ([X, np.int64([[0], [1]])], 2**40),
    "RotaryEmbedding": ([floats(1, 1, 2, 4), X, X, np.int64([[0, 3]])], -1),
    "Div": ([np.int64([7, -7]), np.int64([2, 3])], 0),
    "Mod": ([np.int32([7, -7]), np.int32([2, 3])], 0),
}


def model_and_feeds(op_type):
    (*weights, good), wrong = CASES[op_type]
    bad = good.copy()
    bad.flat[-1] = wrong
    named = {f"w{at}": weight for at, weight in enumerate(weights)}
    model = build([node(op_type, [*named, "i"], ["y"], name="culprit")], {"i": good}, named, opset=23)
    return model, {"i": good}, {"i": bad}


@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("op_type", CASES)
def test_raises_as_the_cpu_does_and_recovers(op_type, tuned, graph, cupy):
    model, good, bad = model_and_feeds(op_type)
    with pytest.raises(ERRORS) as expected:
        session(model, native=False).run(None, bad)
    ours = on_gpu(model, tuned=tuned, enable_cuda_graph=graph)
    for _ in range(2):
        with pytest.raises(expected.type) as found:
            ours.run(None, bad)
        assert str(found.value) == str(expected.value)
        assert_matches_cpu(ours, model, good)


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("op_type", CASES)
def test_waits_only_at_the_end(op_type, tuned, stand_in):
    model, good, _ = model_and_feeds(op_type)
    counts = steady_counts(stand_in, on_gpu(model, tuned=tuned), good)
    assert (counts["downloads"], counts["waits"]) == (2, 3)  # For the result and the flag, and for the stream.


@pytest.mark.parametrize("tuned", [False, True])
def test_the_first_fault_is_raised_and_not_what_it_leads_to(tuned, cupy):
    nodes = [
        node("Gather", ["shapes", "i"], ["shape"], name="first"),
        node("Gather", ["x", "i"], ["row"], name="second"),
        node("Reshape", ["row", "shape"], ["y"]),
    ]
    feeds = {"x": floats(2, 4), "i": np.array(3)}
    ours = on_gpu(build(nodes, feeds, {"shapes": np.int64([[2, 2], [3, 3]])}), tuned=tuned)
    with pytest.raises(InvalidArgument, match=r"'(first|second)': index 3 is out of bounds"):
        ours.run(None, feeds)


@pytest.mark.parametrize("tuned", [False, True])
def test_an_index_into_an_empty_axis(tuned, cupy):
    feeds = {"x": floats(0, 2), "i": np.int64([0])}
    with pytest.raises(InvalidArgument, match="index 0 is out of bounds"):
        on_gpu(build([node("Gather", ["x", "i"], ["y"])], feeds), tuned=tuned).run(None, feeds)
