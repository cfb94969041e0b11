"""What the regions of one session share."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.eps.cpu.options import ThreadPolicy
from arrayort.eps.cpu.recorder import Settings
from arrayort.eps.cpu.workspaces import Workspaces

_CACHE_BYTES = 16 << 20
_BOOKKEEPING_BYTES = 400  # Of Python objects, for each array that a recording holds.


def _memory_owner(array: Any) -> Array:
    """The array whose memory `array` views, and so keeps alive."""
    owner = array
    while (array := getattr(array, "base", None)) is not None:
        owner = array if isinstance(array, np.ndarray) else owner
    return owner


class Resources:
    def __init__(self, settings: Settings, policy: ThreadPolicy | None = None, *, arena: bool = True) -> None:
        self.settings, self.policy = settings, policy or ThreadPolicy()
        self.workspaces = Workspaces(keeps=arena)
        self.signatures: dict[Hashable, int] = {}  # Numbered, as a number is quicker to hash.
        self.recordings: OrderedDict[Hashable, Any] = OrderedDict()  # Patterns and programs, the oldest first.
        self._sizes: dict[Hashable, int] = {}
        self._total = 0
        self._weight_ids: set[int] = set()
        self._changing = threading.Lock()

    def add_weights(self, weights: Iterable[Array | None]) -> None:
        """Recordings are not charged for these."""
        self._weight_ids.update(id(_memory_owner(weight)) for weight in weights)

    def keep(self, key: Hashable, recording: object, arrays: Iterable[Array], extra_bytes: int = 0) -> None:
        """`arrays` are all that it holds. When the cache is full, the oldest recordings go."""
        owners = {id(owner): owner.nbytes for owner in map(_memory_owner, arrays)}
        nbytes = sum([size for identity, size in owners.items() if identity not in self._weight_ids])
        nbytes += extra_bytes + _BOOKKEEPING_BYTES * (len(owners) + 2)
        if not self._changing.acquire(blocking=False):  # Skipping costs one more recording; waiting could hang a fork.
            return
        try:
            self._total += nbytes - self._sizes.get(key, 0)
            self.recordings[key], self._sizes[key] = recording, nbytes
            while self._total > _CACHE_BYTES:
                self._total -= self._sizes.pop(self.recordings.popitem(last=False)[0])
        finally:
            self._changing.release()
