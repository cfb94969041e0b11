"""Closing, pickling, and what a session does once its files are gone."""

import copy
import gc
import multiprocessing
import os
import pickle
import tracemalloc
from operator import methodcaller
from pathlib import Path

import numpy as np
import onnx
import pytest

import arrayort
from arrayort.errors import Fail
from arrayort.storage import stored
from tests.declared import FLOAT, load, model, tensor
from tests.support import assert_same, floats, node

X = floats(3, 2)
NUMPY = [("CPUExecutionProvider", {"native": "0"})]
SMALL, LARGE = 4, 1 << 19  # Columns of weights. A session keeps small files in memory, and large ones open.


def layer(columns):
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Relu", ["a"], ["y"])]
    return model(nodes, weights={"w": floats(2, columns)})


def check(session, columns):
    a = X @ floats(2, columns)
    assert_same(session.run(["a", "y"], {"x": X}), [a, np.maximum(a, 0)])


def saved(folder, columns, external):
    onnx.save(layer(columns), folder / "m.onnx", save_as_external_data=external, location="w.bin", size_threshold=0)
    return folder / "m.onnx"


@pytest.mark.parametrize(
    "use",
    [
        methodcaller("run", None, {"x": X}),
        methodcaller("run_async", None, {"x": X}, print, None),
        methodcaller("run_with_ort_values", None, {}),
        methodcaller("io_binding"),
        methodcaller("set_providers"),
        methodcaller("__enter__"),
        pickle.dumps,
    ],
)
def test_a_closed_session_says_so(use):
    with load(arrayort, model()) as session:
        assert not session.closed
    session.close()
    assert (session.closed, session.get_inputs()[0].name) == (True, "x")
    with pytest.raises(Fail, match="InferenceSession is closed"):
        use(session)


@pytest.mark.parametrize("providers", [NUMPY, None])
def test_weights_are_held_once_and_close_frees_them(tmp_path, providers, request):
    path, weight_bytes = saved(tmp_path, LARGE, False), 8 * LARGE
    check(arrayort.InferenceSession(path, providers=providers), LARGE)
    gc.disable()
    tracemalloc.start()
    request.addfinalizer(gc.enable)
    request.addfinalizer(tracemalloc.stop)
    session = arrayort.InferenceSession(path, providers=providers)
    assert tracemalloc.get_traced_memory()[0] < 1.2 * weight_bytes
    session.run(["a"], {"x": X})
    session.close()
    assert tracemalloc.get_traced_memory()[0] < 0.2 * weight_bytes


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("columns", [SMALL, LARGE])
@pytest.mark.parametrize("fate", ["deleted", "replaced"])
@pytest.mark.quick
def test_a_session_outlives_its_files(tmp_path, columns, external, fate):
    session = arrayort.InferenceSession(saved(tmp_path, columns, external), providers=NUMPY)
    for file in list(tmp_path.iterdir()):
        file.unlink()
    if fate == "replaced":
        saved(tmp_path, 3, external)
    if os.name == "nt" and columns == LARGE:  # Only the path is kept, as an open file could not be replaced there.
        assert_same(session.run(None, {"x": X}), [np.maximum(X @ floats(2, LARGE), 0)])
        with pytest.raises(Fail, match="needs its model again"):
            pickle.dumps(session)
        return
    check(session, columns)
    check(pickle.loads(pickle.dumps(session)), columns)


@pytest.mark.parametrize("external", [False, True])
def test_a_large_file_that_is_written_over_is_noticed(tmp_path, external):
    session = arrayort.InferenceSession(saved(tmp_path, LARGE, external), providers=NUMPY)
    name = "w.bin" if external else "m.onnx"
    (tmp_path / name).write_bytes(b"other")
    for use in (pickle.dumps, methodcaller("run", ["a"], {"x": X}), methodcaller("set_providers")):
        with pytest.raises(Fail, match=f"{name} has changed"):
            use(session)
    assert_same(session.run(None, {"x": X}), [np.maximum(X @ floats(2, LARGE), 0)])


def flip_a_bit(file, position):
    """In place, with the size and the times kept."""
    before = file.stat()
    with file.open("r+b") as opened:
        opened.seek(position)
        (byte,) = opened.read(1)
        opened.seek(position)
        opened.write(bytes([byte ^ 1]))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("share", [0, 1e-5, 0.37, 1])
