import numpy as np
import pytest
from onnx import TensorProto

from arrayort.errors import Fail, InvalidArgument
from tests.ops.expectations import check_gives, check_refused, ints
from tests.ops.one_node import BFLOAT16, check, check_rounded_once, run
from tests.support import assert_same, floats

CLOSE = {"rtol": 1e-4, "atol": 1e-4}


@pytest.mark.parametrize("length", [None, 4, 9])
@pytest.mark.parametrize(("parts", "inverse", "onesided"), [(1, 0, 0), (2, 0, 0), (1, 1, 0), (2, 1, 0), (1, 0, 1)])
@pytest.mark.parametrize("axis", [1, -2])
def test_dft(axis, parts, inverse, onesided, length):
    x, length = floats(2, 5, 6, parts), length and ints(length)
    check("DFT", x, length, ints(axis), inverse=inverse, onesided=onesided, opset=20, **CLOSE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("opset", [17, 20])
def test_the_default_axis_depends_on_the_opset(opset, dtype):
    check("DFT", floats(2, 4, 8, 2, dtype=dtype), opset=opset, **CLOSE)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_narrow_floats_are_rounded_once(dtype):
    check_rounded_once("DFT", dtype, floats(2, 7, 2))


@pytest.mark.parametrize("length", [None, 8, 9])
def test_inverse_one_sided_dft(length):
    check("DFT", floats(2, 5, 2), length and ints(length), inverse=1, onesided=1, **CLOSE)


@pytest.mark.parametrize("length", [4, 12])
def test_a_one_sided_spectrum_is_cut_or_padded_to_the_length(length):
    x = floats(2, 5, 2)
    expected = np.fft.irfft(x[..., 0] + 1j * x[..., 1], length)[..., None]
    check_gives(expected, "DFT", x, ints(length), inverse=1, onesided=1)


def test_a_one_sided_transform_is_undone_by_its_inverse():
    x = floats(3, 8, 1)
    assert_same(run("DFT", *run("DFT", x, onesided=1), onesided=1, inverse=1), [x])


@pytest.mark.parametrize("onesided", [0, 1])
@pytest.mark.parametrize(("window", "length"), [(floats(8), None), (None, 5), (floats(6), 6)])
@pytest.mark.parametrize("shape", [(2, 21, 1), (2, 21)])
def test_stft(shape, window, length, onesided):
    check("STFT", floats(*shape), ints(3), window, length and ints(length), onesided=onesided, **CLOSE)


def test_each_frame_of_a_complex_signal_is_its_dft():
    signal = floats(2, 12, 2)
    (expected,) = run("DFT", signal.reshape(2, 3, 4, 2))
    check_gives(expected, "STFT", signal, ints(4), None, ints(4), onesided=0)


@pytest.mark.parametrize("op_type", ["BlackmanWindow", "HammingWindow", "HannWindow"])
@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE])
@pytest.mark.parametrize("size", [0, 2, 9])
def test_windows(op_type, periodic, dtype, size):
    check(op_type, ints(size, np.int32), periodic=periodic, output_datatype=dtype)


def test_hamming_has_other_coefficients_from_opset_29():
    check_gives(np.hamming(9).astype(np.float32), "HammingWindow", ints(9), periodic=0, opset=29)


@pytest.mark.parametrize(
    ("bands", "length", "rate", "lower", "upper"),
    [(8, 16, 8192, 0, 4096), (80, 400, 16000, 20, 7600), (40, 511, 22050, 125, 8000)],
)
def test_mel_filters(bands, length, rate, lower, upper):
    check("MelWeightMatrix", ints(bands), ints(length), ints(rate), np.float32(lower), np.float32(upper))


def test_refusals():
    check_refused(InvalidArgument, "last axis of 1 or 2", "DFT", floats(2, 4, 3))
    check_refused(InvalidArgument, "needs real input", "DFT", floats(2, 4, 2), onesided=1)
    check_refused(InvalidArgument, "length is 0", "DFT", floats(2, 4, 2), ints(0))
    check_refused(Fail, "frames of 9 samples", "STFT", floats(1, 8, 1), ints(1), floats(9))
    check_refused(InvalidArgument, "9000.0 Hz", "MelWeightMatrix", *ints([8, 16, 8000]), *np.float32([0, 9000]))


def test_stft_of_a_steady_signal_is_exact():
    (spectrum,) = run("STFT", np.full((1, 8, 1), -0.5, np.float32), ints(4), None, ints(4))
    assert_same([spectrum], [np.float32([[[[-2, 0], [0, 0], [0, 0]]] * 2])], rtol=0, atol=0)
