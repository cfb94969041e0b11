"""Running rows a batch at a time, in whichever process has the model."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayort.api.batches.checks import check_length, check_row_shape, check_values
from arrayort.api.batches.runner import Feeds, Run
from arrayort.api.batches.splitting import Rows, picked
from arrayort.errors import ERRORS, InvalidArgument, attributed
from arrayort.partition.records import Assignment

_DEFAULT_SIZE = 32
# Prefixes of operators whose results vary: they draw random numbers, or quantise by the range of the whole batch.
_VARYING = ("Random", "Bernoulli", "Multinomial", "DynamicQuantize", "QAttention")


@dataclass(frozen=True)
class Job:
    names: Sequence[str]
    size: int
    is_fixed: bool  # The model takes no other size, so a short batch is padded.
    checks_values: bool

    @staticmethod
    def planned(
        assignments: Sequence[Assignment],
        names: Sequence[str],
        size: int | None,
        fixed_size: int | None,
        check_rows: bool,
    ) -> Job:
        size = operator.index(fixed_size or _DEFAULT_SIZE if size is None else size)
        if size < 1:
            raise ValueError(f"batch_size must be at least 1, not {size}")
        if fixed_size not in (None, size):
            raise InvalidArgument(f"batch_size is {size}, but the model fixes its first axis at {fixed_size}")
        varies = any(origin.op_type.startswith(_VARYING) for a in assignments for origin in a.origins)
        return Job(names, size, fixed_size is not None, check_rows and not varies)

    def results(self, run: Run, rows: Rows, whole: Feeds) -> Iterator[list[Any]]:
        """Yields the results of each batch in turn."""
        for batch in rows.batches(self.size):
            results = self._run(run, batch, whole)
            if batch.start == 0 and len(batch):
                self._cross_check(run, batch, whole, results)
            yield results

    def _run(self, run: Run, batch: Rows, whole: Feeds) -> list[Any]:
        count, fed = len(batch), batch
        if self.is_fixed and 0 < count < self.size:
            fed = batch.picked([position % count for position in range(self.size)])
        try:
            results = run(self.names, fed.feeds | whole)
        except ERRORS as error:
            raise attributed(error, f"the batch of {batch if count else 'no rows'}") from error
        for name, result in zip(self.names, results, strict=True):
            check_length(name, result, len(fed))
        return results if fed is batch else [result[:count] for result in results]

    def _cross_check(self, run: Run, batch: Rows, whole: Feeds, results: list[Any]) -> None:
        """Runs some rows again in a batch of another size and order.

        One batch cannot show that a result follows the batch axis, since its first size may match by chance.
        """
        if self.is_fixed and self.size == 1:
            return
        last = len(batch) - 1
        positions = {0: [0, 0], 1: [1]}.get(last, [last, 0])
        again = self._run(run, batch.picked(positions), whole)
        for name, result, other in zip(self.names, results, again, strict=True):
            check_row_shape(name, other, result)
            if self.checks_values:
                check_values(name, picked(result, positions), other)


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
