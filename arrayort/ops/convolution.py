"""Convolutions of any spatial rank, as matrix products."""

from itertools import product
from math import prod

from arrayort.array.dtypes import accumulator
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.interruption import stop_if_terminated
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.windows import Windows, conv_transpose_windows, conv_windows
from arrayort.ops.operands import along, shape_of
from arrayort.ops.padding import padded_for_windows
from arrayort.ops.precision import widen
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait

# Unfolding repeats each value once per tap, so a large input is unfolded in bands of about this many elements.
_BAND_ELEMENTS = 2**22


@op("Conv", since=1, weights=(1,), traits=Trait.LAYOUT_SENSITIVE | Trait.MULTIPLIES | Trait.HAS_WEIGHTS)
def conv(
    xp: ArrayModule,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    dilations: Shape | None = None,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    windows = conv_windows(
        x.shape,
        w.shape,
        shape_of(bias),
        group=group,
        auto_pad=auto_pad,
        dilations=dilations,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    y = convolved(xp, widen(x), w.astype(accumulator(x.dtype), copy=False), windows, group)
    if bias is not None:
        y += along(bias.astype(y.dtype, copy=False), 1, y.ndim)
    return y.astype(x.dtype, copy=False)


@overridable
def convolved(xp: ArrayModule, x: Array, w: Array, windows: Windows, group: int) -> Array:
    """The convolution without a bias, as a new array. Channels come first."""
    wide, rank, batch, depth = x.dtype, x.ndim - 2, x.shape[0], prod(w.shape[1:])
    check_size((batch, w.shape[0], *windows.output), wide.itemsize)
    padded = padded_for_windows(xp, x, windows, 0)
    patches = xp.windows(padded, windows.kernel, windows.strides, windows.dilations)
    taps_first = (0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))
    filters = w.reshape(group, w.shape[0] // group, depth)
    rows = max(_BAND_ELEMENTS * windows.output[0] // max(patches.size, 1), 1)
    bands = []
    for start in range(0, windows.output[0], rows):
        stop_if_terminated()
        band = patches[:, :, start : start + rows]
        check_size(band.shape, wide.itemsize)
        columns = band.transpose(taps_first).reshape(batch, group, depth, prod(band.shape[2 : 2 + rank]))
        bands.append(xp.matmul(filters, columns))
    return (bands[0] if len(bands) == 1 else xp.concatenate(bands, -1)).reshape(batch, w.shape[0], *windows.output)


@op("ConvTranspose", since=1, weights=(1,), traits=Trait.LAYOUT_SENSITIVE | Trait.MULTIPLIES | Trait.HAS_WEIGHTS)
def conv_transpose(
    xp: ArrayModule,
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    dilations: Shape | None = None,
    kernel_shape: Shape | None = None,
    output_padding: Shape | None = None,
    output_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    windows = conv_transpose_windows(
        x.shape,
        w.shape,
        shape_of(bias),
        group=group,
        auto_pad=auto_pad,
        dilations=dilations,
        kernel_shape=kernel_shape,
        output_padding=output_padding,
        output_shape=output_shape,
        pads=pads,
        strides=strides,
    )
    y = transposed_convolution(xp, widen(x), widen(w), None if bias is None else widen(bias), windows, group)
    return y.astype(x.dtype, copy=False)


@overridable
def transposed_convolution(
    xp: ArrayModule, x: Array, w: Array, bias: Array | None, windows: Windows, group: int
) -> Array:
    """ConvTranspose. Here `windows.pads_begin` is cropped from the result."""
    batch, sizes = x.shape[0], x.shape[2:]
    depth, channels = x.shape[1] // group, w.shape[1] * group
    filters = w.reshape(group, depth, prod(w.shape[1:])).transpose(0, 2, 1)
    taps = xp.matmul(filters, x.reshape(batch, group, depth, prod(sizes)))
    taps = taps.reshape(batch, channels, prod(windows.kernel), *sizes)
    kept = [slice(begin, begin + size) for begin, size in zip(windows.pads_begin, windows.output, strict=True)]
    extents = [max(windows.reach(axis, size), kept[axis].stop) for axis, size in enumerate(sizes)]
    uncropped = xp.zeros((batch, channels, *extents), dtype=x.dtype)
    targets = [
        [slice(tap * dilation, tap * dilation + (size - 1) * stride + 1, stride) for tap in range(length)]
        for size, length, stride, dilation in zip(
            sizes, windows.kernel, windows.strides, windows.dilations, strict=True
        )
    ]
    for tap, target in enumerate(product(*targets)):
        stop_if_terminated()
        uncropped[:, :, *target] += taps[:, :, tap]
    y = uncropped[:, :, *kept]
    return y if bias is None else y + along(bias, 1, y.ndim)
