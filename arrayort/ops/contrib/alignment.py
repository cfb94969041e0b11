"""What Whisper's export uses to find the time of each word: sliding windows for a median, and a cheapest path."""

import numpy as np

from arrayort.array.dtypes import INT32
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.unfolding import checked_window_axis
from arrayort.ops.contrib.domain import Attributes, Types, contrib
from arrayort.ops.precision import widen
from arrayort.ops.registry import Type
from arrayort.ops.warping import HORIZONTAL, VERTICAL, cheapest_steps


def _infer_unfolded(inputs: Types, attributes: Attributes) -> list[Type]:
    dtype, shape = inputs[0]
    return [Type(dtype, shape and (*[None] * len(shape), attributes.get("size")))]


@contrib("UnfoldTensor", infer=_infer_unfolded)
def unfold_tensor(xp: ArrayModule, x: Array, *, size: int, dim: int = -1, step: int = 1) -> Array:
    """As PyTorch's `Tensor.unfold`: the axis counts the windows, and a new last axis runs within each."""
    axis, last = checked_window_axis(x.shape, dim, size, step), x.ndim - 1
    windows = xp.windows(x.transpose(*range(axis), *range(axis + 1, x.ndim), axis), (size,), (step,), (1,))
    return windows.transpose(*range(axis), last, *range(axis, last), x.ndim)


@contrib("DynamicTimeWarping", host_only=True, infer=lambda inputs, attributes: [Type(INT32, (2, None))])
def dynamic_time_warping(xp: ArrayModule, costs: Array) -> Array:
    """The rows and the columns of the cheapest path from the first cell to the last."""
    check_layout("input", costs.shape, ("rows", "columns"), (1, "rows", "columns"))
    row, column = costs.shape[-2:]
    if costs.size == 0:
        return np.empty((2, 0), INT32)
    steps, path = cheapest_steps(xp, widen(costs).reshape(row, column)), list[int]()
    row, column = row - 1, column - 1
    while row >= 0 and column >= 0:
        path += column, row
        step = steps.item(row, column)
        row, column = row - (step != HORIZONTAL), column - (step != VERTICAL)
    return np.array(path[::-1], INT32).reshape(-1, 2).T
