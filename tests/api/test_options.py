from pathlib import Path

import numpy as np
import pytest

import arrayort
from tests.declared import FLOAT, RUNTIMES, assert_both_raise, load, model, tensor
from tests.support import assert_same, floats, node, onnxruntime

pytestmark = pytest.mark.quick
CPU = "CPUExecutionProvider"
X = {"x": floats(3, 2)}


@pytest.mark.parametrize("kind", ["SessionOptions", "RunOptions"])
def test_defaults_are_the_peers(kind):
    ours, theirs = getattr(arrayort, kind)(), getattr(onnxruntime, kind)()
    for name in type(ours).__annotations__:
        assert repr(getattr(ours, name)) == repr(getattr(theirs, name)), name


@pytest.mark.parametrize("kind", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enums_are_the_peers(kind):
    ours, theirs = (
        {k: (int(v), str(v), f"{v}") for k, v in getattr(r, kind).__members__.items()} for r in (arrayort, onnxruntime)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("name", "value", "class_name"),
    [
        ("intra_op_threads", 1, "AttributeError"),
        ("graph_optimization_level", 1, "TypeError"),
        ("execution_mode", 0, "TypeError"),
        ("intra_op_num_threads", 1.5, "TypeError"),
        ("intra_op_num_threads", "1", "TypeError"),
        ("optimized_model_filepath", Path("a"), "TypeError"),
    ],
)
def test_bad_attributes(name, value, class_name):
    assert_both_raise(class_name, [name], lambda runtime: setattr(runtime.SessionOptions(), name, value))


@RUNTIMES
def test_the_session_keeps_the_options_it_was_built_with(runtime):
    options = runtime.SessionOptions()
    options.intra_op_num_threads = np.int64(1)
    options.add_session_config_entry("key", "value")
    session = load(runtime, model(), options)
    options.intra_op_num_threads = 2
    assert session.get_session_options().intra_op_num_threads == 1
    assert session.get_session_options().get_session_config_entry("key") == "value"
    with pytest.raises(RuntimeError, match="absent"):
        options.get_session_config_entry("absent")


@RUNTIMES
def test_free_dimension_overrides(runtime):
    options = runtime.SessionOptions()
    options.add_free_dimension_override_by_denotation("data_batch", 3)
    options.add_free_dimension_override_by_name("width", 2)
    proto = model(inputs=[tensor("x", FLOAT, ["n", "width"], shape_denotation=["DATA_BATCH", ""])])
    session = load(runtime, proto, options)
    assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [3, 2]
    with pytest.raises(runtime.capi.onnxruntime_pybind11_state.InvalidArgument):
        session.run(None, {"x": floats(4, 2)})


def test_an_override_cannot_change_a_fixed_size():
    def action(runtime):
        options = runtime.SessionOptions()
        options.add_free_dimension_override_by_denotation("DATA_BATCH", 4)
        load(runtime, model(inputs=[tensor("x", FLOAT, [3], shape_denotation=["DATA_BATCH"])]), options)

    assert_both_raise("InvalidArgument", ["'x'", "DATA_BATCH", "[3, 4]"], action)


@RUNTIMES
def test_terminate(runtime):
    session, options = load(runtime, model()), runtime.RunOptions()
    options.terminate = True
    with pytest.raises(runtime.capi.onnxruntime_pybind11_state.Fail, match="terminate"):
        session.run(None, X, options)
    options.terminate = False
    assert_same(session.run(None, X, options), [np.maximum(X["x"], 0)])


@pytest.mark.parametrize(("disabled", "count"), [(None, 1), (["ConstantFolding"], 2)])
def test_disabled_optimizers(disabled, count):
    proto = model(
        [node("Tile", ["w", "r"], ["t"]), node("Concat", ["x", "t"], ["y"], axis=0)],
        weights={"w": floats(1, 2), "r": np.int64([2, 1])},
    )
    assert len(load(arrayort, proto, disabled_optimizers=disabled)._assignments) == count


@pytest.mark.parametrize(
    "arguments",
    [{"providers": [(CPU, {"native": 0})]}, {"providers": (CPU,), "provider_options": [{"native": "0"}]}],
)
def test_provider_options_in_both_forms(arguments):
    session = load(arrayort, model(), **arguments)
    assert session.get_providers() == arrayort.get_available_providers() == [CPU]
    assert session.get_provider_options()[CPU]["native"] == "0"


@RUNTIMES
@pytest.mark.parametrize(
    ("providers", "fallback"),
    [
        (["CUDAExecutionProvider", CPU], True),
        (["CUDAExecutionProvider"], False),
        (["Nope"], True),
        ([CPU] * 2, True),
        (CPU, True),
    ],
)
def test_providers_that_warn_and_leave_the_cpu(runtime, providers, fallback):
    with pytest.warns(UserWarning):
        assert load(runtime, model(), providers=providers, enable_fallback=fallback).get_providers() == [CPU]


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(
    ("arguments", "class_name", "word"),
    [
        ({"providers": ["Nope"]}, "RuntimeError", "Nope"),
        ({"providers": [(CPU, None)]}, "ValueError", "None"),
        ({"providers": [CPU], "provider_options": [{}, {}]}, "ValueError", "provider_options"),
    ],
)
def test_bad_providers_without_fallback(arguments, class_name, word):
    assert_both_raise(class_name, [word], lambda runtime: load(runtime, model(), enable_fallback=0, **arguments))


@pytest.mark.parametrize(("providers", "class_name"), [(None, "Fail"), ([CPU], "InvalidArgument")])
def test_cpu_fallback_can_be_forbidden(providers, class_name):
    def action(runtime):
        options = runtime.SessionOptions()
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        load(runtime, model(), options, providers, enable_fallback=0)

    assert_both_raise(class_name, ["session.disable_cpu_ep_fallback"], action)


@RUNTIMES
def test_none_turns_a_switch_off(runtime):
    options = runtime.SessionOptions()
    options.enable_mem_pattern = None
    assert options.enable_mem_pattern is False


def test_a_misspelt_option_gets_the_nearest_name():
    with pytest.raises(AttributeError, match="Did you mean 'intra_op_num_threads'"):
        arrayort.SessionOptions().intra_op_threads = 1
