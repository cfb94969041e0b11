"""The provider's units of work: a tuned kernel or a definition for each node."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from arrayort.eps import Kernel, Node, Offer, Value
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.support import host_inputs
from arrayort.eps.cuda.tuned import tuned_kernels


class Step(NamedTuple):
    """A claim, but for the GPU that it is compiled for."""

    nodes: Sequence[Node]
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    compile: Callable[[Gpu], Kernel]
    names: Mapping[Node, str]
    # By position.
    host_inputs: frozenset[int]
    host_outputs: frozenset[int] = frozenset()


def steps_for(offer: Offer, nodes: Sequence[Node], *, tuned: bool) -> list[Step]:
    kernels, reasons = tuned_kernels(offer, nodes) if tuned else ([], dict.fromkeys(nodes, "the option tuned is 0"))
    steps = [
        Step(k.nodes, k.inputs, k.outputs, k.compile, dict.fromkeys(k.nodes, k.name), k.host_inputs) for k in kernels
    ]
    for node, reason in reasons.items():
        if node.definition.host_only:
            offer.decline(node, f"{node.op_type} needs NumPy on the host ({reason})")
            continue
        offer.decline(node, reason)
        compile_ = partial(Gpu.definition, node=node)
        steps.append(Step([node], node.inputs, node.outputs, compile_, {node: "cupy"}, host_inputs(node)))
    return steps
