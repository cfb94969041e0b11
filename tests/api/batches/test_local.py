import subprocess
import sys
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest

import arrayort
from arrayort.api import batches
from arrayort.api.batches.checks import check_values
from arrayort.errors import InvalidArgument
from tests.api.batches.models import NOT_BY_ROW, classifier, scaled, unary, zip_map
from tests.declared import FLOAT, INT64, STRING, identity, model, tensor
from tests.support import assert_same, floats, node, peer, session


@pytest.mark.parametrize(("rows", "batch_size"), [(0, 4), (1, 4), (2, 4), (8, 4), (9, 4), (5, 1), (70, None)])
@pytest.mark.quick
def test_batches_give_what_one_run_gives(rows, batch_size):
    feeds = {"x": floats(rows, 4)}
    results = session(classifier()).run_batched(None, feeds, batch_size=batch_size)
    assert_same(results, peer(classifier()).run(None, feeds))


def test_named_outputs_and_intermediates():
    chain, x = session(unary([node("Neg", ["x"], ["h"]), node("Relu", ["h"], ["y"])])), floats(7, 4)
    assert_same(chain.run_batched(["y", "h", "y"], {"x": x}, 3), [np.maximum(-x, 0), -x, np.maximum(-x, 0)])


@pytest.mark.parametrize(("fixed", "rows"), [(1, 1), (1, 5), (4, 3), (4, 4), (4, 10)])
def test_a_fixed_batch_size_is_used_and_the_last_batch_padded(fixed, rows):
    feeds = {"x": floats(rows, 4)}
    assert_same(session(classifier(fixed)).run_batched(None, feeds), peer(classifier()).run(None, feeds))


@pytest.mark.parametrize(("declared", "shape", "shared"), [([4], [4], []), ([], [], []), (["m"], [4], ["k"])])
@pytest.mark.parametrize("rows", [4, 9])
def test_settings_go_whole_to_each_batch(declared, shape, shared, rows):
    x, k = floats(rows, 4), floats(*shape)
    assert_same(session(scaled(declared)).run_batched(None, {"x": x, "k": k}, 2, shared=shared), [x * k])


def test_lists_strings_and_maps():
    words = list("abcde")
    assert session(identity(STRING, ["n"])).run_batched(None, {"x": words}, 2)[0].tolist() == words
    feeds = {"x": floats(5, 4).tolist()}
    assert session(zip_map()).run_batched(None, feeds, 2) == peer(zip_map()).run(None, feeds)


class Column:
    """As an Arrow array: it takes slices, but no list of positions."""

    def __init__(self, array):
        self.array = array

    def __len__(self):
        return len(self.array)

    def __getitem__(self, span):
        return Column(self.array[span.start : span.stop])

    def __array__(self, dtype=None, copy=None):
        return self.array


class Tensor(Column):
    """As a JAX array, but with DLPack alone."""

    __array__, ndim = None, 2

    def __getitem__(self, span):
        return Tensor(super().__getitem__(span).array)

    def __dlpack__(self, **request):
        return self.array.__dlpack__(**request)


def frame(x):
    import pandas  # The quick tests do without it.

    return pandas.DataFrame(x, index=range(len(x), 0, -1))


@pytest.mark.parametrize("batch", ["n", 3])
@pytest.mark.parametrize("wrap", [Column, Tensor, frame])
def test_rows_of_other_libraries(batch, wrap):
    x = floats(7, 4)
    assert_same(session(classifier(batch)).run_batched(None, {"x": wrap(x)}, 3), peer(classifier()).run(None, {"x": x}))


@pytest.mark.parametrize(("tipped", "is_refused"), [(1, False), (100, True)])
def test_a_few_labels_may_differ_by_rounding(tipped, is_refused):
    labels = np.zeros((2, 32, 32), np.int64)
    again = labels.copy()
    again.flat[:tipped] = 1
    with pytest.raises(InvalidArgument) if is_refused else nullcontext():
        check_values("mask", labels, again)


def test_a_memory_map_is_never_loaded_whole(tmp_path):
    # Big-endian, so that whatever is fed must be copied.
    data = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", ">f4", (1024, 4096))
    data[:, 0] = np.arange(len(data))
    summed = model([node("ReduceSum", ["x", "a"], ["y"])], [tensor("x", FLOAT, ["n", 4096])], weights={"a": [1]})
    runner = session(summed, native=False)
    runner.run_batched(None, {"x": data[:2]})
    tracemalloc.start()
    [sums] = runner.run_batched(None, {"x": np.load(tmp_path / "x.npy", "r")}, 16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sums.ravel().tolist(), peak < data.nbytes / 8) == (list(range(1024)), True)


