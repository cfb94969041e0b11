"""OrtValue and IOBinding on the host, and other libraries' tensors as feeds."""

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper

import arrayort
from arrayort.errors import InvalidArgument
from tests.declared import FLOAT, RUNTIMES, STRING, assert_both_raise, identity, load, model, tensor
from tests.support import assert_same, floats, node

X = floats(3, 2)
TWO_OUTPUTS = model([node("Relu", ["x"], ["y"]), node("Neg", ["x"], ["z"])], outputs=["y", "z"])
NARROW = [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]


@RUNTIMES
def test_a_value_describes_and_shares_its_array(runtime):
    x = X.copy()
    value = runtime.OrtValue.ortvalue_from_numpy(x)
    described = value.shape(), value.data_type(), value.element_type(), value.device_name(), value.data_ptr()
    assert described == ([3, 2], "tensor(float)", FLOAT, "cpu", x.ctypes.data)
    assert (value.is_tensor(), value.has_value(), value.is_tensor_sequence()) == (True, True, False)
    assert (value.is_sparse_tensor(), value.tensor_size_in_bytes()) == (False, 24)
    value.update_inplace(-X)
    assert_same([x, value.numpy(), np.asarray(value), np.from_dlpack(value)], [-X] * 4)


@RUNTIMES
def test_other_ways_to_make_a_value(runtime):
    made = runtime.OrtValue
    assert_same([made.ortvalue_from_numpy(X.T).numpy(), made.from_dlpack(X).numpy()], [X.T, X])
    assert made.ortvalue_from_numpy(np.array(1.0)).shape() == []
    for element_type in (np.int64, TensorProto.INT64):
        value = made.ortvalue_from_shape_and_type([2, 0, 3], element_type)
        assert (value.shape(), value.data_type()) == ([2, 0, 3], "tensor(int64)")
    bits = made.ortvalue_from_numpy_with_onnx_type(np.uint16([0x3FC0]), TensorProto.BFLOAT16)
    cast = model([node("Cast", ["x"], ["y"], to=FLOAT)], [tensor("x", TensorProto.BFLOAT16, [1])])
    assert load(runtime, cast).run(None, {"x": bits})[0].tolist() == [1.5]


@pytest.mark.parametrize(
    "action",
    [
        lambda made: made.ortvalue_from_numpy(np.array(["a"])),
        lambda made: made.ortvalue_from_numpy([1.0]),
        lambda made: made.ortvalue_from_numpy(X, "abacus"),
        lambda made: made.ortvalue_from_numpy(X.copy()).update_inplace(X[:1]),
    ],
)
def test_bad_values(action):
    with pytest.raises(RuntimeError):
        action(arrayort.OrtValue)


@RUNTIMES
def test_run_with_ort_values(runtime):
    session, feeds = load(runtime, TWO_OUTPUTS), {"x": runtime.OrtValue.ortvalue_from_numpy(X)}
    y, z = session.run_with_ort_values(None, feeds)
    [again] = session.run_with_ort_values(["z"], {"x": z})
    assert_same([y.numpy(), again.numpy(), *session.run(["z"], feeds)], [np.maximum(X, 0), X, -X])


@RUNTIMES
def test_a_sequence_passes_between_sessions_as_a_value(runtime):
    sequence = helper.make_tensor_sequence_value_info("x", FLOAT, None)
    making = load(runtime, model([node("SequenceConstruct", ["x", "x"], ["y"])]))
    counting = load(runtime, model([node("SequenceLength", ["x"], ["y"])], [sequence]))
    [value] = making.run_with_ort_values(None, {"x": runtime.OrtValue.ortvalue_from_numpy(X)})
    assert (value.is_tensor(), value.is_tensor_sequence(), value.data_type()) == (False, True, "seq(tensor(float))")
    assert counting.run_with_ort_values(None, {"x": value})[0].numpy() == 2


@RUNTIMES
def test_a_binding_reads_its_inputs_anew_and_keeps_its_order(runtime):
    session, x = load(runtime, TWO_OUTPUTS), X.copy()
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("z")
    binding.bind_output("y", "cpu")
    for _ in range(2):
        x *= -2
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_same(binding.copy_outputs_to_cpu(), [-x, np.maximum(x, 0)])
        assert_same([value.numpy() for value in binding.get_outputs()], [-x, np.maximum(x, 0)])
    binding.clear_binding_outputs()
    assert binding.get_outputs() == []


@RUNTIMES
def test_a_binding_writes_into_buffers(runtime):
    session, y, z = load(runtime, TWO_OUTPUTS), np.ones_like(X), np.ones_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", "cpu", 0, FLOAT, [3, 2], y.ctypes.data)
    binding.bind_ortvalue_output("z", runtime.OrtValue.ortvalue_from_numpy(z))
    session.run_with_iobinding(binding)
    assert_same([y, z], [np.maximum(X, 0), -X])
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data


