"""Where a recording's intermediate values lie: in one block of memory, whose cells they take turns to use."""

from collections.abc import Sequence
from heapq import heappop, heappush

import numpy as np

from arrayort.array.protocol import Array

ALIGNMENT = 64
# A buffer does not take over a cell this many times its size, which a larger one may soon need.
_MOST_SLACK = 8
_CANDIDATES = 32
_LEAST_LODGER_BYTES = 1 << 20


def share_cells(sizes: Sequence[int], lifetimes: Sequence[Sequence[int]]) -> list[int]:
    """A cell of the arena for each buffer, given in order of first use, shared only by those that never meet.

    So the plan holds for any sizes, and these only guide it.
    """
    cells: list[int] = []
    capacities: list[int] = []
    free: list[int] = []
    endings: list[tuple[int, int]] = []  # A heap of (last launch, cell).
    for size, (first, last) in zip(sizes, lifetimes, strict=True):
        while endings and endings[0][0] < first:
            free.append(heappop(endings)[1])
        # The latest freed, which are the likeliest to be in cache.
        candidates = [cell for cell in free[: -_CANDIDATES - 1 : -1] if capacities[cell] <= _MOST_SLACK * size]
        if candidates:
            cell = min(candidates, key=lambda cell: (capacities[cell] < size, abs(capacities[cell] - size)))
            free.remove(cell)
            capacities[cell] = max(capacities[cell], size)
        else:
            cell = len(capacities)
            capacities.append(size)
        heappush(endings, (last, cell))
        cells.append(cell)
    return cells


def lodge_cells(capacities: Array, last_uses: Array, sizes: Sequence[int], first_uses: Sequence[int]) -> dict[int, int]:
    """Large cells that can lie in a result's block, as they are done with before the result is first written.

    Gives the number of a block by cell. `capacities` and `last_uses` describe the cells, and the others the blocks.
    """
    hosts: dict[int, int] = {}
    for cell in sorted(np.flatnonzero(capacities >= _LEAST_LODGER_BYTES).tolist(), key=lambda cell: -capacities[cell]):
        for block, (size, first_use) in enumerate(zip(sizes, first_uses, strict=True)):
            if size >= capacities[cell] and first_use > last_uses[cell] and block not in hosts.values():
                hosts[cell] = block
                break
    return hosts
