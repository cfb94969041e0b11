"""Unique, on the host: the size of its results depends on the values, which may be strings."""

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.precision import widen
from arrayort.ops.registry import op


@op("Unique", since=11, host_only=True)
def unique(
    xp: ArrayModule, x: Array, *, axis: int | None = None, sorted: int = 1, output_count: int
) -> tuple[Array, ...]:
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = checked_axis(axis, x.ndim)
    check_size((x.shape[axis],), INT64.itemsize)  # The inverse, however empty the slices are.
    # NumPy compares slices only of numbers, so each element first becomes its rank among all.
    keys = widen(x) if x.ndim == 1 else np.unique(widen(x), return_inverse=True)[1].reshape(x.shape)
    _, firsts, inverse, counts = np.unique(keys, True, True, True, None if x.ndim == 1 else axis)
    if not sorted:
        order = firsts.argsort()
        firsts, inverse, counts = firsts[order], order.argsort()[inverse], counts[order]
    return (x.take(firsts, axis), *(y.astype(INT64, copy=False) for y in (firsts, inverse, counts)))[:output_count]
