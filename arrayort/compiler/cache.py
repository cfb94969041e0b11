"""A session's fragments, templates and recordings, within a bound on their memory."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from arrayort.array.protocol import Array

_CACHE_BYTES = 16 << 20
_LASTING_SHARE = 0.5  # The share of the cache that lasting entries may fill.
_BOOKKEEPING_BYTES = 400  # An estimate of the Python objects around each array that an entry holds.


def _memory_owner(array: Any) -> Array:
    """The array whose memory `array` views, and so keeps alive."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, np.ndarray) else owner
    return owner


class _Queue:
    """The keys and sizes of cache entries, the oldest first."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[Hashable, int] = OrderedDict()
        self.nbytes = 0

    def add(self, key: Hashable, nbytes: int) -> None:
        self.nbytes += nbytes - self._sizes.pop(key, 0)
        self._sizes[key] = nbytes

    def pop(self) -> Hashable:
        key, nbytes = self._sizes.popitem(last=False)
        self.nbytes -= nbytes
        return key


class Cache:
    def __init__(self) -> None:
        self._entries: dict[Hashable, Any] = {}
        self.get = self._entries.get
        self._passing, self._lasting = _Queue(), _Queue()
        self._weights: WeakValueDictionary[int, Array] = WeakValueDictionary()
        self._changing = threading.Lock()

    def add_weights(self, weights: Iterable[Array]) -> None:
        """The session keeps its weights anyway, so they do not count towards the size of an entry."""
        self._weights.update({id(owner): owner for owner in map(_memory_owner, weights)})

    def is_weight(self, array: Array) -> bool:
        return id(_memory_owner(array)) in self._weights

    def keep(
        self, key: Hashable, entry: object, arrays: Iterable[Array], extra_bytes: int = 0, *, lasts: bool = False
    ) -> None:
        """Stores `entry`, which holds `arrays`. When the cache is full, the oldest entries go.

        An entry that `lasts` is evicted only by other lasting entries, so many recordings cannot push templates out.
        """
        owners = {id(owner): owner.nbytes for owner in map(_memory_owner, arrays)}
        nbytes = sum([size for identity, size in owners.items() if identity not in self._weights])
        nbytes += extra_bytes + _BOOKKEEPING_BYTES * (len(owners) + 2)
        if not self._changing.acquire(blocking=False):  # Skipping costs one more recording; waiting could hang a fork.
            return
        try:
            (self._lasting if lasts else self._passing).add(key, nbytes)
            self._entries[key] = entry
            while self._lasting.nbytes > _CACHE_BYTES * _LASTING_SHARE:
                del self._entries[self._lasting.pop()]
            while self._lasting.nbytes + self._passing.nbytes > _CACHE_BYTES:
                del self._entries[self._passing.pop()]
        finally:
            self._changing.release()
