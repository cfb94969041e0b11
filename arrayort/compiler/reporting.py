"""What a claim's kernel tells of its nodes, for explanations and profiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


@dataclass
class Note:
    """Which kernel runs a node. A note may change after load, as only a trace shows whether a definition compiles."""

    kernel: str
    reason: str | None = None  # Why the node runs on NumPy.


class Span(NamedTuple):
    """The time of some nodes.

    For profiles, a kernel may have a method `timed(*inputs)` that gives outputs and spans.
    """

    nodes: range  # Positions in the claim's nodes.
    start_ns: int  # By `time.perf_counter_ns`.
    end_ns: int
    input_shapes: Sequence[tuple[int, ...] | None] = ()  # The first node's shapes, to count its arithmetic.
    output_shapes: Sequence[tuple[int, ...] | None] = ()
