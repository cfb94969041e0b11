"""From offered nodes to the steps that the provider claims: tuned kernels, definitions, and graphs of both."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from arrayort.eps import Kernel, Node, Offer, Value, group_kernel
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.options import Options
from arrayort.eps.cuda.replay import Replayer
from arrayort.eps.cuda.support import can_replay, host_inputs, refusal
from arrayort.eps.cuda.tuned import tuned_kernels
from arrayort.graph.ir import topological


class Step(NamedTuple):
    """A claim, but for the GPU that it is compiled for."""

    nodes: Sequence[Node]
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    compile: Callable[[Gpu], Kernel]
    names: Mapping[Node, str]
    host_inputs: frozenset[int]


def planned_steps(offer: Offer, options: Options) -> Iterator[Step]:
    nodes = []
    for node in offer.nodes:
        if reason := refusal(node):
            offer.decline(node, reason)
        else:
            nodes.append(node)
    if not options.enable_cuda_graph:
        yield from _steps(offer, nodes, options)
        return
    on_gpu = {node for node in nodes if not node.definition.host_only}
    replayable = {node: None for node in nodes if node in on_gpu and can_replay(node, on_gpu)}
    for group in offer.groups(replayable):
        yield from _as_graph(offer, _steps(offer, group, options))
    # One by one, as a chain of these might reach round a group.
    for node in nodes:
        if node not in replayable:
            yield from _steps(offer, [node], options)


def _steps(offer: Offer, nodes: Sequence[Node], options: Options) -> list[Step]:
    kernels, reasons = tuned_kernels(offer, nodes) if options.tuned else ([], dict.fromkeys(nodes, "option tuned is 0"))
    steps = [
        Step(k.nodes, k.inputs, k.outputs, k.compile, dict.fromkeys(k.nodes, k.name), k.host_inputs) for k in kernels
    ]
    for node, reason in reasons.items():
        if node.definition.host_only:
            offer.decline(node, f"{node.op_type} needs NumPy on the host, and {reason}")
            continue
        offer.decline(node, reason)
        compile_ = partial(Gpu.definition, node=node)
        steps.append(Step([node], node.inputs, node.outputs, compile_, {node: "cupy"}, host_inputs(node)))
    return steps


def _as_graph(offer: Offer, steps: Sequence[Step]) -> Sequence[Step]:
    """One step that replays them all, unless one of them reads on the host what another gives."""
    names = {node: f"{name}, in a CUDA graph" for step in steps for node, name in step.names.items()}
    read_on_host = [step.inputs[at] for step in steps for at in sorted(step.host_inputs)]
    # A value may be read in both memories, so that on the host goes by a twin.
    twins = {value: Value(value.name) for value in read_on_host if value is not None}
    if any(value.producer in names for value in twins):
        return steps
    parts = {_part(step, twins): step for step in steps}
    makers = {value: part for part in parts for value in part.outputs}
    ordered = list(topological(parts, lambda part: [makers[v] for v in part.present_inputs if v in makers]))
    outside = {value: None for part in ordered for value in part.present_inputs if value not in makers}
    on_gpu = [value for value in outside if value not in twins.values()]
    nodes = [node for part in ordered for node in parts[part].nodes]
    inputs, outputs = [*on_gpu, *twins], offer.boundary(nodes)[1]
    host_positions = frozenset(range(len(on_gpu), len(inputs)))

    def compiled(gpu: Gpu) -> Kernel:
        kernel = group_kernel(ordered, [*on_gpu, *twins.values()], outputs, lambda part: parts[part].compile(gpu))
        varying = [at for at, value in enumerate(inputs) if value.constant is None]
        on_host = [at for at in varying if at in host_positions]
        return Replayer(gpu, kernel, [at for at in varying if at not in host_positions], on_host)

    return [Step(nodes, inputs, outputs, compiled, names, host_positions)]


def _part(step: Step, twins: Mapping[Value, Value]) -> Node:
    """Stands for the step, outside any graph."""
    inputs = [twins[v] if v is not None and at in step.host_inputs else v for at, v in enumerate(step.inputs)]
    first = step.nodes[0]
    return Node(first.name, first.op_type, inputs, list(step.outputs), {}, first.opset)
