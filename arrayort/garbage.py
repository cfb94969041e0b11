"""Importing and loading make many objects that all stay alive. Searching them for cycles takes a fifth of the time."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: set[object] = set()  # Those under way.


@contextmanager
def collection_paused() -> Iterator[None]:
    """Where several threads pause at once, the pause ends with the first of them that began it."""
    if not gc.isenabled():
        yield
        return
    _pauses.add(pause := object())
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(pause)


def _end_pauses() -> None:
    if _pauses:
        gc.enable()
        _pauses.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_pauses)  # The thread that would end the pause is not in the child.
