"""Tables that attributes list, and finding the elements of a tensor in them. All of it is on the host."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, FLOAT64, INT64, STRING
from arrayort.array.protocol import Array, DType
from arrayort.ops.checks.features import only_one

_ATTRIBUTE_DTYPES: dict[type, DType] = {int: INT64, float: FLOAT32, str: STRING}
_MANY = 400  # For fewer numbers, a dict is faster than the NumPy calls of a table.
_SLOTS_PER_KEY = 8
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Of 2**64. Its multiples spread regular keys evenly.


def table(**alternatives: Sequence[Any] | Array | None) -> Array:
    """The one attribute that is given, as a vector of its own type."""
    values = only_one(**alternatives)
    return values.ravel() if isinstance(values, np.ndarray) else np.array(values, _ATTRIBUTE_DTYPES[type(values[0])])


def _codes(x: Array) -> Array:
    """64-bit integers that are equal where the numbers are."""
    if x.dtype.kind == "f":
        return np.add(x, 0, dtype=FLOAT64).view(INT64)  # The sum has one zero, not two.
    return x.astype(INT64, copy=False)


class _DirectTable:
    """Finds a whole vector of integers at once, among keys that lie close together."""

    def __init__(self, keys: Array, positions: Array, missing: int) -> None:
        self._lowest = keys.min()
        self._positions = np.full(keys.max() - self._lowest + 2, missing, INT64)  # The last stands for all others.
        self._positions[keys - self._lowest] = positions

    def find(self, x: Array) -> Array:
        offsets = x - self._lowest
        unsigned = offsets.view(np.uint64)  # So that what lies below the keys lies above them.
        unsigned.clip(0, self._positions.size - 1, out=unsigned)
        return self._positions.take(offsets)


class _HashTable:
    """Finds a whole vector of integers at once. Keys that lose their slot to another are found by bisection."""

    def __init__(self, keys: Array, positions: Array, missing: int) -> None:
        bits = (_SLOTS_PER_KEY * keys.size + 1).bit_length()
        self._shift, self._missing = np.uint64(64 - bits), missing
        order = keys.argsort()
        self._keys, self._positions = keys[order], positions[order]
        slots = self._slots(self._keys)
        self._owners = np.zeros(2**bits, np.int32)  # A free slot names a key of another slot, which cannot match.
        self._owners[slots] = np.arange(keys.size)
        self._is_shared = np.bincount(slots, minlength=2**bits) > 1

    def _slots(self, x: Array) -> Array:
        hashes = x.view(np.uint64) * _GOLDEN_RATIO
        hashes >>= self._shift
        return hashes.view(INT64)

    def find(self, x: Array) -> Array:
        slots = self._slots(x)
        entries = self._owners.take(slots).astype(np.intp)
        differs = self._keys.take(entries) != x
        if (unsure := np.flatnonzero(differs & self._is_shared.take(slots))).size:
            entries[unsure] = self._keys[:-1].searchsorted(x[unsure])
            differs[unsure] = self._keys[entries[unsure]] != x[unsure]
        positions = self._positions.take(entries)
        np.putmask(positions, differs, self._missing)
        return positions


class Lookup:
    """The positions of keys. NaN finds NaN, and what is missing gets the position after the last key."""

    def __init__(self, keys: Array, *, last_wins: bool = True) -> None:
        self.missing, self._keys = len(keys), keys
        entries = list(enumerate(keys.tolist()))
        # NaN, which equals nothing, is kept under None.
        self._positions: dict[Hashable, int] = {
            key if key == key else None: position for position, key in (entries if last_wins else reversed(entries))
        }

    @cached_property
    def _table(self) -> _DirectTable | _HashTable:
        positions = np.fromiter(self._positions.values(), INT64)
        keys = _codes(self._keys[positions])
        is_compact = int(keys.max()) - int(keys.min()) < _SLOTS_PER_KEY * keys.size
        return (_DirectTable if is_compact else _HashTable)(keys, positions, self.missing)

    def find(self, x: Array) -> Array:
        flat = x.ravel()
        match self._keys.dtype.kind + x.dtype.kind if self.missing and x.size >= _MANY else None:
            case "ii" | "ff":
                positions = self._table.find(_codes(flat))
            case "if":
                is_whole = (np.trunc(flat) == flat) & (flat >= -(2.0**63)) & (flat < 2.0**63)
                positions = np.where(is_whole, self._table.find(flat.astype(INT64)), self.missing)
            case _:
                positions = np.fromiter(map(self._positions.get, flat.tolist(), repeat(self.missing)), INT64, x.size)
        if x.dtype.kind == "f":
            positions[np.isnan(flat)] = self._positions.get(None, self.missing)
        return positions.reshape(x.shape)
