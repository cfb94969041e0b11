"""What batches need of a session. The session calls this package, so this package never imports the session."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from arrayort.api.engine import Engine
from arrayort.graph.interface import Port

Feeds: TypeAlias = dict[str, Any]
Run: TypeAlias = Callable[[Sequence[str], Feeds], list[Any]]  # As `InferenceSession.run`.
Restore: TypeAlias = Callable[[Mapping[str, Any]], Run]


@dataclass(frozen=True)
class Runner:
    run: Run
    engine: Engine
    ports: Sequence[Port]  # The inputs, with and without a default.
    state: Callable[[], dict[str, Any]]  # Gives the session as plain data, to send to a cluster's workers.
    restore: Restore  # Builds a session from that data, on a worker. Must be picklable.
