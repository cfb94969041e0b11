"""What a claim's kernel tells of its nodes, for explanations and profiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass
class Note:
    """What runs a node. It may change after load, as only a trace shows whether a definition compiles."""

    kernel: str
    reason: str | None = None  # Why the node runs on NumPy.


class Span(NamedTuple):
    """For profiles, a kernel may have a method `timed(*inputs)` that returns its outputs and a list of these."""

    nodes: range  # Positions in the claim's nodes.
    start_ns: int  # By `time.perf_counter_ns`.
    end_ns: int
    input_shapes: Sequence[tuple[int, ...] | None] = ()  # Of the first of those nodes, to count its arithmetic by.
    output_shapes: Sequence[tuple[int, ...] | None] = ()