def test_a_change_that_keeps_the_size_and_the_time_is_noticed(tmp_path, external, share):
    session = arrayort.InferenceSession(saved(tmp_path, LARGE, external), providers=NUMPY)
    file = tmp_path / ("w.bin" if external else "m.onnx")
    flip_a_bit(file, position := int(share * (file.stat().st_size - 1)))
    for use in (pickle.dumps, methodcaller("run", ["a"], {"x": X}), methodcaller("set_providers")):
        with pytest.raises(Fail, match=f"{file.name} has changed"):
            use(session)
    flip_a_bit(file, position)
    file.touch()  # Only the content counts.
    check(session, LARGE)
    check(pickle.loads(pickle.dumps(session)), LARGE)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("columns", [SMALL, LARGE])
def test_files_that_are_replaced_during_the_load_are_not_mistaken_for_it(tmp_path, monkeypatch, columns, external):
    def replacing_after(read):
        def replace(*arguments):
            result = read(*arguments)
            monkeypatch.undo()
            for file in list(tmp_path.iterdir()):
                file.unlink()
            saved(tmp_path, columns + 1, external)
            return result

        return replace

    last_to_read = "load_model" if external else "parse"
    monkeypatch.setattr(stored, last_to_read, replacing_after(getattr(stored, last_to_read)))
    session = arrayort.InferenceSession(saved(tmp_path, columns, external), providers=NUMPY)
    check(pickle.loads(pickle.dumps(session)), columns)


def test_a_change_before_the_optimised_model_is_saved_is_noticed(tmp_path):
    def choose_while_the_file_changes(devices, *rest):
        flip_a_bit(tmp_path / "m.onnx", 100_000)
        return devices[:1]

    options = arrayort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.set_provider_selection_policy_delegate(choose_while_the_file_changes)
    with pytest.raises(Fail, match=r"m\.onnx has changed"):
        arrayort.InferenceSession(saved(tmp_path, LARGE, False), options)


def test_a_file_for_each_tensor_takes_few_descriptors(tmp_path):
    weights = {f"w{i}": floats(600, 1, 2, seed=i) for i in range(40)}
    proto = model([node("Sum", ["x", *weights], ["y"])], weights=weights)
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    before = len(os.listdir("/dev/fd"))
    session = arrayort.InferenceSession(tmp_path / "m.onnx", providers=NUMPY)
    assert len(os.listdir("/dev/fd")) - before < 10
    assert_same(copy.deepcopy(session).run(None, {"x": X}), [X + sum(weights.values())], atol=1e-5)
    flip_a_bit(tmp_path / "w39", 2000)
    with pytest.raises(Fail, match="w39 has changed"):
        pickle.dumps(session)
    (tmp_path / "w39").unlink()
    with pytest.raises(Fail, match="w39 can no longer be read"):
        pickle.dumps(session)


def configured(folder):
    """A session with something in every part of the format. tests/api/session-v1.pickle is one of these."""
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Add", ["a", "b"], ["y"])]
    weights = {"w": np.float32([[1, 2], [3, 4]]), "b": np.float32([0, 0])}
    proto = model(nodes, [tensor("x", FLOAT, ["n", 2])], weights=weights)
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    options = arrayort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = arrayort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folder / "optimized.onnx")
    options.add_session_config_entry("key", "value")
    options.add_free_dimension_override_by_name("n", 1)
    options.add_initializer("b", arrayort.OrtValue.ortvalue_from_numpy(np.float32([10, 20])))
    session = arrayort.InferenceSession(folder / "m.onnx", options, NUMPY, disabled_optimizers=["ConstantFolding"])
    session.label = "mine"
    return session


@pytest.mark.parametrize("age", ["new", "format 1"])
@pytest.mark.quick
def test_a_pickle_holds_the_whole_session(tmp_path, age):
    sample = Path(__file__).with_name("session-v1.pickle")
    session = pickle.loads(pickle.dumps(configured(tmp_path)) if age == "new" else sample.read_bytes())
    options = session.get_session_options()
    assert session.run(None, {"x": [[1, 1]]})[0].tolist() == [[14, 26]]
    assert (session.get_inputs()[0].shape, session.get_provider_options()) == ([1, 2], dict(NUMPY))
    assert (options.intra_op_num_threads, options.graph_optimization_level.name) == (1, "ORT_ENABLE_BASIC")
    assert (options.get_session_config_entry("key"), options.optimized_model_filepath) == ("value", "")
    assert (session.label, session.__getstate__()["disabled_optimizers"]) == ("mine", ["ConstantFolding"])


def test_a_later_format_is_refused_by_name():
    state = load(arrayort, model()).__getstate__() | {"format": 2, "written_by": "9.0"}
    with pytest.raises(Fail, match=r"format 2 by arrayort 9\.0"):
        arrayort.InferenceSession.__new__(arrayort.InferenceSession).__setstate__(state)


def test_another_process_runs_it():
    session = load(arrayort, layer(SMALL), providers=NUMPY)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(session.run, (None, {"x": X})), session.run(None, {"x": X}))
