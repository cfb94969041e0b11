"""Conv: a direct kernel where each channel has one filter of its own, and otherwise im2col and a product."""

from functools import partial
from math import prod
from typing import Any

from arrayort.eps import DataLayout, Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import copy, dense
from arrayort.eps.cuda.tuned.geometry import channels_first, in_layout, planes_and_inner, vector_size, word_size
from arrayort.eps.cuda.tuned.rules import Tuning, shared_dtype, tunes
from arrayort.eps.cuda.tuned.windows import require_spatial_axes, windows_argument
from arrayort.ops.checks.windows import Windows, conv_windows
from arrayort.ops.operands import shape_of

# Unfolding repeats each value once per tap, so a large batch is unfolded in parts of about this many elements.
_MOST_UNFOLDED = 2**28


@tunes("Conv", any_layout=True)
def conv(node: Node) -> Tuning:
    shared_dtype(node, range(3))
    weights = node.present_inputs[1]
    rank, layout, group = require_spatial_axes(node, weights.rank), node.layout, node.attributes.get("group", 1)
    windows_of = partial(conv_windows, **node.attributes)
    taps_first, channels_last = (*range(2, rank), 1, 0), (0, *range(2, rank), 1)

    def run_depthwise(launch: Launcher, x: Any, w: Any, bias: Any = None) -> Any:
        batch, channels, *sizes = shape = channels_first(x.shape, layout)
        windows, (planes, inner) = windows_of(shape, w.shape, shape_of(bias)), planes_and_inner(channels, layout)
        inputs = [dense(launch, array) for array in (x, w.transpose(taps_first), bias)]
        y = launch.empty(in_layout((batch, channels, *windows.output), layout), x.dtype)
        vector = vector_size(inner, *inputs)
        scalars = y.size // vector, windows_argument(windows, tuple(sizes), inner), planes
        launch.each(program("depthwise", T=x.dtype, VECTOR=vector), y.size // vector, *inputs, y, *scalars)
        return y

    def run(launch: Launcher, x: Any, w: Any, bias: Any = None) -> tuple[Any, Any]:
        windows = windows_of(channels_first(x.shape, layout), w.shape, shape_of(bias))
        shape = in_layout((len(x), len(w), *windows.output), layout)
        filters = dense(launch, w.transpose(channels_last) if layout is DataLayout.NHWC else w)
        filters = filters.reshape(group, len(w) // group, prod(w.shape[1:]))
        step = max(_MOST_UNFOLDED // max(group * filters.shape[2] * prod(windows.output), 1), 1)
        if len(x) <= step:
            y = _product(launch, x, filters, windows, layout).reshape(shape)
        else:
            y = launch.empty(shape, x.dtype)
            for start in range(0, len(x), step):
                part = y[start : start + step]
                copy(
                    launch,
                    _product(launch, x[start : start + step], filters, windows, layout).reshape(part.shape),
                    part,
                )
        if bias is not None and layout is DataLayout.NCHW:
            bias = bias.reshape(len(w), *[1] * (rank - 2))
        return y, bias

    if weights.shape and weights.shape[:2] == (group, 1):
        return Tuning("depthwise kernel", run_depthwise, memory_orders={1: taps_first})
    orders = {1: channels_last} if layout is DataLayout.NHWC else {}
    return Tuning("im2col and cuBLAS", run, memory_orders=orders, defers_bias=True)


def _product(launch: Launcher, x: Any, filters: Any, windows: Windows, layout: DataLayout) -> Any:
    """`filters` are [groups, outputs, depth]. The result is contiguous and in `layout`, but for its shape."""
    x, (groups, _, depth), positions = dense(launch, x), filters.shape, prod(windows.output)
    if layout is DataLayout.NCHW:
        columns = _unfolded(launch, x, windows, groups, layout).reshape(len(x), groups, depth, positions)
        return launch.gpu.xp.matmul(filters, columns)
    rows = _unfolded(launch, x, windows, groups, layout).reshape(groups, len(x) * positions, depth)
    return dense(launch, launch.gpu.xp.matmul(rows, filters.swapaxes(1, 2)).swapaxes(0, 1))


def _unfolded(launch: Launcher, x: Any, windows: Windows, groups: int, layout: DataLayout) -> Any:
    """[batch, channels, taps, positions], or with the channels last [groups, batch, positions, taps, channels]."""
    batch, channels, *sizes = channels_first(x.shape, layout)
    taps, positions, (planes, inner) = prod(windows.kernel), prod(windows.output), planes_and_inner(channels, layout)
    is_pointwise = taps == prod(windows.strides) == 1 and windows.output == tuple(sizes)
    if is_pointwise and (layout is DataLayout.NCHW or groups == 1):
        return x
    columns = launch.empty((batch * channels * taps * positions,), x.dtype)
    if layout is DataLayout.NCHW:
        word, group_size, steps = x.itemsize, 1, (taps * positions, 1, positions, 0)
    else:
        word = word_size(channels // groups * x.itemsize, x)
        inner, group_size = channels * x.itemsize // word, channels // groups * x.itemsize // word
        row = taps * group_size
        steps = positions * row, row, group_size, batch * positions * row
    count = batch * planes * positions * inner
    scalars = count, windows_argument(windows, tuple(sizes), inner), positions, group_size, steps
    launch.each(program("im2col", BYTES=word), count, x, columns, *scalars)
    return columns
