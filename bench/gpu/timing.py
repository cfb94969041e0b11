"""Timing functions that wait for the GPU before they return."""

import time
from collections.abc import Callable, Sequence
from statistics import median

_WARMING_CALLS = 3  # To compile, to capture, and to replay once.


def median_seconds(functions: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """They take turns, so that a change of the GPU's clock meets them all."""

    def timed(function: Callable[[], object]) -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    times = [list(map(timed, functions)) for _ in range(_WARMING_CALLS + rounds)]
    return [median(column) for column in zip(*times[_WARMING_CALLS:], strict=True)]
