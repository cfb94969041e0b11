"""The rest of ONNX Runtime's API, on both runtimes."""

import logging
import queue

import numpy as np
import onnx
import pytest

import arrayort
from arrayort import errors
from arrayort.ops import random
from tests.declared import RUNTIMES, load, model
from tests.support import assert_same, floats, node, onnxruntime

X, W = floats(3, 2), floats(2, 4)
CPU = "CPUExecutionProvider"


def layer():
    return model([node("MatMul", ["x", "w"], ["y"], name="product")], weights={"w": W})


def with_external_data(folder):
    """Returns the model's bytes. Its weights are in `folder`/w.bin."""
    onnx.save(layer(), folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    return (folder / "m.onnx").read_bytes()


@RUNTIMES
def test_run_async(runtime):
    options, calls, feeds = runtime.SessionOptions(), queue.Queue(), {"x": X}
    options.intra_op_num_threads = 2
    session = load(runtime, layer(), options)
    session.run_async(None, feeds, lambda *call: calls.put(call), "first")
    results, user_data, error = calls.get(timeout=60)
    assert (user_data, error) == ("first", "")
    assert_same(results, [X @ W])
    wrong = {"x": W}
    session.run_async(["y"], wrong, lambda *call: calls.put(call), "second")
    results, user_data, error = calls.get(timeout=60)
    assert (results, user_data, "invalid dimensions" in error) == ([], "second", True)
    with pytest.raises(ValueError, match="missing"):
        session.run_async(None, {}, print, None)


@RUNTIMES
def test_set_providers(runtime):
    session = load(runtime, layer())
    session.set_providers([CPU], [{"native": "0"}])
    assert (session.get_providers(), session.get_tuning_results()) == ([CPU], [])
    assert_same(session.run(None, {"x": X}), [X @ W])


def test_set_providers_takes_effect_or_changes_nothing():
    session = load(arrayort, layer())
    session.set_providers([(CPU, {"native": "0"})])
    with pytest.raises(errors.InvalidArgument, match="native"):
        session.set_providers([(CPU, {"native": "maybe"})])
    assert [assignment.kernel for assignment in session._assignments] == ["numpy"]
    assert_same(session.run(None, {"x": X}), [X @ W])


@RUNTIMES
def test_add_initializer(runtime):
    options, value = runtime.SessionOptions(), runtime.OrtValue.ortvalue_from_numpy(-W)
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_initializer("w", value)
    options.add_initializer("of another model", value)
    assert_same(load(runtime, layer(), options).run(None, {"x": X}), [X @ -W])


@RUNTIMES
@pytest.mark.parametrize("way", ["values", "files", "folder"])
def test_external_data_for_a_model_in_memory(runtime, way, tmp_path):
    content, options = with_external_data(tmp_path), runtime.SessionOptions()
    value, data = runtime.OrtValue.ortvalue_from_numpy(W), W.tobytes()
    if way == "values":
        options.add_external_initializers(["w"], [value])
    elif way == "files":
        options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [len(data)])
    else:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(tmp_path))
    session = runtime.InferenceSession(content, options)
    session.set_providers([CPU])
    assert_same(session.run(None, {"x": X}), [X @ W])


@pytest.mark.parametrize(
    ("name", "array", "words"), [("v", W, r"\['v'\]"), ("w", W.T, r"\[2, 4\].*\[4, 2\]"), ("w", W > 0, "bool")]
)
def test_an_added_initializer_must_fit(name, array, words):
    options = arrayort.SessionOptions()
    options.add_external_initializers([name], [arrayort.OrtValue.ortvalue_from_numpy(array)])
    with pytest.raises(errors.ERRORS, match=words):
        load(arrayort, layer(), options)


def test_added_initializers_leave_the_callers_model_alone():
    options, proto = arrayort.SessionOptions(), layer()
    options.add_initializer("w", arrayort.OrtValue.ortvalue_from_numpy(-W))
    assert_same(arrayort.InferenceSession(proto, options).run(["w"], {"x": X}), [-W])
    assert proto == layer()