@pytest.mark.parametrize("kind", NOT_BY_ROW)
@pytest.mark.parametrize(("batch", "rows"), [("n", 4), ("n", 8), (4, 8)])
def test_outputs_that_do_not_follow_the_rows_are_refused(kind, batch, rows):
    with pytest.raises(InvalidArgument, match="output 'y' does not follow the batch axis"):
        session(NOT_BY_ROW[kind](batch), native=False).run_batched(None, {"x": floats(rows, 4)}, 4)


def test_batches_of_one_are_checked_too():
    kept = unary([node("ReduceMax", ["x", "a"], ["y"])], a=[0])
    with pytest.raises(InvalidArgument, match=r"for a batch of 2 it has the shape \[1, 4\]"):
        session(kept).run_batched(None, {"x": floats(3, 4)}, 1)


def test_a_later_batch_of_another_shape_is_refused():
    nodes = [node("ReduceMax", ["n"], ["most"]), node("Expand", ["x", "most"], ["y"])]
    widened = session(model(nodes, [tensor("x", FLOAT, ["n", 1]), tensor("n", INT64, ["n"])]))
    with pytest.raises(InvalidArgument, match="its other sizes change"):
        widened.run_batched(None, {"x": floats(4, 1), "n": np.int64([3, 3, 1, 1])}, 2)


def test_rows_may_depend_on_each_other_if_that_is_meant():
    x = floats(8, 4)
    [sums] = session(NOT_BY_ROW["running sum"]("n")).run_batched(None, {"x": x}, 4, check_rows=False)
    assert_same([sums], [x.reshape(2, 4, 4).cumsum(1).reshape(8, 4)])


@pytest.mark.parametrize("made", [node("RandomNormalLike", ["x"], ["y"]), node("DynamicQuantizeLinear", ["x"], "ysz")])
def test_noise_and_dynamic_quantisation_are_no_dependence(made):
    assert session(unary([made])).run_batched(None, {"x": floats(9, 4)}, 4)[0].shape == (9, 4)


@pytest.mark.quick
def test_a_failure_names_its_rows():
    lookup = model([node("Gather", ["w", "x"], ["y"])], [tensor("x", INT64, ["n"])], weights={"w": floats(3)})
    with pytest.raises(InvalidArgument, match="the batch of rows 4 to 5: Gather node"):
        session(lookup).run_batched(None, {"x": np.int64([0, 1, 2, 0, 1, 7])}, 2)


@pytest.mark.parametrize(
    ("proto", "feeds", "keywords", "error", "message"),
    [
        (classifier(), {"x": floats(3, 4)}, {"batch_size": 0}, ValueError, "at least 1, not 0"),
        (classifier(), {"x": floats(3, 4)}, {"batch_size": 2.5}, TypeError, "integer"),
        (classifier(2), {"x": floats(6, 4)}, {"batch_size": 3}, InvalidArgument, "fixes its first axis at 2"),
        (classifier(), {}, {}, ValueError, "missing"),
        (classifier(), {"x": floats(3, 4)}, {"shared": ["X"]}, InvalidArgument, "Did you mean 'x'"),
        (classifier(), {"x": floats(3, 4)}, {"shared": ["x"]}, InvalidArgument, "first axis to split along"),
        (scaled(["m"]), {"x": floats(3, 4), "k": floats(4)}, {}, InvalidArgument, "{'x': 3, 'k': 4}.*shared"),
    ],
)
def test_mistakes(proto, feeds, keywords, error, message):
    with pytest.raises(error, match=message):
        arrayort.InferenceSession(proto).run_batched(None, feeds, **keywords)


@pytest.mark.parametrize(
    ("quiet_seconds", "progress", "shown"), [(0, True, True), (0, False, False), (99, True, False)]
)
def test_long_work_shows_a_bar(monkeypatch, capsys, quiet_seconds, progress, shown):
    monkeypatch.setattr(batches, "_QUIET_SECONDS", quiet_seconds)
    session(classifier()).run_batched(None, {"x": floats(10, 4)}, 4, progress=progress)
    assert ("10/10" in capsys.readouterr().err) == shown


def test_importing_arrayort_loads_neither_dask_nor_tqdm():
    code = "import sys, arrayort; print({'dask', 'distributed', 'tqdm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_dask_arrays_need_no_distributed():
    code = """if True:
        import sys
        sys.modules["distributed"] = None
        import arrayort, dask.array
        session = arrayort.InferenceSession(sys.stdin.buffer.read())
        print(session.run_batched(None, {"x": dask.array.ones((5, 2), dtype="f", chunks=2)})[0].sum().compute())
    """
    assert subprocess.check_output([sys.executable, "-c", code], input=model().SerializeToString()) == b"10.0\n"
