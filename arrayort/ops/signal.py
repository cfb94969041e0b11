"""Fourier transforms, window functions and mel filters. A last axis of 2 holds a complex number's parts."""

from collections.abc import Sequence
from math import tau

from onnx import TensorProto

from arrayort.array.dtypes import FLOAT64, from_onnx
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.checks.arguments import scalar, sizes
from arrayort.ops.checks.signal import checked_frame_length, checked_transform, mel_filter_edges
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@op("DFT", since=20, host=("dft_length", "axis"))
@in_accumulator
def dft(
    xp: ArrayModule,
    x: Array,
    dft_length: int | None = None,
    axis: int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Array:
    axis = -2 if axis is None else scalar("axis", axis)
    axis, length = checked_transform(x.shape, axis, scalar("dft_length", dft_length), bool(inverse), bool(onesided))
    check_size((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype.itemsize)
    if inverse and onesided:
        return xp.fft.irfft(_numbers(x), length, axis)[..., None]
    transform = xp.fft.ifft if inverse else xp.fft.rfft if onesided else xp.fft.fft
    return _parts(xp, transform(_numbers(x), length, axis))


@op("DFT", since=17, host=("dft_length",))
def dft_with_axis_attribute(
    xp: ArrayModule, x: Array, dft_length: int | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Array:
    return dft(xp, x, dft_length, axis, inverse=inverse, onesided=onesided)


@op("STFT", since=17, host=("frame_step", "frame_length"))
@in_accumulator
def stft(
    xp: ArrayModule,
    signal: Array,
    frame_step: int,
    window: Array | None = None,
    frame_length: int | None = None,
    *,
    onesided: int = 1,
) -> Array:
    if signal.ndim == 2:  # PyTorch's exporters leave out the last axis of a real signal.
        signal = signal[..., None]
    step, window_shape = scalar("frame_step", frame_step), shape_of(window)
    length = checked_frame_length(signal.shape, step, window_shape, scalar("frame_length", frame_length))
    frames = xp.windows(_numbers(signal), [length], [step], [1])
    check_size(frames.shape, frames.dtype.itemsize)
    if window is not None:
        frames = frames * widen(window)
    spectra = xp.fft.rfft(frames) if onesided and signal.shape[2] == 1 else xp.fft.fft(frames)
    return _parts(xp, spectra[..., : length // 2 + 1] if onesided else spectra)


def _numbers(parts: Array) -> Array:
    if parts.shape[-1] == 2:
        return parts.ravel().view(f"c{2 * parts.dtype.itemsize}").reshape(parts.shape[:-1])
    return parts[..., 0]


def _parts(xp: ArrayModule, numbers: Array) -> Array:
    return xp.stack([numbers.real, numbers.imag], -1)


def _cosine_window(xp: ArrayModule, size: int, terms: Sequence[float], periodic: int, output_datatype: int) -> Array:
    """The sum of `terms[k] * cos(k * angle)` as the angle goes once round."""
    (size,) = sizes("size", [scalar("size", size)])
    angles = xp.arange(size, dtype=FLOAT64) * tau / (size if periodic else size - 1)
    waves = xp.stack([term * xp.cos(order * angles) for order, term in enumerate(terms)])
    return waves.sum(0).astype(from_onnx(output_datatype))


def _define_window(op_type: str, terms: Sequence[float]) -> None:
    @op(op_type, since=17, host=("size",), traits=Trait.USES_FLOAT64)
    def window(xp: ArrayModule, size: int, *, output_datatype: int = TensorProto.FLOAT, periodic: int = 1) -> Array:
        return _cosine_window(xp, size, terms, periodic, output_datatype)


_define_window("BlackmanWindow", (0.42, -0.5, 0.08))
_define_window("HammingWindow", (25 / 46, -21 / 46))
_define_window("HannWindow", (0.5, -0.5))


@op("HammingWindow", since=29, host=("size",), traits=Trait.USES_FLOAT64)
def hamming_window(
    xp: ArrayModule,
    size: int,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = TensorProto.FLOAT,
    periodic: int = 1,
) -> Array:
    return _cosine_window(xp, size, (alpha, -beta), periodic, output_datatype)


@op(
    "MelWeightMatrix",
    since=17,
    host=("bands", "dft_length", "sample_rate", "lower", "upper"),
    traits=Trait.USES_FLOAT64,
)
def mel_weight_matrix(
    xp: ArrayModule,
    bands: int,
    dft_length: int,
    sample_rate: int,
    lower: float,
    upper: float,
    *,
    output_datatype: int = TensorProto.FLOAT,
) -> Array:
    dft_length = scalar("dft_length", dft_length)
    hertz = scalar("lower_edge_hertz", lower), scalar("upper_edge_hertz", upper)
    edges = mel_filter_edges(scalar("num_mel_bins", bands), dft_length, scalar("sample_rate", sample_rate), *hertz)
    starts, peaks, ends = (xp.asarray(part, FLOAT64) for part in (edges[:-2], edges[1:-1], edges[2:]))
    offsets = xp.arange(dft_length // 2 + 1)[:, None] - peaks
    widths = xp.maximum(xp.where(offsets < 0, peaks - starts, ends - peaks), 1)
    return xp.maximum(1 - xp.abs(offsets) / widths, 0).astype(from_onnx(output_datatype))