@RUNTIMES
def test_functions_that_programs_call_on_starting(runtime):
    runtime.disable_telemetry_events()
    runtime.set_default_logger_verbosity(0)
    runtime.preload_dlls(cuda=False, cudnn=False)
    memory = runtime.OrtMemoryInfo("Cpu", runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, runtime.OrtMemType.DEFAULT)
    runtime.create_and_register_allocator(memory, runtime.OrtArenaCfg(0, -1, -1, -1))
    assert (runtime.get_version_string(), runtime.has_collective_ops()) == (runtime.__version__, False)
    assert runtime.get_build_info()
    with pytest.raises(RuntimeError, match="severity"):
        runtime.set_default_logger_severity(5)


def test_set_seed_repeats_unseeded_draws(monkeypatch):
    monkeypatch.setattr(random, "_implied_seeds", random._implied_seeds)
    proto = model([node("RandomNormalLike", ["x"], [name]) for name in "yz"], outputs="yz")

    def draws(seed):
        arrayort.set_seed(seed)
        session = load(arrayort, proto)
        return np.array([session.run(None, {"x": X}) for _ in range(2)])

    np.testing.assert_array_equal(draws(1), draws(1))
    assert len(np.unique([draws(1), draws(2)])) == 8 * X.size


@pytest.mark.parametrize(("default", "own", "levels"), [(2, -1, []), (1, -1, [20]), (3, 0, [20, 10]), (0, 3, [])])
def test_severities_decide_what_is_logged(caplog, default, own, levels):
    caplog.set_level(logging.DEBUG, "arrayort")  # Which also restores it.
    arrayort.set_default_logger_severity(default)
    options = arrayort.SessionOptions()
    options.log_severity_level, options.logid = own, "100%s"
    load(arrayort, layer(), options)
    records = [record for record in caplog.records if record.name == "arrayort"]
    assert [record.levelno for record in records] == levels
    assert all(record.getMessage().startswith("[100%s] ") and CPU in record.getMessage() for record in records)


def test_what_would_change_results_is_refused():
    options = arrayort.SessionOptions()
    with pytest.raises(errors.Fail, match="custom_op"):
        options.register_custom_ops_library("libortextensions.so")
    with pytest.raises(errors.NotImplemented, match="LoRA"):
        arrayort.RunOptions().add_active_adapter(object())
    options.add_session_config_entry("ep.context_enable", "1")
    with pytest.raises(errors.NotImplemented, match="context_enable"):
        load(arrayort, layer(), options)


@RUNTIMES
def test_private_attributes_that_programs_read(runtime, tmp_path):
    onnx.save(layer(), tmp_path / "m.onnx")
    options = runtime.SessionOptions()
    options.logid = "mine"
    session = runtime.InferenceSession(tmp_path / "m.onnx", options, [CPU])
    assert [(port.name, port.shape) for port in session._inputs_meta] == [("x", ["n", 2])]
    assert (session._outputs_meta[0].name, session._model_meta.graph_name) == ("y", "test")
    assert (session._model_path, session._providers) == (str(tmp_path / "m.onnx"), [CPU])
    assert session._sess_options.logid == "mine"


@RUNTIMES
@pytest.mark.parametrize("names", [("y",), np.array(["y"]), {"y": 0}.keys(), (), None])
def test_output_names_in_any_collection(runtime, names):
    assert_same(load(runtime, layer()).run(names, {"x": X}), [X @ W])


@RUNTIMES
def test_the_cpu_has_no_streams(runtime):
    with pytest.raises(RuntimeError):
        runtime.get_ep_devices()[0].create_sync_stream()


def test_the_compiled_module_has_the_names_that_it_has_in_the_peer():
    shared = set(dir(onnxruntime.capi._pybind_state)) & {*arrayort.__all__, "SessionIOBinding"}
    assert shared - set(dir(arrayort.capi._pybind_state)) <= {"__version__"}
