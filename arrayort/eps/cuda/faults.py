"""Bad indices and divisors, which are noted on the GPU and raised at the end of the run, so that no step waits."""

from collections.abc import Callable
from typing import Any

from arrayort.array.dtypes import INT64

# A site is the serial of a replay times this, plus the position of a launch. The serial 0 is for checks on CuPy.
REPLAYS_APART = 2**32
Raiser = Callable[[int, int], None]  # Of a site's position, and of the value that was refused there.


class Faults:
    """The flag is int64 [site, value], and zero at the start of a run.

    A thread that meets a bad value swaps its site into a first slot of zero, and if that succeeds fills in the other.
    It then goes on without touching memory out of bounds.
    """

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._flag = cupy.zeros(2, INT64)
        self.address: int = self._flag.data.ptr
        # Both are of the run under way.
        self._raisers: dict[int, Raiser] = {}
        self._refusals: list[Callable[[int], None]] = []

    def watch(self, serial: int, raiser: Raiser) -> None:
        """For a replay whose kernels may write to the flag."""
        self._raisers[serial] = raiser

    def note(self, is_bad: Any, value: Any, refusal: Callable[[int], None]) -> None:
        """From array code. `is_bad` is one element on the GPU, and `value` may be."""
        self._refusals.append(refusal)
        found = self._cupy.full(2, len(self._refusals), INT64)
        found[1] = value
        self._flag[...] = self._cupy.where(is_bad & (self._flag[0] == 0), found, self._flag)

    def raise_first(self) -> None:
        """Ends a run."""
        if not (self._raisers or self._refusals):
            return
        raisers, refusals, self._raisers, self._refusals = self._raisers, self._refusals, {}, []
        site, value = self._flag.tolist()
        if site:
            self._flag.fill(0)
            serial, position = divmod(site, REPLAYS_APART)
            raisers[serial](position, value) if serial else refusals[position - 1](value)
