import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from arrayort import errors
from arrayort.ops.number_text import formatted
from tests.ops.one_node import SPECIAL, check, run
from tests.support import assert_matches_peer, assert_same, build, floats, node, session

DTYPES = [np.bool_, np.int8, np.uint16, np.int32, np.int64, np.uint64, np.float16, np.float32, np.float64]
FLOAT8 = [TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2, TensorProto.FLOAT8E5M2FNUZ]


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def check_round_trip(x, through, **attributes):
    """ONNX Runtime cannot return the narrow types, so the model casts back."""
    nodes = [node("Cast", ["x"], ["t"], to=through, **attributes), node("Cast", ["t"], ["y"], to=TensorProto.FLOAT)]
    assert_matches_peer(build(nodes, {"x": x}, opset=24), {"x": x}, rtol=0, atol=0)


@pytest.mark.parametrize("source", DTYPES)
@pytest.mark.parametrize("target", DTYPES)
def test_between_ordinary_types(source, target):
    check("Cast", np.array([0, 0.5, 1, 2.75, 127]).astype(source), to=onnx_type(target), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("x", "target"),
    [
        (np.float32([-2.9, -0.5, 2.9]), np.int32),
        (np.int16([200, -200]), np.int8),
        (np.int64([2**62 + 1, -1]), np.uint64),
        (np.float32([1e9, -1e9]), np.float16),
        (SPECIAL, np.bool_),
        (floats(), np.float64),
        (floats(0, 2), np.int64),
    ],
)
def test_edges(x, target):
    check("Cast", x, to=onnx_type(target))


def test_bfloat16_rounds_to_even():
    check_round_trip(np.concatenate([floats(64), SPECIAL, np.float32([257, 259])]), TensorProto.BFLOAT16)


@pytest.mark.parametrize("through", FLOAT8)
def test_float8_saturates(through):
    check_round_trip(np.concatenate([floats(64) * 9, SPECIAL, np.float32([1e6, -1e6])]), through)


@pytest.mark.parametrize(("through", "beyond"), list(zip(FLOAT8, [np.nan, np.nan, np.inf, np.nan], strict=True)))
def test_float8_without_saturation(through, beyond):
    (y,) = run("Cast", np.float32([1.5, 1e6]), to=through, saturate=0)
    assert_same([y.astype(np.float32)], [np.float32([1.5, beyond])])


def test_from_four_bits():
    assert_same(run("Cast", np.array([-8, 7], ml_dtypes.int4), to=TensorProto.FLOAT), [np.float32([-8, 7])])


def test_infinity_has_no_fnuz_value_before_opset_24():
    (y,) = run("Cast", np.float32([np.inf, -1e9]), to=TensorProto.FLOAT8E4M3FNUZ, opset=23)
    assert_same([y.astype(np.float32)], [np.float32([np.nan, -240])])


@pytest.mark.parametrize("dtype", DTYPES)
def test_to_string(dtype):
    check("Cast", np.array([[0, 1 / 3, 1, 127]]).astype(dtype), to=TensorProto.STRING)


@pytest.mark.parametrize("x", [SPECIAL, np.float64(1e20), np.int64([2**63 - 1]), floats(0, 2)], ids=str)
def test_unusual_numbers_to_string(x):
    check("Cast", x, to=TensorProto.STRING)


@pytest.mark.parametrize("dtype", DTYPES)
def test_from_string(dtype):
    texts = np.array([["0", "100.5", " 12 apples"], ["-3", "1e3", "9007199254740993"]], object)
    check("Cast", texts, to=onnx_type(dtype), rtol=0, atol=0)


def test_special_values_from_string():
    check("Cast", np.array(["+INF", "-inf", "nAn", ".5E-3"], object), to=TensorProto.DOUBLE)


@pytest.mark.parametrize("text", ["", "one", "9" * 20])
def test_text_that_is_no_integer(text):
    with pytest.raises(errors.RuntimeException, match=repr(text)):
        run("Cast", np.array([text], object), to=TensorProto.INT64)


def test_four_bit_integers_round_and_wrap():
    check_round_trip(np.float32([0.5, 1.5, 2.5, -0.5, -1.7, 7.4]), TensorProto.INT4)
    check_round_trip(np.int32([-9, -1, 8, 17]), TensorProto.UINT4)


@pytest.mark.parametrize(
    ("round_mode", "saturate", "expected"),
    [
        ("up", 1, [2.0**-127, 1, 2, 2, 2.0**127, np.nan]),
        ("down", 1, [2.0**-127, 1, 1, 1, 2.0**127, np.nan]),
        ("nearest", 0, [np.nan, 1, 1, 2, np.nan, np.nan]),
    ],
)
def test_powers_of_two(round_mode, saturate, expected):
    x = np.float32([0, 1, 1.25, 1.5, np.inf, np.nan])
    (y,) = run("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=round_mode, saturate=saturate, opset=24)
    assert_same([y.astype(np.float64)], [np.float64(expected)], rtol=0, atol=0)


@pytest.mark.parametrize("source", sorted(set(TensorProto.DataType.keys()) - {"UNDEFINED", "COMPLEX64", "COMPLEX128"}))
def test_one_survives_every_pair_of_types(source):
    for target in set(TensorProto.DataType.keys()) - {"UNDEFINED", "COMPLEX64", "COMPLEX128"}:
        steps = zip("xab", "aby", (source, target, "FLOAT"), strict=True)
        nodes = [node("Cast", [x], [y], to=TensorProto.DataType.Value(to)) for x, y, to in steps]
        feeds = {"x": np.ones((), np.float32)}
        assert_same(session(build(nodes, feeds, opset=28), native=False).run(None, feeds), [feeds["x"]])


def test_bit_cast():
    check("BitCast", floats(2, 3), to=TensorProto.INT32, opset=26)
    (y,) = run("BitCast", np.array([-1, 2], ml_dtypes.int4), to=TensorProto.FLOAT4E2M1, opset=26)
    assert y.tolist() == [-6, 1]


def test_cast_like_ignores_the_shape_of_its_target():
    check("CastLike", floats(2, 3) * 9, np.int32([1, 2, 3, 4]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_many_integers_are_spelt_as_one_is(dtype):
    bounds, rng = np.iinfo(dtype), np.random.default_rng(0)
    x = rng.integers(bounds.min, bounds.max, 600, dtype) >> rng.integers(0, bounds.bits, 600).astype(dtype)
    x[:4] = bounds.min, bounds.max, 0, 100
    assert formatted(x.reshape(2, -1)).ravel().tolist() == list(map(str, x.tolist()))
