"""Windows that treat each channel on its own, in NHWC: depthwise convolution and pooling."""

import math
from dataclasses import astuple
from typing import Literal, TypeAlias

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.symbols import repeated
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.deep_tile import LONGEST_FLOAT_SUM
from arrayort.eps.cpu.kernels.depthwise import WIDEST_WINDOW, slide_rows
from arrayort.eps.cpu.kernels.epilogue import Operands, finish, reshaped
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import maximum
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.ops.checks.windows import Windows

Reduction: TypeAlias = Literal["weighted", "sum", "max"]

_VECTORS = 4  # Channel vectors that are summed side by side, to hide the latency of each sum.
_TAP_WORK = 4
# Columns of an axis's table, for each output position: where the first tap inside the image falls, that tap's offset
# in the weights, and how many taps are inside. So padding is skipped, not stored.
_SOURCE, _WEIGHT, _TAPS, _FIELDS = range(4)
# The window of an axis of size 1, which turns a 1-D input into an image.
_FLAT = astuple(Windows((1,), (1,), (1,), (0,), (0,), (1,)))


def _slide(
    k: TaskBuilder,
    x: Pointer,
    weights: Pointer | None,
    out: Pointer,
    operands: Operands,
    tables: tuple[Pointer, Pointer],
    sizes: tuple[Staged, Staged, Staged, Staged],
    steps: tuple[Staged, Staged, Staged, Staged],
    per_task: Staged,
    *,
    reduction: Reduction,
    in_doubles: bool,
    expression: Expression,
) -> None:
    (pixels, height, width, channels), (image_step, down_step, across_step, weight_row) = sizes, steps

    def widened(value: Staged) -> Staged:
        return value.convert("fpext", "double") if in_doubles else value

    def reduce(
        image: Pointer, down: Pointer, across: Pointer, pixel: Staged, channel: Staged, masks: list[Staged | None]
    ) -> None:
        initial = k.vector(-math.inf) if reduction == "max" else k.vector(0, "double" if in_doubles else "float")
        results = [Variable(initial) for _ in masks]
        corner, first_weight = image + (down[_SOURCE] + across[_SOURCE] + channel), down[_WEIGHT] + across[_WEIGHT]
        for i in k.range(down[_TAPS]):
            for j in k.range(across[_TAPS]):
                for v, (result, mask) in enumerate(zip(results, masks, strict=True)):
                    value = corner.load(i * down_step + j * across_step + v * k.lanes, mask)
                    if weights is not None:
                        weight = weights.load(
                            first_weight + i * weight_row + j * channels + channel + v * k.lanes, mask
                        )
                        result.set(widened(value).fma(widened(weight), result.get()))
                    elif reduction == "sum":
                        result.add(widened(value))
                    else:
                        result.set(maximum(result.get(), value))
        for v, (result, mask) in enumerate(zip(results, masks, strict=True)):
            value = result.get().convert("fptrunc", "float") if in_doubles else result.get()
            value = finish(k, expression, operands, value, (0, pixel, channel + v * k.lanes), mask)
            out.store(pixel * channels + channel + v * k.lanes, value, mask)

    start = Variable(k.task * per_task)
    stop, grouped = (start.get() + per_task).at_most(pixels), channels - channels % (_VECTORS * k.lanes)
    with k.repeat_while(lambda: start.get() < stop):
        line, left = start.get() // width, start.get() % width
        count = (width - left).at_most(stop - start.get())
        image, down = x + line // height * image_step, tables[0] + line % height * _FIELDS
        for column in k.range(left + count, start=left):
            across, pixel = tables[1] + column * _FIELDS, line * width + column
            for channel in k.range(grouped, step=_VECTORS * k.lanes):
                reduce(image, down, across, pixel, channel, [None] * _VECTORS)
            for channel, mask in k.vectors(channels, start=grouped):
                reduce(image, down, across, pixel, channel, [mask])
        start.add(count)


def _axis_table(x: Tensor, windows: Windows, axis: int, weight_stride: int) -> Tensor:
    along = (windows.output, windows.strides, windows.pads_begin, windows.kernel, windows.dilations)
    return x.recorder.constant(_taps(x.shape[axis + 1], x.strides[axis + 1], weight_stride, *[n[axis] for n in along]))


@repeated
def _taps(
    size: int, stride: int, weight_stride: int, count: int, step: int, pad: int, taps: int, dilation: int
) -> Array:
    starts = np.arange(count) * step - pad
    first = np.maximum(-(starts // dilation), 0)
    stop = np.minimum(-((starts - size) // dilation), taps)
    return np.stack([(starts + first * dilation) * stride, first * weight_stride, stop - first], 1)


def _launch(
    x: Tensor, windows: Windows, reduction: Reduction, weights: Tensor | None, epilogue: Formula, unrolled: bool
) -> Tensor:
    """`x` and the result are [N, H, W, C], `weights` is dense [kH, kW, C], and operands are [1, pixels, C]."""
    recorder, x, channels = x.recorder, x.with_dense_lines(), x.shape[-1]
    out = recorder.empty((x.shape[0], *windows.output, channels), epilogue.dtype)
    if not out.size:
        return out
    pixels, weight_row = out.size // channels, 0 if weights is None else weights.size // windows.kernel[0]
    rows = _axis_table(x, windows, 0, weight_row)
    # A global pool adds up a whole image, which is too many terms for a float. So does a very long filter.
    in_doubles = reduction == "sum" or (reduction == "weighted" and math.prod(windows.kernel) > LONGEST_FLOAT_SUM)
    if not in_doubles and unrolled and windows.kernel[1] <= WIDEST_WINDOW:
        slide_rows(x, windows, weights, rows, out, epilogue)
    else:
        per_task = ceil_div(pixels, recorder.task_count(out.size * math.prod(windows.kernel) * _TAP_WORK))
        recorder.launch(
            _slide,
            ceil_div(pixels, per_task),
            x,
            weights,
            out,
            Operands.of(epilogue),
            (rows, _axis_table(x, windows, 1, channels)),
            (pixels, *windows.output, channels),
            (x.strides[0], x.strides[1] * windows.dilations[0], x.strides[2] * windows.dilations[1], weight_row),
            per_task,
            reduction=reduction,
            in_doubles=in_doubles,
            expression=epilogue.expression,
        )
    return out


def by_pixel(epilogue: Formula) -> Formula:
    """Reshapes an epilogue from [N, C, *spatial] to [1, pixels, C]."""
    batch, channels, *sizes = epilogue.shape
    channels_last = epilogue.transpose((0, *range(2, 2 + len(sizes)), 1))
    return reshaped(channels_last, (1, batch * math.prod(sizes), channels))


def per_channel(
    x: Tensor,
    windows: Windows,
    reduction: Reduction,
    weights: Tensor | None,
    epilogue: Formula,
    *,
    fixed_window: bool = True,
) -> Tensor:
    """`x`, the epilogue's operands and the result are [N, C, *spatial], whatever their order in memory.

    The window's size is compiled into the kernel only if it is fixed at load (`fixed_window`).
    """
    shape = (*x.shape[:2], *windows.output)
    if x.ndim == 3:
        x = x.reshape((*x.shape[:2], 1, x.shape[2]))
        windows = Windows(*(flat + given for flat, given in zip(_FLAT, astuple(windows), strict=True)))
    epilogue = by_pixel(epilogue)
    return (
        _launch(x.moveaxis(1, -1), windows, reduction, weights, epilogue, fixed_window).moveaxis(-1, 1).reshape(shape)
    )
