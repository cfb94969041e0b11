"""A session's fragments and recordings, within a bound on their memory."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from arrayort.array.protocol import Array

_CACHE_BYTES = 16 << 20
_BOOKKEEPING_BYTES = 400  # Of Python objects, for each array that an entry holds.


def _memory_owner(array: Any) -> Array:
    """The array whose memory `array` views, and so keeps alive."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, np.ndarray) else owner
    return owner


class Cache:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Any] = OrderedDict()  # The oldest first.
        self.get = self._entries.get
        self._sizes: dict[Hashable, int] = {}
        self._total = 0
        self._weights: WeakValueDictionary[int, Array] = WeakValueDictionary()
        self._changing = threading.Lock()

    def add_weights(self, weights: Iterable[Array]) -> None:
        """Entries are not charged for these."""
        self._weights.update({id(owner): owner for owner in map(_memory_owner, weights)})

    def is_weight(self, array: Array) -> bool:
        return id(_memory_owner(array)) in self._weights

    def keep(self, key: Hashable, entry: object, arrays: Iterable[Array], extra_bytes: int = 0) -> None:
        """`arrays` are all that the entry holds. When the cache is full, the oldest entries go."""
        owners = {id(owner): owner.nbytes for owner in map(_memory_owner, arrays)}
        nbytes = sum([size for identity, size in owners.items() if identity not in self._weights])
        nbytes += extra_bytes + _BOOKKEEPING_BYTES * (len(owners) + 2)
        if not self._changing.acquire(blocking=False):  # Skipping costs one more recording; waiting could hang a fork.
            return
        try:
            self._total += nbytes - self._sizes.get(key, 0)
            self._entries[key], self._sizes[key] = entry, nbytes
            while self._total > _CACHE_BYTES:
                self._total -= self._sizes.pop(self._entries.popitem(last=False)[0])
        finally:
            self._changing.release()
