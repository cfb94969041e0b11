"""The sizes of Fourier transforms, frames and mel filters."""

from math import expm1, floor, isfinite, log1p

from arrayort.errors import Fail, InvalidArgument
from arrayort.limits import OBJECT_BYTES, check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.axes import checked_axis

# Where the mel scale turns from linear to logarithmic.
_CORNER_HERTZ = 700


def checked_transform(x: Shape, axis: int, length: int | None, inverse: bool, onesided: bool) -> tuple[int, int]:
    """DFT's axis and the length of its signal. The last axis of `x` holds one real or two complex parts."""
    if len(x) < 2 or x[-1] not in (1, 2):
        raise InvalidArgument(f"the input needs a signal axis and a last axis of 1 or 2, but has shape {list(x)}")
    axis = checked_axis(axis, len(x))
    if axis == len(x) - 1:
        raise InvalidArgument(f"axis {axis} holds the parts of a number, and cannot be transformed")
    if onesided and x[-1] != (2 if inverse else 1):
        kind = "an inverse one-sided transform needs complex" if inverse else "a one-sided transform needs real"
        raise InvalidArgument(f"{kind} input, but it has shape {list(x)}")
    if length is None:
        length = 2 * (x[axis] - 1) if inverse and onesided else x[axis]
    if length < 1:
        raise InvalidArgument(f"the signal's length is {length}, but must be positive")
    return axis, length


def checked_frame_length(signal: Shape, step: int, window: Shape | None, length: int | None) -> int:
    """The length of STFT's frames over a signal [batch, samples, 1 or 2]."""
    if len(signal) != 3 or signal[2] not in (1, 2):
        raise Fail(f"the signal must have shape [batch, samples, 1 or 2], not {list(signal)}")
    if length is None:
        length = window[0] if window else signal[1]
    if window not in (None, (length,)):
        raise Fail(f"a window of shape {list(window or ())} does not fit frames of {length} samples")
    if step < 1 or not 1 <= length <= signal[1]:
        raise Fail(f"cannot take frames of {length} samples at steps of {step} from a signal of {signal[1]}")
    return length


def mel_filter_edges(bands: int, dft_length: int, sample_rate: int, lower: float, upper: float) -> list[int]:
    """The `bands + 2` spectrogram bins at which the triangular filters start, peak and end."""
    if bands < 0 or dft_length < 0 or sample_rate < 1:
        raise InvalidArgument(f"cannot make {bands} bands for dft_length {dft_length} at sample_rate {sample_rate}")

    check_size((bands, dft_length // 2 + 1), 8)
    check_size((bands,), OBJECT_BYTES)

    def bin_of(hertz: float) -> int:
        return floor((dft_length + 1) * hertz / sample_rate)

    for edge in (lower, upper):
        if not (isfinite(edge) and 0 <= bin_of(edge) <= dft_length // 2):
            raise InvalidArgument(f"an edge of {edge} Hz is outside the spectrum at sample_rate {sample_rate}")
    low, high = log1p(lower / _CORNER_HERTZ), log1p(upper / _CORNER_HERTZ)
    # The specification's cases divide by the number of edges, so the last filter ends a step below `upper`.
    step = (high - low) / (bands + 2)
    return [bin_of(_CORNER_HERTZ * expm1(low + step * edge)) for edge in range(bands + 2)]
