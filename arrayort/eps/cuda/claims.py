"""From offered nodes to claims: compiled regions, and single definitions on CuPy for what cannot be traced."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from arrayort.compiler.compiling import Compilation
from arrayort.compiler.grouping import Selection, valued_inputs
from arrayort.eps import HOST_DEVICE, Claim, Kind, Node, Offer, OrtEpDevice, Value
from arrayort.eps.cuda.compiler import CudaCompiler
from arrayort.eps.cuda.options import Options
from arrayort.eps.cuda.overrides import EAGER_OVERRIDES
from arrayort.eps.cuda.overrides.grouped_query import leave_lengths_on_the_gpu
from arrayort.eps.cuda.support import nondeterminism, refusal


def claims(offer: Offer, compiler: CudaCompiler, device: OrtEpDevice, options: Options) -> Iterator[Claim]:
    taken = {node: None for node in offer.nodes if _is_taken(offer, node, options)}
    if not options.tuned:
        for node in taken:
            yield _on_cupy(offer, node, "the option tuned is 0", compiler, device)
        return
    for node in taken:
        leave_lengths_on_the_gpu(node)
    sizing = [node for node in offer.shape_arithmetic if not refusal(node)]
    selection = Selection(list(chain.from_iterable(offer.groups([*taken, *sizing]))))
    for node, reason in selection.reasons.items():
        if node in taken:
            yield _on_cupy(offer, node, reason, compiler, device)
    groups = [_joined_to(taken, group) for group in offer.groups(selection.compiled)]
    exported = set(offer.boundary([*taken, *chain.from_iterable(groups)])[1])
    for nodes in filter(None, groups):
        inputs, outputs = offer.boundary(nodes)
        inside = set(nodes)
        read = {at: HOST_DEVICE for at, x in enumerate(inputs) if selection.is_known(x) or _is_read_on_host(x, inside)}
        written = {at: HOST_DEVICE for at, y in enumerate(outputs) if selection.is_known(y)}
        compilation = Compilation(compiler, nodes, selection, outputs)
        kernel = partial(compilation.kernel, inputs, exported)
        if device.device.is_virtual:
            kernel()  # Its rehearsal tells what would run each node.
        yield Claim(compilation.nodes, inputs, outputs, kernel, "", device, read, written, compilation.notes)


def _is_taken(offer: Offer, node: Node, options: Options) -> bool:
    reason = refusal(node) or (nondeterminism(node) if options.use_deterministic_compute else None)
    if not reason and node.definition.host_only and not (options.tuned and node.definition.function in EAGER_OVERRIDES):
        reason = f"{node.op_type} needs NumPy on the host"
    if reason:
        offer.decline(node, reason)
    return not reason


def _on_cupy(offer: Offer, node: Node, reason: str, compiler: CudaCompiler, device: OrtEpDevice) -> Claim:
    offer.decline(node, reason)
    read = {position: HOST_DEVICE for position in node.definition.valued_inputs if position < len(node.operands)}
    return Claim([node], node.inputs, node.outputs, lambda: compiler.gpu.definition(node), "cupy", device, read)


def _joined_to(taken: dict[Node, None], group: Sequence[Node]) -> list[Node]:
    """The group's own nodes, with the shape arithmetic that follows from them or leads to them."""
    kept: set[Node] = set()
    for node in group:
        if node in taken or not kept.isdisjoint(node.producers):
            kept.add(node)
    for node in reversed(group):
        if any(not kept.isdisjoint(value.users) for value in node.outputs):
            kept.add(node)
    return [node for node in group if node in kept]


def _is_read_on_host(value: Value, nodes: set[Node]) -> bool:
    """Whether a recording depends on its elements, or only its shape is read."""
    readers = nodes.intersection(value.users)
    is_valued = any(value in valued_inputs(node) for node in readers)
    return is_valued or all(node.definition.kind is Kind.SHAPE for node in readers)
