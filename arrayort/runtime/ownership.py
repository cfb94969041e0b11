"""Results belong to the caller."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Any

import numpy as np

from arrayort.array.protocol import Array, FreshMaps
from arrayort.errors import attributed

# A result may sit in a larger block by this much, for alignment, before it is worth copying out.
_SLACK_BYTES = 256


def lent(feed: Any) -> Any:
    """A read-only view of the feed. No kernel can write to it, and `owned_by_caller` copies views of it."""
    if not isinstance(feed, np.ndarray):
        return list(map(lent, feed)) if isinstance(feed, list) else feed
    view = feed.view()
    view.setflags(write=False)
    return view


def owned_by_caller(names: Sequence[str], results: Sequence[Any], buffers: Collection[Array] = ()) -> list[Any]:
    """Contiguous, writable arrays that share memory with nothing, in new lists and dicts.

    Feeds, weights and cached values are read-only, as is each view of them, so a writable array was made in this run.
    Such an array is handed over as it is, and any other is copied. The `buffers` of bound outputs are the exception:
    they are writable though this run did not make them, so views of them are copied too.
    """
    owned: list[Any] = []
    taken = {id(buffer if buffer.base is None else buffer.base) for buffer in buffers} if buffers else set()
    for result in results:
        try:
            owned.append(_owned(result, taken))
        except MemoryError as error:  # A broadcast view takes no memory until it is copied.
            raise attributed(error, f"output '{names[len(owned)]}'") from error
    return owned


def _unshared(result: Any) -> Any:
    return copy(result) if isinstance(result, dict) else result


def _owned(result: Any, taken: set[int]) -> Any:
    if not isinstance(result, np.ndarray):
        if isinstance(result, FreshMaps) and id(result) not in taken:
            taken.add(id(result))
            return list(result)
        return [_owned(item, taken) for item in result] if isinstance(result, list) else _unshared(result)
    block = result if result.base is None else result.base
    is_private = (
        result.flags.carray  # Writable, aligned and in C order.
        and isinstance(block, np.ndarray)
        and block.flags.owndata
        and block.nbytes <= result.nbytes + _SLACK_BYTES
        and id(block) not in taken
    )
    taken.add(id(block))
    return result if is_private else result.copy()
