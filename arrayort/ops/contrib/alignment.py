"""What Whisper's export uses to find the time of each word: sliding windows for a median, and a cheapest path."""

import numpy as np

from arrayort.array.dtypes import INT32
from arrayort.array.protocol import Array, ArrayModule
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.unfolding import checked_window_axis
from arrayort.ops.contrib.domain import Attributes, Types, contrib
from arrayort.ops.precision import widen
from arrayort.ops.registry import Type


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
    from_diagonal, from_above = _cheapest_steps(widen(costs).reshape(row, column))
    path = []
    while row and column:
        path.append((row - 1, column - 1))
        is_diagonal, is_vertical = from_diagonal.item(row, column), from_above.item(row, column)
        row, column = row - (is_diagonal or is_vertical), column - (not is_vertical)
    return np.array(path[::-1], INT32).T


def _cheapest_steps(costs: Array) -> tuple[Array, Array]:
    """Whether each cell, counted from 1, is reached diagonally, and whether from above.

    As in Whisper, a cell is reached from the left unless another neighbour is cheaper than both the others.
    """
    rows, columns = costs.shape
    totals = np.full((rows + 1, columns + 1), np.inf, costs.dtype)
    totals[0, 0], totals[1:, 1:] = 0, costs
    from_diagonal, from_above = np.zeros((2, totals.size), bool)
    flat = totals.ravel()
    # Cells whose row and column have one sum do not depend on each other, and lie `columns` apart in `flat`.
    for total in range(2, rows + columns + 1):
        stop_if_terminated()
        start, stop = max(total - columns, 1) * columns + total, min(total - 1, rows) * columns + total + 1
        diagonal, above, left = (flat[start - back : stop - back : columns] for back in (columns + 2, columns + 1, 1))
        cells = slice(start, stop, columns)
        from_diagonal[cells] = is_diagonal = (diagonal < above) & (diagonal < left)
        from_above[cells] = is_vertical = (above < diagonal) & (above < left)
        flat[cells] += np.where(is_diagonal, diagonal, np.where(is_vertical, above, left))
    return from_diagonal.reshape(totals.shape), from_above.reshape(totals.shape)
