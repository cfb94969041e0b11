"""Where the windows of convolutions and pools lie. Inputs are [batch, channels, *spatial]."""

from dataclasses import dataclass, replace

from arrayort.array.checks import cached_by_shapes
from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape

_SAME = ("SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class Windows:
    """One entry per spatial axis. Tap k of window i lies at `i * stride + k * dilation - pads_begin`.

    A convolution or pool has a window in the input for each output position; with `ceil_mode` the last may overhang
    `pads_end`. A transposed convolution has one in the output for each input position, and its pads are cropped.
    """

    kernel: Shape
    strides: Shape
    dilations: Shape
    pads_begin: Shape
    pads_end: Shape
    output: Shape

    def reach(self, axis: int, count: int = 1) -> int:
        """The distance that `count` consecutive windows cover."""
        return (count - 1) * self.strides[axis] + (self.kernel[axis] - 1) * self.dilations[axis] + 1


@cached_by_shapes
def conv_windows(
    x: Shape,
    w: Shape,
    bias: Shape | None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Shape | None = None,
    group: int = 1,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Windows:
    """Conv's windows, from its inputs' shapes and its attributes. SAME pads allow for dilation."""
    kernel = _filter_kernel(x, w, group, kernel_shape)
    if x[1] != w[1] * group:
        raise Fail(f"X has {x[1]} channels, but W of shape {list(w)} with group {group} needs {w[1] * group}")
    _check_bias(bias, w[0])
    windows = _slid_over(x[2:], _declared(x, kernel, auto_pad, dilations, pads, strides), auto_pad, ceil_mode=False)
    if min(windows.output) < 1:
        raise InvalidArgument(_too_small(x, windows))
    return windows


@cached_by_shapes
def conv_transpose_windows(
    x: Shape,
    w: Shape,
    bias: Shape | None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Shape | None = None,
    group: int = 1,
    kernel_shape: Shape | None = None,
    output_padding: Shape | None = None,
    output_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Windows:
    """ConvTranspose's windows, from its inputs' shapes and its attributes."""
    kernel = _filter_kernel(x, w, group, kernel_shape)
    if x[1] != w[0]:
        raise InvalidArgument(f"X has {x[1]} channels, but W of shape {list(w)} needs {w[0]}")
    _check_bias(bias, w[1] * group)
    windows, sizes = _declared(x, kernel, auto_pad, dilations, pads, strides), x[2:]
    extra = _per_axis("output_padding", output_padding, len(sizes), least=0)
    if any(e >= max(s, d) for e, s, d in zip(extra, windows.strides, windows.dilations, strict=True)):
        raise InvalidArgument(f"output_padding {list(extra)} must be less than the stride or dilation of each axis")
    full = [windows.reach(axis, size) + extra[axis] for axis, size in enumerate(sizes)]
    if output_shape or auto_pad in _SAME:
        if output_shape:
            # Some exporters put the batch and channels in front.
            spatial = output_shape[2:] if len(output_shape) == len(x) else output_shape
            output = _per_axis("output_shape", spatial, len(sizes), least=1)
        else:
            output = tuple(size * stride for size, stride in zip(sizes, windows.strides, strict=True))
        windows = _evenly_padded(windows, [f - o for f, o in zip(full, output, strict=True)], auto_pad)
    else:
        output = tuple(
            f - begin - end for f, begin, end in zip(full, windows.pads_begin, windows.pads_end, strict=True)
        )
    if min(sizes) < 1 or min(output) < 1:
        raise InvalidArgument(f"X of shape {list(x)} gives an output of spatial shape {list(output)}")
    return replace(windows, output=output)


@cached_by_shapes
def pool_windows(
    x: Shape,
    *,
    kernel_shape: Shape,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Windows:
    """A pool's windows. A kernel that is a little larger than the padded input gives an empty output."""
    _check_spatial_axes(x)
    windows = _declared(x, kernel_shape, auto_pad, dilations, pads, strides)
    for axis, pad in enumerate(map(max, windows.pads_begin, windows.pads_end)):
        if pad >= windows.reach(axis):
            raise Fail(f"a pad of {pad} must be smaller than the window, which spans {windows.reach(axis)}")
    # The specification's sizes for auto_pad come out the same with and without ceil_mode.
    windows = _slid_over(x[2:], windows, auto_pad, ceil_mode=bool(ceil_mode) and auto_pad == "NOTSET")
    if min(windows.output) < 0:
        raise Fail(_too_small(x, windows))
    return windows


def global_pool_windows(x: Shape) -> Windows:
    """The one window that covers all spatial axes."""
    return pool_windows(x, kernel_shape=x[2:])


def window_counts(windows: Windows, input_sizes: Shape, axis: int, include_pad: bool) -> list[int]:
    """AveragePool's divisor along one spatial axis, for each output position. `input_sizes` are the spatial ones.

    Taps beyond the pads, as with ceil_mode, never count, as in ONNX Runtime and PyTorch. A dilated window that misses
    the input gets 1, so that its mean is 0.
    """
    begin, stride, dilation = windows.pads_begin[axis], windows.strides[axis], windows.dilations[axis]
    low, high = counted_span(windows, input_sizes, axis, include_pad)
    counts = []
    for position in range(windows.output[axis]):
        start = position * stride - begin
        first = max(0, -((start - low) // dilation))
        stop = min(windows.kernel[axis], -((start - high) // dilation))
        counts.append(max(stop - first, 1))
    return counts


def counted_span(windows: Windows, input_sizes: Shape, axis: int, include_pad: bool) -> tuple[int, int]:
    """The input positions, from the first up to the second, at which `window_counts` counts a tap."""
    if not include_pad:
        return 0, input_sizes[axis]
    return -windows.pads_begin[axis], input_sizes[axis] + windows.pads_end[axis]


def _check_spatial_axes(x: Shape) -> None:
    if len(x) < 3:
        raise Fail(f"X needs a batch, a channel and a spatial axis, but has shape {list(x)}")
    if 0 in x[2:]:
        raise Fail(f"X of shape {list(x)} has an empty spatial axis")


def _check_bias(bias: Shape | None, channels: int) -> None:
    if bias is not None and bias != (channels,):
        raise Fail(f"B has shape {list(bias)}, but the output has {channels} channels")


def _filter_kernel(x: Shape, w: Shape, group: int, kernel_shape: Shape | None) -> Shape:
    if len(x) < 3 or len(w) != len(x):
        raise Fail(f"X and W need the same rank of at least 3, but have shapes {list(x)} and {list(w)}")
    if group < 1 or w[0] % group:
        raise Fail(f"W of shape {list(w)} does not divide into {group} groups")
    if kernel_shape and kernel_shape != w[2:]:
        raise Fail(f"kernel_shape {list(kernel_shape)} does not match W of shape {list(w)}")
    return w[2:]


def _per_axis(name: str, values: Shape | None, count: int, least: int) -> Shape:
    """Absent values default to `least`."""
    values = values or (least,) * count
    if len(values) != count or min(values) < least:
        raise Fail(f"{name} must be {count} values of at least {least}, not {list(values)}")
    return values


def _declared(
    x: Shape, kernel: Shape, auto_pad: str, dilations: Shape | None, pads: Shape | None, strides: Shape | None
) -> Windows:
    """The attributes with their defaults. The output and automatic pads are still to be filled in."""
    if auto_pad not in ("NOTSET", "VALID", *_SAME):
        raise Fail(f"auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not {auto_pad!r}")
    rank = len(x) - 2
    pads = _per_axis("pads", pads if auto_pad == "NOTSET" else None, 2 * rank, least=0)
    return Windows(
        _per_axis("kernel_shape", kernel, rank, least=1),
        _per_axis("strides", strides, rank, least=1),
        _per_axis("dilations", dilations, rank, least=1),
        pads[:rank],
        pads[rank:],
        output=(),
    )


def _evenly_padded(windows: Windows, totals: list[int], auto_pad: str) -> Windows:
    smaller = tuple(max(total, 0) // 2 for total in totals)
    larger = tuple((max(total, 0) + 1) // 2 for total in totals)
    begin, end = (smaller, larger) if auto_pad == "SAME_UPPER" else (larger, smaller)
    return replace(windows, pads_begin=begin, pads_end=end)


def _slid_over(sizes: Shape, windows: Windows, auto_pad: str, ceil_mode: bool) -> Windows:
    if auto_pad in _SAME:
        totals = [windows.reach(axis, -(-size // windows.strides[axis])) - size for axis, size in enumerate(sizes)]
        windows = _evenly_padded(windows, totals, auto_pad)
    output = []
    for axis, (size, stride) in enumerate(zip(sizes, windows.strides, strict=True)):
        input_end = windows.pads_begin[axis] + size
        slack = input_end + windows.pads_end[axis] - windows.reach(axis)
        # With ceil_mode, a window still has to start before the input ends.
        last = min(-(-slack // stride), (input_end - 1) // stride) if ceil_mode else slack // stride
        output.append(last + 1)
    return replace(windows, output=tuple(output))


def _too_small(x: Shape, windows: Windows) -> str:
    return (
        f"X of shape {list(x)} with pads {list(windows.pads_begin + windows.pads_end)} is smaller than "
        f"the kernel {list(windows.kernel)} with dilations {list(windows.dilations)}"
    )
