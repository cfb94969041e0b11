"""The inner loops of NonMaxSuppression, DynamicTimeWarping and Unique.

Their results' sizes depend on values, so they are never traced, and these overrides get NumPy's arrays.
"""

import ctypes
import os
from functools import cache
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32, INT64, UINT8
from arrayort.array.host import NumPyModule
from arrayort.array.protocol import Array
from arrayort.eps.cpu.kernels import sequential
from arrayort.eps.cpu.memory import address_of
from arrayort.eps.cpu.staging.kernel import Stage, routine
from arrayort.eps.cpu.staging.target import Target
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks.detection import Suppression
from arrayort.ops.non_max_suppression import kept_places
from arrayort.ops.unique import tallied_by_appearance
from arrayort.ops.warping import cheapest_steps

_STEPS_AT_ONCE = 1 << 23  # Between two looks at whether the run should end.
_LEAST_TALLIED = 256  # Fewer elements are not worth compiling for.


class EagerModule(NumPyModule):
    """NumPy, with native routines for one instruction set."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target = target
        self.overrides = {
            kept_places: _kept_places,
            cheapest_steps: _cheapest_steps,
            tallied_by_appearance: _tallied_by_appearance,
        }

    def call(self, stage: Stage, *arguments: Array | int) -> None:
        """Arrays must be dense."""
        stop_if_terminated()
        words = [address_of(x) if isinstance(x, np.ndarray) else x for x in arguments]
        ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))(routine(stage, self.target)())(*words)


eager_module = cache(EagerModule)


def _kept_places(
    xp: EagerModule, measures: Array, first_columns: Array, candidates: Array, bounds: Array, plan: Suppression
) -> Any:
    if measures.dtype != FLOAT32:
        return NotImplemented
    limit = min(plan.limit, int(np.diff(bounds).max()))
    winners = np.zeros((sequential.MEASURES, limit + xp.target.lanes), FLOAT32)
    progress, is_kept = np.zeros(3, INT64), np.zeros(candidates.size, bool)
    tables = [np.ascontiguousarray(x, INT64) for x in (first_columns, candidates, bounds[1:])]
    floats = np.ascontiguousarray(measures), winners, np.array([plan.overlap], FLOAT32)
    sizes = measures.shape[1], winners.shape[1], first_columns.size, limit, _STEPS_AT_ONCE
    while progress[0] < first_columns.size:
        xp.call(sequential.suppress, *floats, *tables, progress, is_kept, *sizes)
    return np.flatnonzero(is_kept)


def _cheapest_steps(xp: EagerModule, costs: Array) -> Any:
    if costs.dtype != FLOAT32:
        return NotImplemented
    (rows, columns), steps = costs.shape, np.empty(costs.shape, UINT8)
    totals, band = np.full(columns + 1, np.inf, FLOAT32), max(_STEPS_AT_ONCE // columns, 1)
    totals[0] = 0
    for first in range(0, rows, band):
        part = np.ascontiguousarray(costs[first : first + band])
        xp.call(sequential.warp, part, totals, steps[first:], len(part), columns)
    return steps


def _tallied_by_appearance(xp: EagerModule, x: Array, axis: int) -> Any:
    if x.ndim != 1 or x.dtype.kind not in "iuf" or not _LEAST_TALLIED <= x.size < 2**30:
        return NotImplemented
    if x.dtype.kind == "f":  # Both zeros are one value, and so are all NaNs.
        x = x + 0
        x[np.isnan(x)] = np.nan
    codes, bits = np.ascontiguousarray(x.view(f"i{x.itemsize}"), INT64), x.size.bit_length() + 1
    firsts, numbers, counts = (np.empty(x.size, INT64) for _ in range(3))
    total, slots = np.zeros(1, INT64), np.zeros(2**bits, INT32)
    factor = int.from_bytes(os.urandom(8), signed=True) | 1  # Random, so that no input collides in every run.
    for start in range(0, x.size, _STEPS_AT_ONCE):
        stop = min(start + _STEPS_AT_ONCE, x.size)
        xp.call(sequential.tally, codes, firsts, numbers, counts, total, slots, start, stop, factor, bits)
    return firsts[: total[0]], numbers, counts[: total[0]].copy()
