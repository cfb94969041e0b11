"""A cache that is bound as both past and present gets only its new rows."""

import tracemalloc

import numpy as np
import onnxruntime
import pytest
from onnx import helper

import arrayort
from tests.ops.contrib.harness import one_node
from tests.ops.contrib.test_caches import ALL, quantised
from tests.ops.contrib.test_grouped_query import SIZE, step_inputs
from tests.support import assert_same, floats, node, peer, session


def decoder(pasts, *others, **attributes):
    """The model, and the feeds that are the same in each step."""
    query, key, value, _, _, *lengths = step_inputs(1, None, [1])
    model, feeds = one_node("GroupQueryAttention", query, key, value, *pasts, *lengths, *others, **attributes, **ALL)
    for info in model.graph.input[:3]:
        info.type.tensor_type.shape.dim[1].dim_param = "sequence"
    return model, {name: x for name, x in feeds.items() if int(name[1:]) > 6}


def step_feeds(length, total):
    return {f"x{at}": np.asarray(x) for at, x in enumerate(step_inputs(length, None, [total])) if x is not None}


def run_bound(runner, feeds, pasts, presents=None):
    """Gives the outputs but for the presents. They are written into `presents`, or else into `pasts`."""
    value = (arrayort if isinstance(runner, arrayort.InferenceSession) else onnxruntime).OrtValue.ortvalue_from_numpy
    binding, others = runner.io_binding(), [y.name for y in runner.get_outputs() if y.name not in ("y1", "y2")]
    for name, x in (feeds | {"x3": pasts[0], "x4": pasts[1]}).items():
        binding.bind_ortvalue_input(name, value(x))
    for name in others:
        binding.bind_output(name)
    for name, buffer in zip(("y1", "y2"), pasts if presents is None else presents, strict=True):
        binding.bind_ortvalue_output(name, value(buffer))
    runner.run_with_iobinding(binding)
    return [y.numpy() for y in binding.get_outputs()[: len(others)]]


@pytest.mark.parametrize(("kind", "native"), [("float", True), ("float", False), ("int8", False), ("window", False)])
def test_decoding(kind, native):
    pasts, others, attributes = floats(2, 1, 2, 9, SIZE), [], {}
    if kind == "int8":
        pasts, scales, attributes = quantised(np.random.default_rng(0), pasts.shape[1:], 8, "PER_TENSOR")
        others = [*[None] * 5, *scales]
    elif kind == "window":
        pasts, attributes = pasts[:, :, :, :4].copy(), {"sliding_window_cache": 1, "local_window_size": 4}
    (model, fixed), expected = decoder(pasts, *others, **attributes), pasts.copy()
    ours, theirs = session(model, native=native), peer(model)
    for length, total in [(3, 3), (1, 4), (1, 5), (1, 6)]:
        feeds = step_feeds(length, total) | fixed
        assert_same(run_bound(ours, feeds, pasts), run_bound(theirs, feeds, expected), atol=1e-5)
        assert_same([pasts], [expected])  # Also the rows after the text, which a copy would have cleared.


@pytest.mark.parametrize("native", [False, True])
def test_no_copy_is_made_and_other_runs_leave_the_past_alone(native):
    pasts = np.ones((2, 1, 2, 20_000, SIZE), np.float32)
    ours, feeds = session(decoder(pasts)[0], native=native), step_feeds(1, 5)
    run_bound(ours, feeds, pasts)
    tracemalloc.start()
    expected = run_bound(ours, feeds, pasts)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pasts[0].nbytes / 10
    pasts[...] = 1
    assert_same(ours.run(["y0"], feeds | {"x3": pasts[0], "x4": pasts[1]}), expected)
    assert_same(run_bound(ours, feeds, pasts, np.empty_like(pasts)), expected)
    assert (pasts == 1).all()


def test_a_past_that_another_node_reads_is_not_written_early():
    pasts = floats(2, 1, 2, 9, SIZE)
    model, before = decoder(pasts)[0], pasts.copy()
    model.graph.node.append(node("Sub", ["y1", "x3"], ["change"]))
    model.graph.output.append(helper.make_empty_tensor_value_info("change"))
    _, change = run_bound(session(model, native=False), step_feeds(1, 5), pasts)
    assert change[:, :, 4].all()
    assert_same([change], [pasts[0] - before[0]])


def test_a_buffer_that_is_fed_twice_is_not_written_early():
    pasts, feeds = floats(2, 1, 2, 9, SIZE), step_feeds(1, 5)
    ours, presents = session(decoder(pasts)[0], native=False), np.empty_like(pasts)
    expected = ours.run(None, feeds | {"x3": pasts[0], "x4": pasts[0]})
    [y] = run_bound(ours, feeds, [pasts[0], pasts[0]], [pasts[0], presents[1]])
    assert_same([y, pasts[0], presents[1]], expected)


def test_another_output_is_no_view_of_the_buffer():
    pasts = [floats(1, 2, 9, SIZE, seed=seed) for seed in range(2)]
    model = decoder(pasts)[0]
    model.graph.node.append(node("Flatten", ["y1"], ["flat"]))
    model.graph.output.append(helper.make_empty_tensor_value_info("flat"))
    _, flat = run_bound(session(model, native=False), step_feeds(1, 5), pasts)
    assert_same([flat], [pasts[0].reshape(1, -1)])
    assert not np.shares_memory(flat, pasts[0])
