"""Recording and replay: what a program may be reused for, and what it must never keep."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from threadpoolctl import threadpool_info

from arrayort import errors
from arrayort.compiler import cache, region, tracer
from arrayort.eps.cpu.staging import jit
from tests.support import assert_same, build, floats, node, session

pytestmark = pytest.mark.quick


def layers(count=3, width=40):
    nodes, weights = [], {}
    for i in range(count):
        nodes += [
            node("MatMul", [f"x{i}", f"w{i}"], [f"p{i}"], name=f"product{i}"),
            node("Add", [f"p{i}", f"x{i}"], [f"s{i}"]),
            node("LayerNormalization", [f"s{i}", f"g{i}"], [f"x{i + 1}"]),
        ]
        weights |= {f"w{i}": floats(width, width, seed=i), f"g{i}": floats(width, seed=i)}
    return build(nodes, {"x0": floats(1, width)}, weights)


def assert_runs_agree(model, *all_feeds):
    native, oracle = session(model), session(model, native=False)
    for feeds in all_feeds * 2:
        assert_same(native.run(None, feeds), oracle.run(None, feeds), rtol=1e-4, atol=1e-4)


def test_equal_layers_use_their_own_weights_at_every_size():
    assert_runs_agree(layers(), *({"x0": floats(rows, 40)} for rows in (1, 300, 7, 0, 1000)))


def test_a_new_size_costs_the_same_however_many_layers_repeat(monkeypatch):
    def calls_for_a_new_size(count):
        native, calls, fragment = session(layers(count)), [], tracer.Tracer.fragment
        native.run(None, {"x0": floats(5, 40)})
        with monkeypatch.context() as patched:
            patched.setattr(tracer.Tracer, "fragment", lambda *arguments: calls.append(1) or fragment(*arguments))
            native.run(None, {"x0": floats(6, 40)})
        return len(calls)

    assert calls_for_a_new_size(3) == calls_for_a_new_size(30)


def test_inputs_and_sizes_that_were_equal_may_then_differ():
    nodes = [
        *(node("Transpose", [x], [f"{x}_t"]) for x in "ab"),
        *(node("Reshape", [f"{x}_t", "flat"], [f"{x}_line"]) for x in "ab"),
        *(node("Softmax", [f"{x}_line"], [f"{x}_soft"]) for x in "ab"),
        node("Concat", ["a_soft", "b_soft"], ["y"], axis=0),
    ]
    shapes = [(3, 3), (1, 9), (9, 1), (2, 4), (0, 2)]
    all_feeds = [{"a": floats(*a), "b": floats(*b, seed=1)} for a in shapes for b in shapes]
    assert_runs_agree(build(nodes, all_feeds[0], {"flat": [-1]}), *all_feeds)


def test_new_sizes_compile_nothing(monkeypatch):
    native = session(layers())
    native.run(None, {"x0": floats(5, 40)})
    monkeypatch.setattr(jit, "link", lambda *code: pytest.fail("a new kernel was needed"))
    assert [native.run(None, {"x0": floats(n, 40)})[0].shape for n in (1, 2, 777)] == [(1, 40), (2, 40), (777, 40)]


@pytest.mark.parametrize("between", ["Softmax", "Tanh"])
def test_new_lengths_of_both_operands_compile_nothing(between, monkeypatch):
    nodes = [
        node("Transpose", ["x"], ["t"]),
        node("MatMul", ["x", "t"], ["s"]),
        node(between, ["s"], ["p"]),
        node("MatMul", ["p", "x"], ["y"]),
    ]
    native = session(build(nodes, {"x": floats(1, 8)}))
    native.run(None, {"x": floats(64, 8)})
    monkeypatch.setattr(jit, "link", lambda *code: pytest.fail("a new kernel was needed"))
    assert all(native.run(None, {"x": floats(n, 8)})[0].shape == (n, 8) for n in range(1, 70))


def test_a_fed_shape_is_part_of_the_signature():
    nodes = [node("Reshape", ["x", "shape"], ["r"]), node("Softmax", ["r"], ["y"])]
    all_feeds = [{"x": floats(12), "shape": np.array(shape)} for shape in ([3, 4], [4, 3], [2, 6])]
    assert_runs_agree(build(nodes, all_feeds[0]), *all_feeds)


def test_shape_arithmetic_follows_data_dependent_sizes():
    nodes = [
        node("NonZero", ["x"], ["found"]),
        node("Shape", ["found"], ["shape"]),
        node("Expand", ["one", "shape"], ["ones"]),
        node("Cast", ["found"], ["positions"], to=1),
        node("Add", ["positions", "ones"], ["y"]),
    ]
    all_feeds = [{"x": np.float32(x)} for x in ([1, 0, 1], [0, 0, 1], [0, 0, 0], [0, 1, 0])]
    assert_runs_agree(build(nodes, all_feeds[0], {"one": np.float32(1)}), *all_feeds)


def test_writing_to_a_cached_shape_does_not_reach_later_runs():
    feeds = {"x": floats(2, 3)}
    native = session(build([node("Shape", ["x"], ["y"])], feeds))
    native.run(None, feeds)[0][:] = 0
    assert native.run(None, feeds)[0].tolist() == [2, 3]


def test_errors_name_the_node_inside_a_fused_kernel_and_leave_the_session_usable():
    nodes = [node("MatMul", ["a", "b"], ["p"], name="dense"), node("Add", ["p", "c"], ["s"], name="bias")]
    feeds = {"a": floats(2, 3), "b": floats(3, 4), "c": floats(4)}
    model = build([*nodes, node("Relu", ["s"], ["y"])], feeds)
    for runner in (session(model), session(model, native=False)):
        with pytest.raises(errors.Fail, match=r"'dense'.*\[2, 5\] and \[3, 4\]"):
            runner.run(None, feeds | {"a": floats(2, 5)})
        with pytest.raises(errors.Fail, match=r"'bias'.*\[2, 4\] and \[7\]"):
            runner.run(None, feeds | {"c": floats(7)})
        assert_same(runner.run(None, feeds), [np.maximum(feeds["a"] @ feeds["b"] + feeds["c"], 0)])


def test_threads_may_share_a_session():
    native, oracle = session(layers()), session(layers(), native=False)
    all_feeds = [{"x0": floats(rows, 40, seed=i)} for i, rows in enumerate([900, 3, 450, 1200] * 12)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(lambda feeds: native.run(None, feeds), all_feeds))
    for feeds, result in zip(all_feeds, results, strict=True):
        assert_same(result, oracle.run(None, feeds), rtol=1e-4, atol=1e-4)


@pytest.fixture
def allocated():
    session(layers(1, 512)).run(None, {"x0": floats(1, 512)})  # Imports and compiles.
    gc.collect()
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()


def test_only_the_packed_weights_are_kept(allocated, tmp_path):
    weight_bytes = 4 * 512 * 512 * 4
    onnx.save(layers(4, 512), tmp_path / "model.onnx")
    native = session(tmp_path / "model.onnx")
    assert weight_bytes < allocated() < 1.25 * weight_bytes
    del native
    assert allocated() < 0.25 * weight_bytes


def test_recordings_are_bounded(allocated, monkeypatch):
    monkeypatch.setattr(cache, "_CACHE_BYTES", 200_000)
    native, x = session(layers()), floats(2000, 40)
    native.run(None, {"x0": x})
    before = allocated()
    for rows in range(1700, 2000):
        native.run(None, {"x0": x[:rows]})
    assert allocated() - before < 1_000_000  # All 300 would take over 5 MB.


def test_a_recording_is_charged_for_the_memory_that_its_views_keep(allocated, monkeypatch):
    monkeypatch.setattr(cache, "_CACHE_BYTES", 1_000_000)
    nodes = [
        node("Size", ["x"], ["n"]),
        node("Range", ["zero", "n", "one"], ["row"]),
        node("Unsqueeze", ["row", "last"], ["column"]),
        node("Less", ["row", "column"], ["square"]),
        node("Slice", ["square", "last", "end"], ["line"]),
        node("Where", ["line", "x", "x"], ["y"]),
    ]
    native = session(build(nodes, {"x": floats(1)}, {"zero": 0, "one": 1, "last": [-1], "end": [2**62]}))
    native.run(None, {"x": floats(500)})
    before = allocated()
    for size in range(500, 540):
        native.run(None, {"x": floats(size)})
    assert allocated() - before < 2_000_000  # All 40 squares would take 10 MB.


def test_a_run_too_large_for_the_cache_is_recorded_once(monkeypatch):
    monkeypatch.setattr(cache, "_CACHE_BYTES", 0)
    native, feeds = session(layers()), {"x0": floats(5, 40)}
    first = native.run(None, feeds)
    monkeypatch.setattr(region, "Tracer", None)
    assert_same(native.run(None, feeds), first, 0, 0)


def test_a_shared_weight_is_packed_once(allocated, tmp_path):
    nodes = [node("MatMul", [f"x{i}", "w"], [f"x{i + 1}"]) for i in range(6)]
    onnx.save(build(nodes, {"x0": floats(1, 512)}, {"w": floats(512, 512)}), tmp_path / "model.onnx")
    native = session(tmp_path / "model.onnx")
    assert allocated() < 1.5 * 512 * 512 * 4
    del native


@pytest.mark.parametrize("size", [2**19, 2**30])
def test_an_impossible_size_names_the_node(size):
    nodes = [node("Expand", ["x", "shape"], ["wide"], name="culprit"), node("Relu", ["wide"], ["y"])]
    feeds = {"x": floats(1), "shape": np.array([2**19, size])}
    with pytest.raises(errors.Fail, match="'culprit'"):
        session(build(nodes, feeds)).run(None, feeds)


def test_malformed_filters_get_the_operators_own_error():
    feeds = {"x": floats(1, 4, 5)}
    model = build([node("Conv", ["x", "w"], ["y"], group=2)], feeds, {"w": floats(3, 2, 1)})
    with pytest.raises(errors.Fail, match=r"\[3, 2, 1\] does not divide into 2 groups"):
        session(model).run(None, feeds)


def test_overlapping_runs_leave_the_blas_threads_as_they_were():
    before = [library["num_threads"] for library in threadpool_info()]
    limited, feeds = session(layers(), native=False, threads=1), {"x0": floats(200, 40)}
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: limited.run(None, feeds), range(100)))
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_layers_that_differ_in_a_constant_share_their_kernels(monkeypatch):
    nodes, x = [node("MatMul", ["x", "w"], ["product"]), node("Mul", ["product", "factor"], ["y"])], floats(3, 5)

    def scaled(factor):
        return session(build(nodes, {"x": x}, {"w": np.eye(5, dtype=np.float32), "factor": factor})).run(None, {"x": x})

    scaled(np.float32(0.3))
    monkeypatch.setattr(jit, "link", None)
    for factor in np.float32([0.7, -1e-40, 3e30]):
        assert_same(scaled(factor), [x * factor], 0, 0)
