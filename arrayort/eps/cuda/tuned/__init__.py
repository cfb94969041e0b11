"""Which nodes get a tuned kernel. Nothing here needs CuPy until a kernel is compiled."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from arrayort.eps import Kernel, Kind, Node, Offer, Value
from arrayort.eps.cuda.chains import MOST_CHAIN_INPUTS, chain_inputs, private_producers
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.tuned import (  # noqa: F401 (They register their rules.)
    attention,
    boxes,
    convolution,
    indexing,
    movement,
    packed_weights,
    pooling,
    products,
    resize,
    rotary,
    rows,
)
from arrayort.eps.cuda.tuned.binding import chain_kernel, node_kernel
from arrayort.eps.cuda.tuned.recording import chain_expression
from arrayort.eps.cuda.tuned.rules import Declined, Tuning, tuning_of

# The optimiser's rules that would only undo what a kernel here is for.
UNWANTED_REWRITES = ("dequantized_weights", "unfused_skip_layer_norm", "widened_packed_product")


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
    tunings: dict[Node, Tuning | None] = {}  # None for a node that can be part of a chain.
    reasons = {}
    for node in nodes:
        try:
            tunings[node] = _tuning(node)
        except Declined as reason:
            reasons[node] = str(reason)

    position, exported = {node: number for number, node in enumerate(tunings)}, set(offer.boundary(tunings)[1])
    kernels, taken = [], set[Node]()
    for node, tuning in reversed(tunings.items()):
        if node not in taken:
            kernels.append(_single(node, tuning) if tuning else _chain_ending_in(node, tunings, position, exported))
            taken.update(kernels[-1].nodes)
    return kernels[::-1], reasons


def _tuning(node: Node) -> Tuning | None:
    if node.definition.kind is not Kind.ELEMENTWISE:
        return tuning_of(node)
    if len(node.inputs) > MOST_CHAIN_INPUTS:
        raise Declined(f"it has more than {MOST_CHAIN_INPUTS} inputs")
    chain_expression([node], chain_inputs([node]))
    return None


def _single(node: Node, tuning: Tuning, chain: Sequence[Node] = ()) -> Tuned:
    """`chain` follows a node that defers its bias."""
    ordered = [at for at in tuning.memory_orders if (value := node.input(at)) and value.constant is not None]
    inputs = [None if at in ordered else value for at, value in enumerate(node.inputs)]
    inputs += chain_inputs(chain, node.outputs[:1])[1:]
    on_host = frozenset(at for at in node.definition.host_inputs if at < len(node.inputs))
    compile_ = partial(node_kernel, node, tuning, ordered, chain)
    return Tuned([node, *chain], inputs, (chain[-1] if chain else node).outputs, compile_, tuning.name, on_host)


def _chain_ending_in(
    last: Node, tunings: dict[Node, Tuning | None], position: dict[Node, int], exported: set[Value]
) -> Tuned:
    chain, heads = [last], []
    for node in private_producers(chain, position, exported):
        if (tuning := tunings[node]) is None:
            if len(chain_inputs([node, *chain])) <= MOST_CHAIN_INPUTS:
                chain.insert(0, node)
        elif tuning.defers_bias:
            heads.append((node, tuning))
    if heads:
        return _single(*heads[0], chain)
    return Tuned(chain, chain_inputs(chain), last.outputs, partial(chain_kernel, chain), "generated elementwise")
