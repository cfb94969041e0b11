"""Scattering with a reduction. CuPy's atomic forms lack products and narrow integers, and drop NaN from extremes."""

from typing import Any

from arrayort.array.dtypes import INT32, INT64
from arrayort.array.protocol import Array

_FOLDS = {"mul": "multiply", "max": "maximum", "min": "minimum"}


def scatter_reduce(cupy: Any, target: Array, index: tuple[Array, ...], updates: Array, reduction: str) -> None:
    if updates.size == 0:
        return
    if reduction != "add":
        _scatter_sorted(cupy, getattr(cupy, _FOLDS[reduction]), target, index, updates)
    elif target.dtype.kind == "f" or target.itemsize >= INT32.itemsize:
        cupy.add.at(target, index, updates)
    else:
        total = target.astype(INT32)
        cupy.add.at(total, index, updates.astype(INT32))
        target[...] = total.astype(target.dtype)


def _scatter_sorted(cupy: Any, fold: Any, target: Array, index: tuple[Array, ...], updates: Array) -> None:
    """Sorts the updates by their place, and folds each run of one place into its last element by doubling."""
    places = cupy.arange(target.size, dtype=INT64).reshape(target.shape)[index]
    values, places = cupy.broadcast_to(updates, places.shape).ravel(), places.ravel()
    order = cupy.argsort(places)
    values, places = values[order], places[order]
    for reach in (1 << power for power in range((len(places) - 1).bit_length())):
        folded = fold(values[reach:], values[:-reach])
        values[reach:] = cupy.where(places[reach:] == places[:-reach], folded, values[reach:])
    # Every update of a place writes the same total, so it does not matter which one wins.
    totals = values[cupy.searchsorted(places, places, side="right") - 1]
    result = target.ravel()
    result[places] = fold(result[places], totals)
    target[...] = result.reshape(target.shape)
