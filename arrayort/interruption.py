"""Lets a long kernel notice `RunOptions.terminate`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

from arrayort.errors import Fail

Terminated: TypeAlias = Callable[[], bool] | None
CURRENT: ContextVar[Terminated] = ContextVar("terminated", default=None)


def stop_if_terminated() -> None:
    """Raises if the run that this thread is in has been told to end."""
    if (terminated := CURRENT.get()) is not None and terminated():
        raise Fail("Exiting due to terminate flag being set to true.")
