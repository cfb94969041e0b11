"""The shapes of Col2Im and MaxUnpool, which put windows back into an image."""

from collections.abc import Sequence
from math import prod

from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import sizes
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.windows import Windows, conv_transpose_windows, conv_windows


def column_windows(
    x: Shape,
    image_shape: Sequence[int],
    block_shape: Sequence[int],
    *,
    dilations: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Windows:
    """Where Col2Im's blocks lie in the image. `x` is [batch, channels * taps, blocks]."""
    image, block = (1, 1, *sizes("image_shape", image_shape)), (1, 1, *sizes("block_shape", block_shape))
    windows = conv_windows(image, block, None, dilations=dilations, pads=pads, strides=strides)
    if len(x) != 3 or x[1] % prod(block) or x[2] != prod(windows.output):
        raise Fail(f"an input of shape {list(x)} does not hold {list(windows.output)} blocks of {list(block_shape)}")
    return windows


def unpooled_shape(
    x: Shape,
    indices: Shape,
    output_shape: Sequence[int] | None,
    *,
    kernel_shape: Shape,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Shape:
    """The shape of MaxUnpool's result: `output_shape`, or the least that pools to `x`."""
    if indices != x:
        raise Fail(f"indices of shape {list(indices)} do not match X of shape {list(x)}")
    if output_shape is None:
        windows = conv_transpose_windows((1, 1, *x[2:]), (1, 1, *kernel_shape), None, pads=pads, strides=strides)
        return x[:2] + windows.output
    if len(shape := sizes("output_shape", output_shape)) != len(x):
        raise Fail(f"output_shape {list(shape)} does not have the rank of X, whose shape is {list(x)}")
    return shape


def checked_window_axis(x: Shape, axis: int, size: int, step: int) -> int:
    """The axis along which UnfoldTensor's windows slide, counted from the front."""
    axis = checked_axis(axis, len(x))
    if step < 1 or not 1 <= size <= x[axis]:
        raise InvalidArgument(f"windows of size {size} cannot slide in steps of {step} along an axis of {x[axis]}")
    return axis
