"""PyTorch's export of atan2, on the exact zeros of a spectrum."""

import numpy as np
import pytest

import arrayort
from tests.optimize.terms import Input, Term, assert_kept, model_of, tensor
from tests.support import assert_same, floats, session

FRAMES = np.float32([[-0.5] * 4, [0.5] * 4, [0] * 4, [1, 2, 1, 2], [0, 1, 0, -1], [0, -1, 0, 1], *floats(9, 4)])


def exported_atan2(y, x):
    angle = Term("Atan", y / x)
    return Term("Where", Term("Less", x, 0), Term("Where", Term("Greater", y, 0), angle + np.pi, angle - np.pi), angle)


def phases():
    spectrum = Term("STFT", Input(FRAMES.reshape(1, -1)), np.int64(4), None, np.int64(4))
    moved = Term("Transpose", spectrum, perm=[0, 2, 1, 3])
    real, imaginary = (Term("Gather", moved, np.int64(part), axis=3) for part in range(2))
    return model_of(exported_atan2(imaginary, real))


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("optimize", [False, True])
def test_steady_and_silent_frames_have_phases(native, optimize):
    model, feeds = phases()
    expected = np.angle(np.fft.rfft(FRAMES) + 0j).T[None]
    assert expected[0, 0, 0] == expected[0, 2, 3] == np.float32(np.pi)
    assert_same(session(model, native=native, optimize=optimize).run(None, feeds), [expected])


def test_the_rule_can_be_disabled():
    model, feeds = phases()
    (as_written,) = arrayort.InferenceSession(model, disabled_optimizers=["stft_phase"]).run(None, feeds)
    assert_same([as_written[0, :, 0]], [np.float32([-np.pi, np.nan, np.nan])])


def test_other_angles_are_left_as_written():
    assert_kept(exported_atan2(tensor(2, 3), tensor(2, 3, seed=1)))
