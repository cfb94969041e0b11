"""A group of nodes that runs as one native call, recorded once for each set of input shapes."""

from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate, pairwise
from math import inf
from operator import attrgetter

from arrayort.array.protocol import Array
from arrayort.eps import Span
from arrayort.eps.cpu.blueprint import Blueprint
from arrayort.eps.cpu.pattern import Form, Known, content_key
from arrayort.eps.cpu.program import Program
from arrayort.eps.cpu.resources import Resources
from arrayort.eps.cpu.tensor import Tensor
from arrayort.eps.cpu.tracer import Script, Step, Tracer
from arrayort.errors import attributed

_MOST_BLUEPRINTS = 4
_form = attrgetter("dtype", "shape", "strides")


class Region:
    def __init__(self, script: Script, shared: Resources) -> None:
        self._script, self._shared, self._identity = script, shared, object()
        on_host = {
            slot for step in script.steps for slot, wanted in zip(step.inputs, step.by_value, strict=True) if wanted
        }
        self._by_value = [slot in on_host for slot in script.inputs]
        self._host_positions = [position for position, wanted in enumerate(self._by_value) if wanted]
        self._blueprints: list[Blueprint] = []  # The latest to fit comes first.
        # Outside the cache's bound, so that a run too large for the cache is still recorded only once.
        self._latest: tuple[list[Hashable], Program] | None = None
        shared.add_weights(script.constants)

    def __call__(self, *inputs: Array, clock: list[int] | None = None) -> list[Array]:
        try:
            return self._program(inputs).run(inputs, self._shared, clock)
        except (MemoryError, OverflowError) as error:  # From the arena and the table, which no one node owns.
            last = next(step.label for step in reversed(self._script.steps) if step.label)
            raise attributed(error, f"the native kernels up to {last}") from error

    def timed(self, *inputs: Array) -> tuple[list[Array], list[Span]]:
        """For profiles. It goes back to Python after each kernel."""
        clock: list[int] = []
        results, program = self(*inputs, clock=clock), self._program(inputs)
        counts = pairwise(accumulate((step.node_count for step in self._script.steps), initial=0))
        spans = []
        for stretch, nodes, times in zip(program.stretches, counts, pairwise(clock), strict=True):
            if stretch.start < stretch.stop:
                # The first argument is the packed weights. A copy of a result belongs to the region's last node.
                read, written = (
                    [program.shapes[at] for at in side] for side in (stretch.arguments[1:], stretch.results)
                )
                shapes = (read, written) if nodes[0] < nodes[1] else ((), ())
                spans.append(Span(range(min(nodes[0], nodes[1] - 1), nodes[1]), *times, *shapes))
        return results, spans

    def _program(self, inputs: Sequence[Array]) -> Program:
        signature: list[Hashable] = [*map(_form, inputs)]
        for position in self._host_positions:
            signature[position] = content_key(inputs[position], most_elements=inf)
        latest = self._latest
        if latest is None or latest[0] != signature:
            key = (self._identity, *signature)
            latest = self._latest = signature, self._shared.recordings.get(key) or self._record(key, inputs)
        return latest[1]

    def _record(self, key: Hashable, inputs: Sequence[Array]) -> Program:
        tracer, threads = Tracer(self._shared), self._shared.settings.threads
        known = [
            Known.of(x.copy()) if by_value else Known(Form.of(x))
            for x, by_value in zip(inputs, self._by_value, strict=True)
        ]
        for blueprint in self._blueprints:
            if program := blueprint.program(known, tracer, threads):
                break
        else:
            blueprint = Blueprint(self._script, known, tracer)
            program = blueprint.program(known, tracer, threads)
            assert program is not None
        self._blueprints = list(dict.fromkeys([blueprint, *self._blueprints]))[:_MOST_BLUEPRINTS]
        keyed = sum(200 + (0 if x.array is None else x.array.nbytes) for x in known)
        self._shared.keep(key, program, program.arrays, extra_bytes=keyed + 100 * len(program.shapes))
        return program


def evaluate(
    function: Callable[..., Tensor], arrays: Sequence[Array | None], signature: int, shared: Resources
) -> Array:
    """Records `function` on arrays and runs it once. This is how weights are packed at load."""
    given = {slot: array for slot, array in enumerate(arrays) if array is not None}
    slots = range(len(arrays))
    step = Step(
        signature, lambda *tensors: [function(*tensors)], slots, [False] * len(slots), [len(slots)], label="packing"
    )
    script = Script([step], [None] * (len(slots) + 1), list(given), step.outputs)
    return Region(script, shared)(*given.values())[0]
