"""The user's feeds, kept on disk: they may come from a generator, and the search reads some of them many times."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arrayort.graph.interface import Port
from arrayort.samples import UsageError

_HELD_OUT_SHARE = 3  # One in so many.
_MOST_HELD_OUT = 64
_PARTS_OF_ONE_FEED = 12


class Spool:
    """A list in a private temporary folder, of which one item at a time is in memory."""

    def __init__(self, folder: Path, items: Iterable[Any]) -> None:
        self._folder, self._count = folder, 0
        folder.mkdir()
        for item in items:
            with (folder / str(self._count)).open("wb") as file:
                pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
            self._count += 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: int) -> Any:
        with (self._folder / str(number)).open("rb") as file:
            return pickle.load(file)


def evenly(count: int, total: int) -> list[int]:
    """`count` positions spread over `total`, since inputs often come sorted."""
    return [(2 * number + 1) * total // (2 * count) for number in range(count)]


class Feeds:
    """Split into those that calibrate and those that are held out, each as a list of numbers."""

    def __init__(self, given: Iterable[dict[str, Any]], ports: Sequence[Port], folder: Path) -> None:
        self._spool = Spool(folder / "feeds", given)
        if len(self._spool) == 1:
            self._spool = Spool(folder / "parts", _parts(self._spool[0], ports))
        total = len(self._spool)
        self.held_out = evenly(min(max(total // _HELD_OUT_SHARE, 1), _MOST_HELD_OUT), total)
        self.calibrating = [number for number in range(total) if number not in self.held_out]

    def __getitem__(self, number: int) -> dict[str, Any]:
        return self._spool[number]


def _parts(feed: dict[str, Any], ports: Sequence[Port]) -> Iterator[dict[str, Any]]:
    """Of a feed whose inputs all have the same number of rows."""
    lengths = {len(value) if isinstance(value, np.ndarray) and value.ndim else 0 for value in feed.values()}
    is_fixed = any(port.shape and isinstance(port.shape[0], int) for port in ports)
    if is_fixed or len(lengths) != 1 or (rows := lengths.pop()) < 2:
        raise UsageError(
            "one feed is too few, as the error is measured on inputs held out from calibration: "
            "give several feeds, or one whose inputs all have several rows along a free first axis"
        )
    count = min(rows, _PARTS_OF_ONE_FEED)
    for part in range(count):
        yield {name: value[part * rows // count : (part + 1) * rows // count] for name, value in feed.items()}
