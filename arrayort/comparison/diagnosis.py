"""Why two providers differ: a faulty node, a faulty fused kernel, random numbers, or rounding that adds up."""

from bisect import bisect_left
from collections import ChainMap, Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from arrayort.comparison.contestants import Contestant, Values
from arrayort.comparison.differences import Difference, Tolerance, is_inexact, magnitude
from arrayort.comparison.findings import Cause, Divergence
from arrayort.comparison.flips import is_flip, quantises
from arrayort.comparison.pieces import ALONE, Step
from arrayort.comparison.search import Search
from arrayort.comparison.spilling import SpilledValues

_ROUNDS = 6  # How often the search for a fused kernel goes on after a difference has proved to be rounding.
_PRUNED_UP_TO = 40  # Nodes. Each costs a load.
_FLIPPED_STEPS = 2  # A value and its zero point may each flip.
_CANCELLATION = 16  # Units in the last place of its terms by which a sum may be off.


class Diagnosis:
    """The reference's value at every node is the truth, and the suspect is asked about pieces of the model."""

    def __init__(
        self, search: Search, reference: Contestant, suspect: Contestant, tolerance: Tolerance, file: IO[bytes]
    ) -> None:
        """The truth is written to `file`."""
        self._search, self._pieces, self._reference, self._suspect = search, search.pieces, reference, suspect
        self._tolerance, self._fault_tolerance = tolerance, replace(tolerance, spares_rounding=True)
        steps = [step for step in self._pieces.steps if step.proto.op_type != "Constant"]
        self._truth = ChainMap(SpilledValues(file), search.feeds)
        for portion in search.portions(steps, f"tracing {reference.label}"):
            self._truth.update(search.evaluate(reference, self._pieces.joined(portion, _written(portion), self._truth)))
        # The suspect is given the reference's random numbers.
        self._steps = [step for step in steps if not step.is_random]
        self._groups_tried = 0
        self._quantisers = {step for step in self._steps if quantises(step.proto, self._pieces.model)}
        self._flipped: dict[str, Difference] = {}  # Results that are wrong only by a quantiser's step.

    def divergence(self, outputs: Sequence[str]) -> Divergence | None:
        """None if the suspect's `outputs` are the true ones after all."""
        steps, pieces = self._steps, self._pieces
        outputs = [name for name in _written(steps) if name in outputs]
        first = self._first_difference()
        if faulty := self.faulty_node(first):
            return faulty
        if fused := self._fused_fault(outputs):
            return fused
        at_outputs = self._wrong(self._ask(steps, outputs), self._tolerance) if outputs else []
        if at_outputs:
            if flip := self._first_flip(first):
                return replace(self._found(Cause.ROUNDING, flip, [], first), flipped_step=True)
            return self._found(Cause.ROUNDING, first or at_outputs[0], [], first)
        if drawing := next((step for step in pieces.steps if step.is_random), None):
            return Divergence(Cause.RANDOM, self._suspect.label, drawing.proto.name, drawing.proto.op_type)
        return None

    def faulty_node(self, first: Difference | None = None) -> Divergence | None:
        """It needs no run of the whole model. `first` is the earliest difference in one, if that is known."""
        portions = self._search.portions(self._steps, f"running each node alone on {self._suspect.label}")
        faults = [fault for portion in portions for fault in self._wrong_alone(portion)]
        culprits = [self._pieces.producers[fault.name] for fault in faults]
        return self._found(Cause.FAULTY_NODE, faults[0], culprits, first) if faults else None

    def _first_flip(self, first: Difference | None) -> Difference | None:
        """Once no fault is found: where a quantiser has made a step out of rounding, if the difference begins so."""
        if first is None and self._quantisers:  # Only the fused kernels of a whole run round differently enough.
            quantised = _written(step for step in self._steps if step in self._quantisers)
            first = next(iter(self._wrong(self._ask(self._steps, quantised), self._tolerance)), None)
        if first and (step := self._pieces.producers[first.name]) in self._quantisers:
            has_steps = step.proto.op_type.endswith("QuantizeLinear")
            is_scale = has_steps and first.name in step.writes[1:2]
            if not has_steps or (first.max_error <= _FLIPPED_STEPS and not is_scale):
                return first
        return next(iter(self._flipped.values()), None)

    def _only_flips(self, steps: Sequence[Step], wrong: Difference, actual: Any) -> bool:
        """Whether quantisers among `steps`, which are given the truth, account for their `actual` result."""
        if self._quantisers.isdisjoint(steps):
            return False
        self._search.progress(f"looking for a flipped step in '{steps[-1].proto.name}'")
        name, piece = wrong.name, self._pieces.joined(steps, [wrong.name], self._truth)
        if is_flip(
            actual, self._truth[name], piece, lambda nudged: self._search.evaluate(self._reference, nudged)[name]
        ):
            self._flipped[name] = wrong
        return name in self._flipped

    def _found(
        self, cause: Cause, difference: Difference, nodes: Iterable[Step], first: Difference | None
    ) -> Divergence:
        node = self._pieces.producers[difference.name].proto
        names = list(dict.fromkeys(step.proto.name for step in nodes))
        earliest = self._pieces.producers[first.name].proto.name if first else node.name
        return Divergence(cause, self._suspect.label, node.name, node.op_type, difference, names, earliest)

    def _ask(self, steps: Sequence[Step], names: Iterable[str]) -> Values:
        return self._search.evaluate(self._suspect, self._pieces.joined(steps, names, self._truth))

    def _first_difference(self) -> Difference | None:
        """The suspect goes on from its own values, so that its errors add up as in a run."""
        own = ChainMap[str, Any]({}, self._truth)
        readers = Counter(name for step in self._steps for name in step.reads)
        for portion in self._search.portions(self._steps, f"tracing {self._suspect.label}"):
            results = self._search.evaluate(self._suspect, self._pieces.joined(portion, _written(portion), own))
            if wrong := self._wrong(results, self._tolerance):
                return wrong[0]
            readers.subtract(name for step in portion for name in step.reads)
            own.maps[0] = results = {name: value for name, value in {**own.maps[0], **results}.items() if readers[name]}
        return None

    def _wrong(self, values: Values, tolerance: Tolerance) -> list[Difference]:
        differences = (self._difference(name, value, self._truth[name], tolerance) for name, value in values.items())
        return [difference for difference in differences if not difference.agrees]

    def _difference(self, name: str, actual: Any, expected: Any, tolerance: Tolerance) -> Difference:
        difference = tolerance.difference(name, actual, expected)
        if difference.agrees or not tolerance.spares_rounding or not isinstance(expected, np.ndarray):
            return difference
        return tolerance.difference(name, actual, expected, self._slack(self._pieces.producers[name], expected))

    def _slack(self, step: Step, expected: Any) -> float:
        """What a correct kernel may be off by, beyond the tolerance."""
        if not is_inexact(expected.dtype):
            return float(step.proto.op_type.startswith(("Q", "DynamicQuantize")))  # A tie may go either way.
        terms = [value for value in map(self._truth.get, step.reads) if isinstance(value, np.ndarray)]
        summed = [magnitude(value) for value in terms if value.size > expected.size and is_inexact(value.dtype)]
        accumulator = np.float64 if expected.dtype == np.float64 else np.float32
        return _CANCELLATION * float(np.finfo(accumulator).eps) * min(summed, default=0)

    def _wrong_alone(self, steps: Sequence[Step]) -> list[Difference]:
        results = self._search.evaluate(self._suspect, self._pieces.apart(steps, self._truth))
        results = {name.removesuffix(ALONE): value for name, value in results.items()}
        wrong, producers = self._wrong(results, self._fault_tolerance), self._pieces.producers
        return [each for each in wrong if not self._only_flips([producers[each.name]], each, results[each.name])]

    def _fused_fault(self, outputs: Sequence[str]) -> Divergence | None:
        """Asking for a value keeps its node from being fused. So this asks only for the ends of shorter models."""
        steps, start = self._steps, 0

        def leaving(end: int) -> list[str]:
            wanted = {*outputs, *(name for step in steps[end:] for name in step.reads)} - self._pieces.constants
            return [name for name in _written(steps[start:end]) if name in wanted]

        def is_wrong(end: int) -> bool:
            return self._goes_wrong(steps[start:end], leaving(end))

        for _ in range(_ROUNDS):
            if not is_wrong(len(steps)):
                break
            end = bisect_left(range(len(steps)), True, start + 1, key=is_wrong)
            results = self._ask(steps[start:end], leaving(end))
            for difference in self._wrong(results, self._fault_tolerance):
                name = difference.name
                if name in self._flipped or self._is_inherited(steps[start:end], name, results[name]):
                    continue
                group = self._group(steps[start:end], difference)
                if self._quantisers.isdisjoint(group) or not self._only_flips(
                    group, difference, self._ask(group, [name])[name]
                ):
                    return self._found(Cause.FUSED_KERNEL, difference, group, None)
            start = end
        return None

    def _goes_wrong(self, steps: Sequence[Step], names: list[str]) -> bool:
        self._groups_tried += 1
        self._search.progress(f"looking for a faulty fused kernel: try {self._groups_tried} ({len(steps):,} nodes)")
        return bool(names and self._wrong(self._ask(steps, names), self._fault_tolerance))

    def _is_inherited(self, steps: Sequence[Step], name: str, result: Any) -> bool:
        """Whether the reference gets `result` too, when it runs that node on the suspect's inputs."""
        last = self._pieces.producers[name]
        before = steps[: steps.index(last)]
        read = [each for each in _written(before) if each in last.reads and each not in self._pieces.constants]
        inputs = self._ask(before, read) if read else {}
        expected = self._search.evaluate(
            self._reference, self._pieces.joined([last], [name], self._truth.new_child(inputs))
        )
        return self._difference(name, result, expected[name], self._fault_tolerance).agrees

    def _group(self, steps: Sequence[Step], wrong: Difference) -> list[Step]:
        """The fewest of `steps` that still give the wrong value."""
        nearest, remaining = [self._pieces.producers[wrong.name]], set(steps)
        for step in nearest:  # It grows, breadth first.
            sources = [source for source in dict.fromkeys(self._pieces.sources(step)) if source in remaining]
            remaining.difference_update(sources)
            nearest += sources

        def suffice(group: Sequence[Step]) -> bool:
            members = set(group)
            return self._goes_wrong([step for step in steps if step in members], [wrong.name])

        group = nearest[: bisect_left(range(len(nearest)), True, 1, key=lambda count: suffice(nearest[:count]))]
        for step in reversed(group[1:]) if len(group) <= _PRUNED_UP_TO else ():
            if suffice(others := [member for member in group if member is not step]):
                group = others
        return [step for step in steps if step in group]


def _written(steps: Iterable[Step]) -> list[str]:
    return [name for step in steps for name in step.writes]
