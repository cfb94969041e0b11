"""Runs a region's steps on what is known of their arguments, once for each distinct call."""

from collections.abc import Callable, Hashable, Sequence
from math import inf
from typing import Any, NamedTuple

from arrayort.array.protocol import Array
from arrayort.eps.cpu.pattern import Known, Pattern, content_key
from arrayort.eps.cpu.recorder import Recorder
from arrayort.eps.cpu.resources import Resources
from arrayort.eps.cpu.tensor import Buffer, Tensor


class Step(NamedTuple):
    """A function from slots to slots. A static one takes and gives arrays; any other, recorded tensors."""

    signature: int  # Equal for equal functions, throughout a session.
    function: Callable[..., Sequence[Any]]
    inputs: Sequence[int]
    by_value: Sequence[bool]  # For each input: whether its elements matter to a recording, or only its form.
    outputs: Sequence[int]
    is_static: bool = False
    label: str = ""
    node_count: int = 0


class Script(NamedTuple):
    """A region, with nothing of the graph."""

    steps: Sequence[Step]
    constants: Sequence[Array | None]  # By slot.
    inputs: Sequence[int]
    outputs: Sequence[int]


class Tracer:
    """For one recording. Kernels' patterns are also kept by the session, as many do not depend on what changed."""

    def __init__(self, shared: Resources) -> None:
        self._shared = shared
        self._patterns: dict[Hashable, Pattern] = {}
        self._offsets: dict[Any, Array] = {}

    def pattern(self, step: Step, arguments: Sequence[Known | None]) -> Pattern:
        """The same object for equal calls."""
        most = 256 if step.is_static else inf
        key = (
            step.signature,
            *[
                x and (content_key(x.array, most_elements=most) if by_value else x.form)
                for x, by_value in zip(arguments, step.by_value, strict=True)
            ],
        )
        if (pattern := self._patterns.get(key)) is None:
            pattern = self._patterns[key] = self._shared.recordings.get(key) or self._record(key, step, arguments)
        return pattern

    def _record(self, key: Hashable, step: Step, arguments: Sequence[Known | None]) -> Pattern:
        recorder = Recorder(self._shared.settings, self._offsets)
        given: list[Any] = []
        for number, (x, by_value) in enumerate(zip(arguments, step.by_value, strict=True)):
            if x is None or not by_value:
                given.append(x and Tensor(recorder, Buffer(input=number), *x.form))
            else:
                assert x.array is not None
                given.append(x.array if step.is_static else x.array.tolist())
        pattern = Pattern(recorder, len(given), step.function(*given))
        if not step.is_static:
            # Its structure takes several times the room of its words.
            self._shared.keep(key, pattern, [pattern.words, *pattern.constants], extra_bytes=8 * pattern.words.nbytes)
        return pattern
