"""Bad indices and divisors, which are noted on the GPU and raised at the end of the run, so that no step waits."""

from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

from arrayort.array.dtypes import INT64
from arrayort.errors import blaming
from arrayort.ops.checks.indices import check_index_range

# Raises what the CPU does for a bad index and the size that it was held against.
Refusal: TypeAlias = Callable[[int, int], None]


def refuse_index(index: int, size: int) -> None:
    check_index_range(index, index, size)


class Faults:
    """The flag is int64 [site, index, size], and zero at the start of a run.

    A thread that meets a bad index swaps its site into a first slot of zero, and if that succeeds fills in the other
    two. It then goes on without touching memory out of bounds.
    """

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        self._flag = cupy.zeros(3, INT64)
        self._numbers: dict[Hashable, int] = {}
        self._sites: list[tuple[str, Refusal]] = []
        self._is_watched = False

    def site(self, label: str, refusal: Refusal, key: Hashable = None) -> int:
        """The number, never zero, of a check in the node of this label. `key` stands for a refusal made anew."""
        number = self._numbers.setdefault((label, key or refusal), len(self._numbers) + 1)
        if number > len(self._sites):
            self._sites.append((label, refusal))
        return number

    @property
    def flag(self) -> Any:
        """Once it has been taken, each run ends by reading it."""
        self._is_watched = True
        return self._flag

    def note(self, site: int, is_bad: Any, index: Any, size: int) -> None:
        """From array code. `is_bad` is one element on the GPU, and `index` may be."""
        flag, found = self.flag, self._cupy.full(3, size, INT64)
        found[0], found[1] = site, index
        flag[...] = self._cupy.where(is_bad & (flag[0] == 0), found, flag)

    def raise_first(self) -> None:
        site, index, size = self._flag.tolist() if self._is_watched else (0, 0, 0)
        if site:
            self._flag.fill(0)
            label, refusal = self._sites[site - 1]
            with blaming(label):
                refusal(index, size)
