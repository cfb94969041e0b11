"""Unique, on the host: the size of its results depends on the values, which may be strings."""

from math import log2

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64, STRING
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.precision import widen
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait

_SPAN_PER_ELEMENT = 8  # Integers that lie closer together than this are ranked by a table, without sorting.


@op("Unique", since=11, host_only=True, traits=Trait.JUMPS)
def unique(
    xp: ArrayModule, x: Array, *, axis: int | None = None, sorted: int = 1, output_count: int
) -> tuple[Array, ...]:
    if axis is None:
        x, axis = x.reshape(-1), 0
    axis = checked_axis(axis, x.ndim)
    check_size((x.shape[axis],), INT64.itemsize)  # The inverse, however empty the slices are.
    firsts, ranks, counts = _tallied(x, axis) if sorted else tallied_by_appearance(xp, x, axis)
    return (x.take(firsts, axis), *(y.astype(INT64, copy=False) for y in (firsts, ranks, counts)))[:output_count]


def _tallied(x: Array, axis: int) -> tuple[Array, Array, Array]:
    """Where each distinct slice first stands, which of them each slice is, and their counts. They are in order."""
    ranks, count = _ranks(x) if x.ndim == 1 else _slice_ranks(np.moveaxis(x, axis, 0))
    firsts = np.full(count, ranks.size, INT64)
    np.minimum.at(firsts, ranks, np.arange(ranks.size))
    return firsts, ranks, np.bincount(ranks, minlength=count)


@overridable
def tallied_by_appearance(xp: ArrayModule, x: Array, axis: int) -> tuple[Array, Array, Array]:
    firsts, ranks, counts = _tallied(x, axis)
    order, places = firsts.argsort(), np.empty(firsts.size, INT64)
    places[order] = np.arange(firsts.size)
    return firsts[order], places[ranks], counts[order]


def _ranks(x: Array) -> tuple[Array, int]:
    """For each element of a vector, its place among the distinct values in ascending order; and how many those are."""
    if x.dtype == STRING:
        texts = x.tolist()
        places = {text: place for place, text in enumerate(sorted(set(texts)))}
        return np.fromiter(map(places.__getitem__, texts), INT64, x.size), len(places)
    if x.dtype.kind in "iu" and x.size and (span := int(x.max()) - int(low := x.min())) < _SPAN_PER_ELEMENT * x.size:
        offsets, is_present = np.subtract(x, low, dtype=INT64, casting="unsafe"), np.zeros(span + 1, bool)
        is_present[offsets] = True
        present, table = np.flatnonzero(is_present), np.empty(span + 1, INT64)
        table[present] = np.arange(present.size)
        return table.take(offsets), present.size
    if widen(x).dtype == FLOAT32 and 0 < x.size < 2**31:
        return _float_ranks(widen(x))
    distinct, ranks = np.unique(widen(x), return_inverse=True)
    return ranks, distinct.size


def _float_ranks(x: Array) -> tuple[Array, int]:
    """Sorting integers, with a value's order above its position, is several times faster than an argsort."""
    bits = (x + 0).view(np.int32)  # The sum has one zero, not two.
    orders = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    orders[np.isnan(x)] = 0x7FFFFFFF
    keys = np.empty((x.size, 2), "<i4")
    keys[:, 0], keys[:, 1] = np.arange(x.size, dtype=np.int32), orders
    keys.view("<i8").sort(0)
    places, ranks = np.zeros(x.size, INT64), np.empty(x.size, INT64)
    places[1:] = keys[1:, 1] != keys[:-1, 1]
    ranks[keys[:, 0].astype(np.intp)] = places.cumsum(out=places)
    return ranks, int(places[-1]) + 1


def _slice_ranks(x: Array) -> tuple[Array, int]:
    """As `_ranks`, for the slices along the first axis, in lexicographic order."""
    if x.size == 0:
        return np.zeros(len(x), INT64), min(len(x), 1)
    digits, radix = _ranks(x.reshape(-1))
    digits = digits.reshape(len(x), -1)
    if digits.shape[1] * log2(radix) < 62:  # Then a slice's ranks are the digits of one integer.
        return _ranks(digits @ radix ** np.arange(digits.shape[1], dtype=INT64)[::-1])
    # Big-endian numbers compare as their bytes do.
    rows = np.ascontiguousarray(digits, ">u8").view(f"V{8 * digits.shape[1]}")
    distinct, ranks = np.unique(rows.ravel(), return_inverse=True)
    return ranks, distinct.size
