"""The comparison from start to end."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from arrayort.api.options import SessionOptions
from arrayort.api.providers import DEFAULT_PROVIDERS_VARIABLE, default_provider_names
from arrayort.comparison.contestants import Contestant, Named, Values, contestants_named
from arrayort.comparison.diagnosis import Diagnosis
from arrayort.comparison.differences import Difference, Tolerance, is_inexact
from arrayort.comparison.findings import ProviderResult, Status
from arrayort.comparison.references import Reference
from arrayort.comparison.report import Comparison
from arrayort.comparison.search import Progress, searching
from arrayort.comparison.subject import NUMPY, Attempt, Inputs, Subject
from arrayort.eps.devices import CPU
from arrayort.errors import ERRORS, message_of
from arrayort.graph.source import ModelSource
from arrayort.samples import UsageError
from arrayort.samples.made_up import Sizes

_CPU = Contestant.named("cpu")
_FAILURES: tuple[type[Exception], ...] = (*ERRORS, MemoryError, OSError)  # The last is for a full disk.


def compare_providers(
    model: ModelSource,
    inputs: Inputs = None,
    providers: Sequence[Named] | str | None = None,
    *,
    reference: str | os.PathLike[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    sizes: Sizes | None = None,
    seed: int = 0,
    sess_options: SessionOptions | None = None,
    on_verdict: Callable[[Comparison], object] = lambda verdict: None,
    progress: Progress = lambda text: None,
) -> Comparison:
    """Compares each provider with the first, or with the saved `reference`. It raises only for a bad model or argument.

    `inputs` are feeds or the path of an input file. Without them seeded ones are made up, of the given `sizes`.
    `on_verdict` gets the comparison before the search for causes, and `progress` a line about each part of the work.
    """
    tolerance, contestants = Tolerance(rtol, atol), contestants_named(providers or default_provider_names())
    if len(contestants) < (2 if reference is None else 1):
        wanted = "two providers, such as cpu,cuda" if reference is None else "a provider"
        raise UsageError(f"a comparison needs {wanted}: name them, or set {DEFAULT_PROVIDERS_VARIABLE}")
    if (inputs is not None) + (reference is not None) + bool(sizes) > 1:
        raise UsageError("give inputs, or sizes for made-up ones, or a reference, which has its own inputs")
    subject, notes = Subject(model, sess_options), []
    if reference is None:
        choices, origin = subject.feeds(inputs, sizes or {}, seed)
        leader = contestants.pop(0)
        subject.session.close()  # Frees its weights.
        progress(f"running {leader.label}")
        first = subject.attempt(leader, choices)
        if inputs is None and first.feeds:
            origin += f" ({', '.join(f'{k} {list(v.shape)}' for k, v in first.feeds.items() if hasattr(v, 'shape'))})"
    else:
        leader, saved, origin = None, Reference.load(Path(reference), subject.session), f"from {reference}"
        first = Attempt(ProviderResult(f"{saved.provider} (saved)", Status.REFERENCE), saved.outputs, saved.feeds)
        subject.session.close()
        if saved.model_sha256 != subject.sha256():
            notes.append("The reference was saved from another model file.")
    judge = _Judge(subject, first, leader, tolerance, progress)
    attempts = list(map(judge.verdict, contestants))
    verdict = Comparison(subject.name, origin, [each.result for each in (first, *attempts)], notes + judge.notes)
    on_verdict(verdict)
    return replace(verdict, results=[first.result, *map(judge.explained, contestants, attempts)])


class _Judge:
    def __init__(
        self, subject: Subject, first: Attempt, leader: Contestant | None, tolerance: Tolerance, progress: Progress
    ) -> None:
        """`leader` made the `first` attempt, unless that was read from a file."""
        self._subject, self._first, self._leader, self._tolerance = subject, first, leader, tolerance
        self._progress = progress
        blank = [name for name, value in (first.outputs or {}).items() if _says_nothing(value)]
        self.notes = [f"The reference's outputs {blank} are empty or all NaN, which proves little."] * bool(blank)

    def verdict(self, contestant: Contestant) -> Attempt:
        """Its attempt, judged and without the outputs."""
        if self._first.outputs is None:
            reason = contestant.unavailable_reason()
            status = Status.UNAVAILABLE if reason else Status.NOT_COMPARED
            return Attempt(ProviderResult(contestant.label, status, reason or ""))
        self._progress(f"running {contestant.label}")
        attempt = self._subject.attempt(contestant, [self._first.feeds])
        if attempt.outputs is None:
            return attempt
        both_on_cpu = self._leader is not None and contestant.request.name == self._leader.request.name == CPU
        kernels = {*attempt.kernels.values(), *self._first.kernels.values()}
        if both_on_cpu and not any(kernel.startswith("native") for kernel in kernels):
            self.notes.append("No native kernel took a node, so cpu and numpy ran the same code.")
        outputs = self._differences(attempt.outputs)
        status = Status.AGREES if all(output.agrees for output in outputs) else Status.DIFFERS
        return Attempt(replace(attempt.result, status=status, outputs=outputs), kernels=attempt.kernels)

    def explained(self, contestant: Contestant, attempt: Attempt) -> ProviderResult:
        """The result of a `verdict`, with the node where it goes wrong."""
        result = attempt.result
        if result.status == Status.FAILED and attempt.kernels:
            return self._with_culprit(result, contestant)
        try:
            return self._traced(result, contestant, attempt) if result.status == Status.DIFFERS else result
        except _FAILURES as error:
            return replace(result, reason=f"The search for the first node that diverges failed: {message_of(error)}")

    def _with_culprit(self, failed: ProviderResult, contestant: Contestant) -> ProviderResult:
        """The node that ended a run may only have been given another's wrong shape or index."""
        feeds, outputs = self._first.feeds, list(self._first.outputs or ())
        with suppress(*_FAILURES):  # A node that fails alone too is named in the reason already.
            if leader := self._leader or self._stand_in():
                with searching(self._subject, feeds, outputs, self._progress) as search, TemporaryFile() as file:
                    diagnosis = Diagnosis(search, leader, contestant, self._tolerance, file)
                    return replace(failed, divergence=diagnosis.faulty_node())
        return failed

    def _differences(self, outputs: Values) -> list[Difference]:
        expected = self._first.outputs or {}
        return [self._tolerance.difference(name, outputs[name], value) for name, value in expected.items()]

    def _traced(self, result: ProviderResult, contestant: Contestant, attempt: Attempt) -> ProviderResult:
        if (leader := self._leader or self._stand_in()) is None:
            return replace(
                result, reason="Neither numpy nor cpu gives the saved outputs here, so no node can be named."
            )
        wrong = [output.name for output in result.outputs if not output.agrees]
        # Tracing undoes the reference's own fusions. If that ends the difference, the fault was there.
        roles = (leader, contestant, attempt.kernels), (contestant, leader, self._first.kernels)
        with searching(self._subject, self._first.feeds, wrong, self._progress) as search:
            for truth, suspect, kernels in roles:
                with TemporaryFile() as file:
                    if found := Diagnosis(search, truth, suspect, self._tolerance, file).divergence(wrong):
                        return replace(result, divergence=replace(found, kernel=kernels.get(found.node, "")))
        return replace(result, reason="The difference did not come again, so a provider's results vary between runs.")

    def _stand_in(self) -> Contestant | None:
        """A saved reference has no intermediates, but a provider that reproduces its outputs can give them."""
        for contestant in (NUMPY, _CPU):
            outputs = self._subject.attempt(contestant, [self._first.feeds]).outputs
            if outputs is not None and all(output.agrees for output in self._differences(outputs)):
                return contestant
        return None


def _says_nothing(value: object) -> bool:
    return isinstance(value, np.ndarray) and bool(not value.size or (is_inexact(value.dtype) and np.isnan(value).all()))


def write_reference(
    path: Path, subject: Subject, contestant: Contestant, inputs: Inputs, sizes: Sizes, seed: int
) -> ProviderResult:
    """Nothing is written unless the result has passed."""
    if inputs is not None and sizes:
        raise UsageError("give inputs, or sizes for made-up ones")
    attempt = subject.attempt(contestant, subject.feeds(inputs, sizes, seed)[0])
    if attempt.outputs is not None:
        Reference(contestant.label, subject.sha256(), attempt.feeds, attempt.outputs).save(path)
    return attempt.result
