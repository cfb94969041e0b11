"""The arena: one block of memory for a recording's intermediate values. Buffers take turns to use its cells."""

from collections.abc import Sequence
from heapq import heappop, heappush

import numpy as np

from arrayort.array.protocol import Array

ALIGNMENT = 64
# A buffer does not take a cell that is this many times larger than itself: a larger buffer may soon need the cell.
_MOST_SLACK = 8
_CANDIDATES = 32
_LEAST_LODGER_BYTES = 1 << 20


def share_cells(sizes: Sequence[int], lifetimes: Sequence[Sequence[int]]) -> list[int]:
    """Assigns each buffer a cell of the arena. Buffers come in order of first use.

    Buffers share a cell only if their lifetimes do not overlap, so the assignment stays valid for any sizes.
    """
    cells: list[int] = []
    capacities: list[int] = []
    free: list[int] = []
    endings: list[tuple[int, int]] = []  # A heap of (last launch, cell).
    for size, (first, last) in zip(sizes, lifetimes, strict=True):
        while endings and endings[0][0] < first:
            free.append(heappop(endings)[1])
        # Prefer the cells that were freed last, which are the likeliest to be in the processor's cache.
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
    """Finds large cells that can borrow a result's block, because their last use precedes the result's first write.

    Returns a block's number for each such cell. `capacities` and `last_uses` describe the cells; `sizes` and
    `first_uses` describe the blocks.
    """
    hosts: dict[int, int] = {}
    for cell in sorted(np.flatnonzero(capacities >= _LEAST_LODGER_BYTES).tolist(), key=lambda cell: -capacities[cell]):
        for block, (size, first_use) in enumerate(zip(sizes, first_uses, strict=True)):
            if size >= capacities[cell] and first_use > last_uses[cell] and block not in hosts.values():
                hosts[cell] = block
                break
    return hosts
