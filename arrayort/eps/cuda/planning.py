"""From offered nodes to the steps that the provider claims. With CUDA graphs, one step holds many."""

from collections.abc import Collection, Iterator, Sequence

from arrayort.array.host import HOST
from arrayort.eps import Kernel, Kind, Node, Offer, Value, definition_kernel, group_kernel
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.options import Options
from arrayort.eps.cuda.replay import Replayer
from arrayort.eps.cuda.steps import Step, steps_for
from arrayort.eps.cuda.support import can_replay, nondeterminism, refusal
from arrayort.graph.ir import topological


def planned_steps(offer: Offer, options: Options) -> Iterator[Step]:
    nodes = []
    for node in offer.nodes:
        if reason := refusal(node) or (options.use_deterministic_compute and nondeterminism(node)):
            offer.decline(node, reason)
        else:
            nodes.append(node)
    if not options.enable_cuda_graph:
        yield from steps_for(offer, nodes, tuned=options.tuned)
        return
    on_gpu = {node for node in nodes if not node.definition.host_only}
    replayable = {node: None for node in nodes if node in on_gpu and can_replay(node, on_gpu)}
    for group in offer.groups([*replayable, *filter(lambda node: not refusal(node), offer.shape_arithmetic)]):
        if steps := steps_for(offer, [node for node in group if node in replayable], tuned=options.tuned):
            yield _as_graph(offer, [*steps, *map(_sizing, _sizes_within(group, replayable))])
    # One by one, as a chain of these might reach round a group.
    for node in nodes:
        if node not in replayable:
            yield from steps_for(offer, [node], tuned=options.tuned)


def _sizes_within(group: Sequence[Node], on_gpu: Collection[Node]) -> list[Node]:
    """The shape arithmetic that starts from the group's own results. The rest can come before it, on the CPU."""
    kept: dict[Node, None] = {}
    for node in group:
        if node in on_gpu or any(producer in kept for producer in node.producers):
            kept[node] = None
    return [node for node in kept if node not in on_gpu]


def _sizing(node: Node) -> Step:
    """A graph is for one set of shapes, so this runs when it is captured and never in a replay."""
    read = frozenset(() if node.definition.kind is Kind.SHAPE else range(len(node.inputs)))
    names, written = {node: "numpy"}, frozenset(range(len(node.outputs)))
    return Step([node], node.inputs, node.outputs, lambda gpu: definition_kernel(node, HOST), names, read, written)


def _uploading(value: Value) -> Step:
    first = frozenset((0,))
    return Step([], [value], [value], lambda gpu: lambda sizes: [gpu.xp.asarray(sizes)], {}, first)


class _Wiring:
    """Steps as nodes outside any graph. A value may be in both memories, so on the host it goes by a twin."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.twins: dict[Value, Value] = {}
        self.sizes = {step.outputs[at]: None for step in steps for at in step.host_outputs}
        self.parts = {self._part(step): step for step in steps}
        read = {value for part in self.parts for value in part.present_inputs}
        self.parts |= {self._part(step): step for step in map(_uploading, filter(read.__contains__, self.sizes))}
        makers = {value: part for part in self.parts for value in part.outputs}
        self.order = list(topological(self.parts, lambda part: [makers[v] for v in part.present_inputs if v in makers]))
        self.inputs = {value: None for part in self.order for value in part.present_inputs if value not in makers}

    def twin(self, value: Value) -> Value:
        return self.twins.setdefault(value, Value(value.name))

    def _part(self, step: Step) -> Node:
        inputs = [v and (self.twin(v) if at in step.host_inputs else v) for at, v in enumerate(step.inputs)]
        outputs = [self.twin(v) if at in step.host_outputs else v for at, v in enumerate(step.outputs)]
        return Node("", "", inputs, outputs, {}, opset=0)


def _as_graph(offer: Offer, steps: Sequence[Step]) -> Step:
    wiring = _Wiring(steps)
    nodes = [node for part in wiring.order for node in wiring.parts[part].nodes]
    names = {node: f"{name}, in a CUDA graph" for step in steps for node, name in step.names.items()}
    originals = {twin: value for value, twin in wiring.twins.items()}
    inputs, outputs = [originals.get(value, value) for value in wiring.inputs], offer.boundary(nodes)[1]
    read = frozenset(at for at, value in enumerate(wiring.inputs) if value in originals)
    written = frozenset(at for at, value in enumerate(outputs) if value in wiring.sizes)

    def compiled(gpu: Gpu) -> Kernel:
        results = [wiring.twin(value) if value in wiring.sizes else value for value in outputs]
        kernel = group_kernel(wiring.order, list(wiring.inputs), results, lambda part: wiring.parts[part].compile(gpu))
        varying = [at for at, value in enumerate(inputs) if value.constant is None]
        return Replayer(gpu, kernel, [at for at in varying if at not in read], [at for at in varying if at in read])

    return Step(nodes, inputs, outputs, compiled, names, read, written)