def test_a_binding_takes_intermediates_empty_buffers_and_one_buffer_for_both_ends():
    session, x = load(arrayort, model([node("Neg", ["x"], ["a"]), node("Relu", ["a"], ["y"])])), X.copy()
    binding, value = session.io_binding(), arrayort.OrtValue.ortvalue_from_numpy(x)
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("a", value)
    session.run_with_iobinding(binding)
    assert_same([x], [-X])
    binding.bind_input("x", "cpu", 0, np.float32, [0, 2], 0)
    binding.bind_output("a")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].shape() == [0, 2]


@pytest.mark.parametrize(
    ("words", "bind"),
    [
        (["'xx'", "'x'"], lambda binding, made: binding.bind_cpu_input("xx", X)),
        (["'x'"], lambda binding, made: binding.clear_binding_inputs()),
        (["output"], lambda binding, made: binding.clear_binding_outputs()),
        (["[3, 3]"], lambda binding, made: binding.bind_cpu_input("x", floats(3, 3))),
        (["[3, 2]", "[4, 2]"], lambda binding, made: binding.bind_ortvalue_output("y", made(floats(4, 2)))),
        (["double"], lambda binding, made: binding.bind_ortvalue_output("y", made(np.zeros((3, 2))))),
    ],
)
def test_bad_bindings(words, bind):
    def action(runtime):
        session = load(runtime, model())
        binding = session.io_binding()
        binding.bind_cpu_input("x", X)
        binding.bind_output("y")
        bind(binding, runtime.OrtValue.ortvalue_from_numpy)
        session.run_with_iobinding(binding)

    assert_both_raise("RuntimeError", words, action)


class Tensor:
    """Another library's, which speaks only DLPack."""

    def __init__(self, array):
        value = arrayort.OrtValue.ortvalue_from_numpy(array)
        self.__dlpack__, self.__dlpack_device__ = value.__dlpack__, value.__dlpack_device__


@pytest.mark.parametrize("dtype", [np.float32, np.bool_, *NARROW])
@pytest.mark.parametrize("wrap", [np.asarray, Tensor, arrayort.OrtValue.ortvalue_from_numpy])
def test_feeds_and_results_keep_their_bits(dtype, wrap):
    x = X.astype(dtype)
    [y] = load(arrayort, identity(helper.np_dtype_to_tensor_dtype(x.dtype), [3, 2])).run(None, {"x": wrap(x)})
    assert (y.dtype, y.tobytes(), np.shares_memory(x, y)) == (x.dtype, x.tobytes(), False)


def test_numpy_is_told_that_bfloat16_is_not_an_integer():
    with pytest.raises((RuntimeError, BufferError), match="dtype"):
        np.from_dlpack(Tensor(X.astype(ml_dtypes.bfloat16)))


def test_pandas_feeds():
    assert_same(load(arrayort, model()).run(None, {"x": pd.DataFrame(X)}), [np.maximum(X, 0)])
    assert load(arrayort, identity(STRING, [2])).run(None, {"x": pd.Series(["a", "é"])})[0].tolist() == ["a", "é"]


@pytest.mark.parametrize(
    ("element_type", "feeds", "error", "advice"),
    [
        (FLOAT, {"x": X.astype(float)}, InvalidArgument, ".astype(np.float32)"),
        (FLOAT, {"x": pd.DataFrame(X, dtype=float)}, InvalidArgument, ".astype(np.float32)"),
        (FLOAT, {"x": Tensor(X.astype(float))}, InvalidArgument, "np.from_dlpack(...).astype(np.float32)"),
        (FLOAT, {"x": arrayort.OrtValue(X.astype(float))}, InvalidArgument, "np.asarray(...).astype(np.float32)"),
        (TensorProto.BFLOAT16, {"x": X}, InvalidArgument, ".astype(ml_dtypes.bfloat16)"),
        (FLOAT, {"X": X}, ValueError, "There is no input 'X'. Did you mean 'x'?"),
        (FLOAT, {"x": X, "x_": X}, InvalidArgument, "Did you mean 'x'?"),
        (FLOAT, {"x": Tensor(X.T)}, InvalidArgument, "Expected shape [3, 2], but got [2, 3]"),
    ],
)
def test_errors_say_what_to_do(element_type, feeds, error, advice):
    with pytest.raises(error) as raised:
        load(arrayort, identity(element_type, [3, 2])).run(None, feeds)
    assert advice in str(raised.value)


def test_a_lazily_negated_tensor_keeps_its_sign():
    class Negated:
        """As torch's `z.conj().imag`."""

        def __dlpack__(self, **request):
            return X.__dlpack__(**request)

        def resolve_neg(self):
            return -X

    assert_same(load(arrayort, model()).run(None, {"x": Negated()}), [np.maximum(-X, 0)])


def test_the_compiled_value_that_torch_asks_for_exports_bfloat16():
    array = np.array([1.5, -2], ml_dtypes.bfloat16)
    value = arrayort.OrtValue.ortvalue_from_numpy(array)
    shared = arrayort.OrtValue.from_dlpack(value._get_c_value()).numpy()
    assert shared.dtype == array.dtype and np.shares_memory(shared, array)
