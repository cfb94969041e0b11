"""Small windows that treat each channel on its own, in NHWC: depthwise convolution and max pooling.

Neighbouring outputs read mostly the same pixels, so several are summed at once from one load of each.
"""

import math
from collections import defaultdict

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.epilogue import Operands, finish
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import maximum
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.ops.checks.windows import Windows

WIDEST_WINDOW = 32  # Bounded because a window's taps are unrolled.
_PIXELS = 7  # Outputs summed at once. With as many weights and one input, they fill 15 of AVX2's 16 registers.
_TAP_WORK = 2


def _slide_rows(
    k: TaskBuilder,
    x: Pointer,
    weights: Pointer | None,
    border: Pointer,
    out: Pointer,
    operands: Operands,
    row_table: Pointer,
    sizes: tuple[Staged, Staged, Staged, Staged, Staged],
    steps: tuple[Staged, Staged, Staged, Staged],
    cut: tuple[Staged, Staged],
    *,
    window: tuple[int, int, int],
    group: int,
    expression: Expression,
) -> None:
    """A piece is `_PIXELS` outputs of one line. `row_table` has each line's first source row, first weight and taps."""
    (height, width, channels, source_width, pad), (image_step, down_step, across_step, weight_row) = sizes, steps
    (pieces, per_task), (taps, stride, dilation) = cut, window
    uses = defaultdict(list)  # For each source column, the (pixel, tap) pairs that read it.
    for pixel in range(_PIXELS):
        for tap in range(taps):
            uses[pixel * stride + tap * dilation].append((pixel, tap))
    results, per_line = k.stack("float", _PIXELS * k.lanes), (width + (_PIXELS - 1)) // _PIXELS

    def reduce(
        corner: Pointer, down: Pointer, left: Staged, channel: Staged, mask: Staged | None, inside: bool
    ) -> None:
        sums = [Variable(k.vector(-math.inf if weights is None else 0)) for _ in range(_PIXELS)]
        for row, member in ((row, member) for row in k.range(down[2]) for member in range(group)):
            source, loaded = corner + (row * down_step + channel), {}
            for column in sorted(uses):
                address = source + column * across_step
                if not inside:
                    address = address.unless((left + column < 0) | (left + column >= source_width), border)
                value = address.load(0, mask)
                if group > 1:  # Each lane takes this member of its own group of channels.
                    value = value.shuffle([lane - lane % group + member for lane in range(k.lanes)])
                for pixel, tap in uses[column]:
                    if weights is None:
                        sums[pixel].set(maximum(sums[pixel].get(), value))
                        continue
                    if tap not in loaded:
                        first = down[1] + row * weight_row + (tap * group + member) * channels
                        loaded[tap] = weights.load(first + channel, mask)
                    sums[pixel].set(value.fma(loaded[tap], sums[pixel].get()))
        for pixel, total in enumerate(sums):
            results.store(pixel * k.lanes, total.get())

    for piece in k.range(((k.task + 1) * per_task).at_most(pieces), start=k.task * per_task):
        line, first = piece // per_line, piece % per_line * _PIXELS
        down, left, count = row_table + line % height * 3, first * stride - pad, (width - first).at_most(_PIXELS)
        corner = x + (line // height * image_step + down[0] + left * across_step)
        is_inside = (left >= 0) & (left + max(uses) < source_width)
        for channel, mask in k.vectors(channels):
            for inside in k.cases(is_inside) if mask is None else [False]:
                reduce(corner, down, left, channel, mask, inside)
            for index in k.range(count):
                pixel = line * width + first + index
                value = finish(k, expression, operands, results.load(index * k.lanes), (0, pixel, channel), mask)
                out.store(pixel * channels + channel, value, mask)


def slide_rows(
    x: Tensor, windows: Windows, weights: Tensor | None, row_table: Tensor, out: Tensor, epilogue: Formula
) -> None:
    """A depthwise convolution, or a max pool if `weights` is None."""
    recorder, (batch, height, width, channels) = x.recorder, out.shape
    group = 1 if weights is None else weights.size // (math.prod(windows.kernel) * channels)
    pieces = batch * height * ceil_div(width, _PIXELS)
    per_task = ceil_div(pieces, recorder.task_count(out.size * (math.prod(windows.kernel) * group + 4) * _TAP_WORK))
    recorder.launch(
        _slide_rows,
        ceil_div(pieces, per_task),
        x,
        weights,
        recorder.constant(np.full(recorder.target.lanes, -np.inf if weights is None else 0, FLOAT32)),
        out,
        Operands.of(epilogue),
        row_table,
        (height, width, channels, x.shape[2], windows.pads_begin[1]),
        (x.strides[0], x.strides[1] * windows.dilations[0], x.strides[2], windows.kernel[1] * group * channels),
        (pieces, per_task),
        window=(windows.kernel[1], windows.strides[1], windows.dilations[1]),
        group=group,
        expression=epilogue.expression,
    )
