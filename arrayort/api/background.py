"""Runs that report to a callback."""

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeAlias

from arrayort.api.logs import LOGGER
from arrayort.eps.cpu.threads import usable_threads

if TYPE_CHECKING:
    from concurrent.futures import Executor

Callback: TypeAlias = Callable[[list[Any], Any, str], object]


@cache
def _workers() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor

    # Python's default thread count, but counting only the CPUs that this process may use.
    return ThreadPoolExecutor(min(usable_threads(0) + 4, 32), thread_name_prefix="arrayort-async")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)  # A forked child has none of the pool's threads.


def run_in_background(run: Callable[[], list[Any]], callback: Callback, user_data: Any) -> None:
    if not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r}")

    def work() -> None:
        try:
            results, problem = run(), ""
        except Exception as error:
            results, problem = [], str(error) or repr(error)
        try:
            callback(results, user_data, problem)
        except Exception:
            LOGGER.exception("the callback of run_async raised")

    _workers().submit(work)
