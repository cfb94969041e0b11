"""From the results of batches to those of all rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from arrayort.api.batches.checks import check_row_shape
from arrayort.api.batches.splitting import Rows


def joined(
    names: Sequence[str], parts: Iterable[list[Any]], rows: Rows, advance: Callable[[int], object] = int
) -> list[Any]:
    """Each part is copied to its place as it comes, so the results are never in memory twice."""
    totals: list[Any] = []
    start = 0
    for results in parts:
        totals = totals or [_room_for(result, len(rows)) for result in results]
        count = len(results[0])
        for name, total, result in zip(names, totals, results, strict=True):
            check_row_shape(name, result, total[:1])
            total[start : start + count] = result
        start += count
        advance(count)
    return totals


def _room_for(result: Any, count: int) -> Any:
    return [None] * count if isinstance(result, list) else np.empty((count, *result.shape[1:]), result.dtype)
