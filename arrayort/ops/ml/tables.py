"""Tables that attributes list, and finding the elements of a tensor in them. All of it is on the host."""

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64, STRING
from arrayort.array.protocol import Array, DType
from arrayort.ops.checks.features import only_one

_ATTRIBUTE_DTYPES: dict[type, DType] = {int: INT64, float: FLOAT32, str: STRING}


def table(**alternatives: Sequence[Any] | Array | None) -> Array:
    """The one attribute that is given, as a vector of its own type."""
    values = only_one(**alternatives)
    return values.ravel() if isinstance(values, np.ndarray) else np.array(values, _ATTRIBUTE_DTYPES[type(values[0])])


class Lookup:
    """The positions of keys. NaN finds NaN, and what is missing gets the position after the last key."""

    def __init__(self, keys: Array, *, last_wins: bool = True) -> None:
        self.missing = len(keys)
        entries = list(enumerate(keys.tolist()))
        # NaN, which equals nothing, is kept under None.
        self._positions: dict[Hashable, int] = {
            key if key == key else None: position for position, key in (entries if last_wins else reversed(entries))
        }

    def find(self, x: Array) -> Array:
        found = map(self._positions.get, x.ravel().tolist(), repeat(self.missing))
        positions = np.fromiter(found, INT64, x.size).reshape(x.shape)
        if x.dtype.kind == "f":
            positions[np.isnan(x)] = self._positions.get(None, self.missing)
        return positions
