"""A region: groups that run as one call, recorded once for each set of input forms."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import pairwise
from math import inf
from operator import attrgetter
from typing import Any

from arrayort.array.overwriting import OVERWRITABLE
from arrayort.array.protocol import Array
from arrayort.compiler.blueprint import Blueprint, Script
from arrayort.compiler.fragment import Facts, content_key
from arrayort.compiler.operations import OMITTED, Argument, Group, Operation, Role
from arrayort.compiler.reporting import Note, Span
from arrayort.compiler.session import Compiler, Replay
from arrayort.compiler.tensor import Form
from arrayort.compiler.tracer import Stuck, Tracer
from arrayort.errors import attributed
from arrayort.limits import largest_tensor, tensors_limited_to

_MOST_BLUEPRINTS = 4
_FACTS_BYTES, _SUMMARY_BYTES = 200, 400
_form = attrgetter("dtype", "shape", "strides", "__class__")  # The class shows whether an input is an Overwritable.


def _has_form(x: Any, form: Any) -> bool:
    """Whether `x` has this dtype, shape, class and strides. Strides of axes of size 1 are ignored."""
    dtype, shape, strides, kind = form
    if type(x) is not kind or (x.dtype, x.shape) != (dtype, shape):
        return False
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, x.strides, strict=True))


class Region:
    def __init__(self, script: Script, compiler: Compiler) -> None:
        self.script, self._compiler, self._identity = script, compiler, object()
        by_value = {held.slot for group in script.groups for held in group.arguments if held.role is Role.VALUE}
        self._by_value = [position for position, slot in enumerate(script.inputs) if slot in by_value]
        self._blueprints: list[Blueprint] = []  # The blueprint that fitted last comes first.
        # The latest signature and replay. They are kept outside the cache, so that a recording too large for the cache
        # is still made only once.
        self._latest: tuple[list[Hashable], Replay] | None = None
        self._repeated: Replay | None = None  # The latest replay, if the run before used it too.

    @property
    def is_steady(self) -> bool:
        return not self._by_value and getattr(self._repeated, "has_direct", False)

    def latest_replay(self, inputs: Sequence[Array]) -> Any:
        """The latest run's, if it serves all inputs of these forms."""
        latest = self._latest
        return latest[1] if latest and not self._by_value and all(map(_has_form, inputs, latest[0])) else None

    def __call__(self, *inputs: Array, clock: list[int] | None = None) -> list[Array]:
        """Raises Stuck if a group cannot be traced."""
        try:
            return self._replay(inputs)(inputs, clock)
        except (MemoryError, OverflowError) as error:  # From the arena and the table, which no one node owns.
            last = self.script.groups[-1].lead.label
            raise attributed(error, f"the {self._compiler.name} kernels up to {last}") from error

    def timed(self, *inputs: Array) -> tuple[list[Array], list[Span]]:
        """Runs the region for a profile, returning to Python after each group to read the clock."""
        clock: list[int] = []
        results, recording = self(*inputs, clock=clock), self._replay(inputs).recording
        return results, [
            Span(group.positions, *times, *recording.summaries[stretch.fragment][1:])
            for group, stretch, times in zip(self.script.groups, recording.stretches, pairwise(clock), strict=True)
            if stretch.start < stretch.stop
        ]

    def _replay(self, inputs: Sequence[Array]) -> Replay:
        signature: list[Hashable] = [*map(_form, inputs)]
        for position in self._by_value:
            signature[position] = content_key(self._compiler.to_host(inputs[position]), most_elements=inf)
        latest = self._latest
        if latest is None or latest[0] != signature:
            key = (self._identity, *signature)
            self._repeated = None
            latest = self._latest = signature, self._compiler.cache.get(key) or self._record(key, inputs)
        else:
            self._repeated = latest[1]
        return latest[1]

    def _record(self, key: Hashable, inputs: Sequence[Array]) -> Replay:
        layouts = [*map(_form, inputs)]  # Many inputs may share a layout, as a decoder's caches do.
        distinct = {
            layout: Facts(Form.of(x), None, isinstance(x, OVERWRITABLE))
            for layout, x in dict(zip(layouts, inputs, strict=True)).items()
        }
        tracer, facts = Tracer(self._compiler), [distinct[layout] for layout in layouts]
        for position in self._by_value:
            facts[position] = Facts.of(self._compiler.to_host(inputs[position]).copy())
        for blueprint in self._blueprints:
            if recording := blueprint.recording(facts, tracer):
                break
        else:
            blueprint = Blueprint(self.script, facts, tracer)
            recording = blueprint.recording(facts, tracer)
            assert recording is not None
        self._blueprints = list(dict.fromkeys([blueprint, *self._blueprints]))[:_MOST_BLUEPRINTS]
        replay, keyed = self._compiler.replay(recording), sum([inputs[at].nbytes for at in self._by_value])
        extra_bytes = keyed + replay.held_bytes + _FACTS_BYTES * len(facts) + _SUMMARY_BYTES * len(recording.summaries)
        self._compiler.cache.keep(key, replay, [recording.table, *recording.constants], extra_bytes)
        return replay


def evaluate(
    compiler: Compiler, function: Callable[..., Any], arrays: Sequence[Array | None], settings: Mapping[str, Hashable]
) -> Array:
    """Records `function(xp, *arrays, **settings)`, which gives a tensor, and runs it once."""
    given = {slot: array for slot, array in enumerate(arrays, OMITTED + 1) if array is not None}
    arguments = [Argument(slot if slot in given else OMITTED) for slot in range(OMITTED + 1, len(arrays) + 1)]
    outputs = [len(arrays) + 1]

    def kernel(xp: Any, *inputs: Any) -> list[Any]:
        return [xp.from_tensor(function(xp, *inputs, **settings))]

    key = compiler.number((function, *settings.items()))
    operation = Operation(key, kernel, arguments, outputs, "preparing its weights", Note(""))
    region = Region(Script([Group([operation], outputs, (), compiler.number)], list(given), outputs), compiler)
    try:
        with tensors_limited_to(largest_tensor()):  # A rehearsal has lowered the limit.
            return region(*given.values())[0]
    except Stuck as stuck:
        raise stuck.cause from None
