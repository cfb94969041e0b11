"""How a decoder's cache of [batch, heads, positions, head size] is extended, slid and quantised."""

from itertools import groupby
from typing import NamedTuple

from arrayort.array.dtypes import FLOAT32, INT8, UINT8
from arrayort.array.overwriting import for_overwriting
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.grouped_query import CachePlan
from arrayort.ops.contrib.packed_weights import unpacked
from arrayort.ops.precision import widen

# For `@op`: the inputs past_key and past_value, and their presents.
PASTS_AND_PRESENTS = ((3, 1), (4, 2))


def appended(xp: ArrayModule, plan: CachePlan, past: Array | None, new: Array) -> Array:
    """In the past's own memory if the caller allows that. Otherwise zeros follow each sequence's new positions."""
    (batch, heads, length, head_size), first = new.shape, 0
    shared = for_overwriting(xp, past) if past is not None and past.shape[2] == plan.capacity else None
    present = xp.empty((batch, heads, plan.capacity, head_size), new.dtype) if shared is None else shared
    for start, run in groupby(plan.starts if length else plan.ends):  # Neighbours of one length are copied together.
        entries = slice(first, first := first + len(list(run)))
        if start and shared is None:
            present[entries, :, :start] = 0 if past is None else past[entries, :, :start]
        present[entries, :, start : start + length] = new[entries, :, : plan.capacity - start]
        if start + length < plan.capacity and shared is None:
            present[entries, :, start + length :] = 0
    return present


def slid(xp: ArrayModule, plan: CachePlan, cache: Array, capacity: int) -> Array:
    """A window's cache without the rows that this call evicts, and with its own `capacity` again."""
    if not any(plan.evicted):
        return cache[:, :, :capacity]
    present = xp.zeros((*cache.shape[:2], capacity, cache.shape[3]), cache.dtype)
    for entry, (first, end) in enumerate(zip(plan.evicted, plan.ends, strict=True)):
        present[entry, :, : end - first] = cache[entry, :, first:end]
    return present


class Quantizer(NamedTuple):
    """A cache holds int8, or uint8 with two values that are each raised by 8, the first in the low bits."""

    scale: Array  # It broadcasts against the cache's values.
    bits: int

    def encoded(self, xp: ArrayModule, x: Array) -> Array:
        limit = 2 ** (self.bits - 1)
        steps = xp.rint(widen(x) * xp.where(self.scale == 0, 0.0, 1 / self.scale)).clip(-limit, limit - 1)
        if self.bits == 8:
            return steps.astype(INT8)
        codes = (steps + limit).astype(UINT8)
        return codes[..., ::2] | codes[..., 1::2] << 4

    def decoded(self, xp: ArrayModule, cache: Array) -> Array:
        return (cache.astype(FLOAT32) if self.bits == 8 else unpacked(xp, cache, 4) - 8) * self.scale
