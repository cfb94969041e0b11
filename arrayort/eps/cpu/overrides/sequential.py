"""The inner loops of NonMaxSuppression and DynamicTimeWarping. Their results' sizes depend on values, so they are never
traced, and these overrides get NumPy's arrays."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64, UINT8
from arrayort.array.host import NumPyModule
from arrayort.array.protocol import Array
from arrayort.eps.cpu.kernels import sequential
from arrayort.eps.cpu.memory import address_of
from arrayort.eps.cpu.staging.kernel import Stage, routine
from arrayort.eps.cpu.staging.target import Target
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks.detection import Suppression
from arrayort.ops.non_max_suppression import kept_places
from arrayort.ops.warping import cheapest_steps

_STEPS_AT_ONCE = 1 << 23  # Between two looks at whether the run should end.


class EagerModule(NumPyModule):
    """NumPy, with native routines for one instruction set."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.target, self.overrides = target, {kept_places: _kept_places, cheapest_steps: _cheapest_steps}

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
