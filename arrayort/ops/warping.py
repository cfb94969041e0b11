"""The cheapest paths through a grid of costs, for DynamicTimeWarping."""

import numpy as np

from arrayort.array.dtypes import UINT8
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.interruption import stop_if_terminated

HORIZONTAL, VERTICAL, DIAGONAL = range(3)


@overridable
def cheapest_steps(xp: ArrayModule, costs: Array) -> Array:
    """The step by which each cell is reached.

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
    return (from_diagonal * DIAGONAL + from_above * VERTICAL).astype(UINT8).reshape(totals.shape)[1:, 1:]
