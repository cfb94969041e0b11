"""The callable that runs a provider's claim on compiled nodes."""

from collections.abc import Callable, Sequence
from time import perf_counter_ns
from typing import Any

from arrayort.array.protocol import Array
from arrayort.compiler.blueprint import Script
from arrayort.compiler.operations import Operation
from arrayort.compiler.region import Region
from arrayort.compiler.reporting import Span
from arrayort.compiler.session import Direct
from arrayort.compiler.slots import Step, in_turn
from arrayort.compiler.stages import Stage, Staging
from arrayort.compiler.tracer import Stuck
from arrayort.errors import attributed
from arrayort.ops.control_flow import Cycle


class _Plan:
    """The regions and uncompiled operations that run a claim, in order. Usually there is just one region."""

    def __init__(
        self, stages: Sequence[Stage], staging: Staging, inputs: Sequence[int], earlier: "_Plan | None"
    ) -> None:
        self.stages, self._inputs, self._outputs = stages, inputs, staging.outputs
        # Regions that a cut leaves whole keep their recordings.
        kept = {tuple(x.script.groups): x for x in (earlier.parts if earlier else ()) if isinstance(x, Region)}
        joined = list(staging.joined(stages))
        if len(joined) == 1 and isinstance(joined[0], Script):
            joined = [Script(joined[0].groups, inputs, staging.outputs)]
        self.parts: list[Region | Operation] = [
            kept.get(tuple(x.groups)) or Region(x, staging.compiler) if isinstance(x, Script) else x for x in joined
        ]
        first, self._eagerly = self.parts[0], staging.compiler.eagerly
        self.run = first if len(joined) == 1 and isinstance(first, Region) else self.calling(self.function_of)

    def calling(self, function_of: Callable[[Any], Callable[..., Sequence[Any]]]) -> Callable[..., list[Array]]:
        slots = [part.script if isinstance(part, Region) else part for part in self.parts]
        steps = [Step(function_of(part), own.inputs, own.outputs) for part, own in zip(self.parts, slots, strict=True)]
        return in_turn(steps, self._inputs, self._outputs, {})

    def function_of(self, part: Region | Operation) -> Callable[..., Sequence[Any]]:
        return part if isinstance(part, Region) else self._eagerly(part)


class CompiledKernel:
    def __init__(self, stages: Sequence[Stage], staging: Staging, inputs: Sequence[int]) -> None:
        self._staging, self._inputs = staging, inputs
        self._plan = _Plan(stages, staging, inputs, None)

    def __call__(self, *inputs: Array) -> list[Array]:
        plan = self._plan
        try:
            return plan.run(*inputs)
        except Stuck as stuck:
            return self._run_around(stuck, plan, inputs)

    @property
    def is_steady(self) -> bool:
        """Whether the claim is one region that can be called directly, and whose last two runs had the same forms."""
        return isinstance(region := self._plan.run, Region) and region.is_steady

    def direct(self, inputs: Sequence[Array]) -> Direct | None:
        """A quicker form of this call for inputs of the same forms, if the provider has one."""
        replay = self._latest_replay(inputs)
        return replay.direct() if getattr(replay, "has_direct", False) else None

    def repeat(self, inputs: Sequence[Array], cycle: Cycle) -> tuple[int, list[Array]] | None:
        """As `Body.repeat`, with the positions of this kernel's inputs and results."""
        replay = self._latest_replay(inputs)
        return replay.repeat(inputs, cycle) if hasattr(replay, "repeat") else None

    def _latest_replay(self, inputs: Sequence[Array]) -> Any:
        return region.latest_replay(inputs) if isinstance(region := self._plan.run, Region) else None

    def _run_around(self, stuck: Stuck, plan: _Plan, inputs: Sequence[Array]) -> list[Array]:
        """Cuts the stuck group so that NumPy runs the operation which failed to trace, and runs again.

        The cuts are kept only if the run then succeeds, so that a bad input never slows later good inputs.
        """
        cuts = []
        while parts := self._staging.cut(stuck):
            cuts.append((parts, stuck))
            at = next(at for at, stage in enumerate(plan.stages) if stage is stuck.group)
            plan = _Plan([*plan.stages[:at], *parts, *plan.stages[at + 1 :]], self._staging, self._inputs, plan)
            try:
                results = plan.run(*inputs)
            except Stuck as again:
                stuck = again
                continue
            self._plan = plan
            for cut in cuts:
                self._staging.explain_cut(*cut)
            return results
        raise attributed(stuck.cause, (stuck.operation or stuck.group.lead).label) from stuck.cause

    def timed(self, *inputs: Array) -> tuple[list[Array], list[Span]]:
        spans: list[Span] = []

        def timing(part: Region | Operation) -> Callable[..., Sequence[Any]]:
            def function(*given: Any) -> Sequence[Any]:
                if isinstance(part, Region):
                    results, own = part.timed(*given)
                    spans.extend(own)
                    return results
                start, outputs = perf_counter_ns(), self._plan.function_of(part)(*given)
                shapes = ([getattr(x, "shape", None) for x in side] for side in (given, outputs))
                spans.append(Span(range(part.position, part.position + 1), start, perf_counter_ns(), *shapes))
                return outputs

            return function

        try:
            return self._plan.calling(timing)(*inputs), spans
        except Stuck:
            self(*inputs)
            return self.timed(*inputs)
