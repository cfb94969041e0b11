"""Which feeds hold the rows, and taking some of those rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from arrayort.api import dlpack
from arrayort.api.batches.runner import Feeds
from arrayort.errors import InvalidArgument, did_you_mean
from arrayort.graph.interface import Port
from arrayort.graph.types import Container, content


@dataclass(frozen=True)
class Rows:
    """Feeds with the same number of rows. They are only ever sliced, so a feed on disk is read a batch at a time."""

    feeds: Feeds
    start: int = 0  # The position of the first row among all the user's rows.

    def __len__(self) -> int:
        return len(next(iter(self.feeds.values())))

    def __str__(self) -> str:
        return f"row {self.start}" if len(self) == 1 else f"rows {self.start} to {self.start + len(self) - 1}"

    def batches(self, size: int) -> Iterator[Rows]:
        """Zero rows still make one empty batch, from which the results get their types."""
        for at in range(0, len(self) or 1, size):
            yield Rows({name: feed[at : at + size] for name, feed in self.feeds.items()}, self.start + at)

    def picked(self, positions: list[int]) -> Rows:
        return Rows({name: picked(feed, positions) for name, feed in self.feeds.items()}, self.start)


def picked(value: Any, positions: list[int]) -> Any:
    if isinstance(value, list):
        return [value[position] for position in positions]
    # Libraries differ in whether and how they index by a list of positions.
    is_foreign_tensor = hasattr(value, "__dlpack__") and hasattr(value, "ndim") and not isinstance(value, np.ndarray)
    return (dlpack.imported(value) if is_foreign_tensor else np.asarray(value))[positions]


def is_lazy(feed: object) -> bool:
    return hasattr(feed, "__dask_graph__")


def split_feeds(
    feeds: Mapping[str, Any], ports: Sequence[Port], shared: Collection[str]
) -> tuple[Rows, Feeds, int | None]:
    """The rows, the feeds that each batch gets whole, and the batch size if the model fixes it."""
    if isinstance(shared, str):
        raise TypeError(f"shared must be a list of input names, not the string {shared!r}")
    known = {port.name: port for port in ports}
    for name in (*feeds, *shared):
        if name not in known:
            advice = did_you_mean(name, known)
            raise InvalidArgument(f"Invalid input name: {name!r}.{advice} The model's inputs are {list(known)}")
    tensors = {
        name: feed if hasattr(feed, "__getitem__") else np.asarray(feed)
        for name, feed in feeds.items()
        if name not in shared and feed is not None and _may_have_rows(known[name])
    }
    lengths = {name: _length(name, feed) for name, feed in tensors.items() if getattr(feed, "ndim", 1)}
    declared = {name: size if isinstance(size := (known[name].shape or [None])[0], int) else None for name in lengths}
    # A feed whose length equals its declared first size is a setting, not rows. If that holds for all feeds, they are
    # one full batch.
    counts = {name: length for name, length in lengths.items() if length != declared[name]}
    counts = counts or dict(list(lengths.items())[:1] if len(set(lengths.values())) > 1 else lengths)
    if not counts:
        raise InvalidArgument(f"none of the feeds {list(feeds)} has a first axis to split along")
    if len(set(counts.values())) > 1:
        raise InvalidArgument(
            f"the feeds differ in their number of rows: {counts}. List in shared=[...] any that each batch needs whole"
        )
    fixed = {name: size for name in counts if (size := declared[name]) is not None}
    if len(set(fixed.values())) > 1:
        raise InvalidArgument(f"the model fixes different first sizes for the feeds that hold the rows: {fixed}")
    whole = {name: feed for name, feed in feeds.items() if name not in counts}
    return Rows({name: tensors[name] for name in counts}), whole, next(iter(fixed.values()), None)


def _may_have_rows(port: Port) -> bool:
    return not isinstance(content(port.type), Container) and port.shape != ()


def _length(name: str, feed: Any) -> int:
    if is_lazy(feed) and not hasattr(feed, "chunks"):
        raise TypeError(f"input '{name}' must be a Dask array, not a {type(feed).__name__}")
    if is_lazy(feed) and np.isnan(feed.shape).any():
        raise InvalidArgument(f"input '{name}' has chunks of unknown size; call its compute_chunk_sizes() first")
    return len(feed)
