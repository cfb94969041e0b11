"""Which nodes get a tuned kernel. Nothing here needs CuPy until a kernel is compiled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from arrayort.eps import Kernel, Kind, Node, Offer, Value
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.tuned.rules import Declined, Tuning, tuning_of


class Tuned(NamedTuple):
    """The makings of a claim."""

    nodes: Sequence[Node]
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    compile: Callable[[Gpu], Kernel]
    name: str
    host_inputs: frozenset[int] = frozenset()  # Positions of the inputs that it wants on the host.


def tuned_kernels(offer: Offer, nodes: Sequence[Node]) -> tuple[list[Tuned], dict[Node, str]]:
    """The kernels for some of `nodes`, and why each of the others has none.

    `nodes` are in topological order. They may include those whose definition needs the host, as NonMaxSuppression's.
    """
    kernels, reasons = [], {}
    for node in nodes:
        try:
            tuning = tuning_of(node)
        except Declined as reason:
            reasons[node] = str(reason)
    return kernels, reasons
