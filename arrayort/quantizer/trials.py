"""Runs drafts of the quantised model beside the float one."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

import numpy as np
from onnx import ModelProto
from tqdm import tqdm

from arrayort.api.session import InferenceSession
from arrayort.eps.devices import CPU
from arrayort.graph.source import ModelSource
from arrayort.quantizer.assembly import assembled, with_switches
from arrayort.quantizer.feeds import Feeds, Spool
from arrayort.quantizer.forms import Forms
from arrayort.quantizer.layers import Layer
from arrayort.quantizer.measuring import Error, Metric
from arrayort.quantizer.methods import Method
from arrayort.quantizer.search import Choice, Plan

T = TypeVar("T")
_QUIET_SECONDS = 1
_TIMED_SECONDS, _LEAST_TIMED_RUNS, _MOST_TIMED_RUNS = 0.5, 3, 30


def on_cpu(model: ModelSource) -> InferenceSession:
    return InferenceSession(model, providers=[CPU])


def shown(items: Iterable[T], progress: bool, stage: str, total: int | None = None) -> Iterator[T]:
    """With a bar, if they take long."""
    switch: dict[str, Any] = {} if progress else {"disable": True}  # Without `disable`, tqdm heeds TQDM_DISABLE.
    return iter(tqdm(items, stage, total, leave=False, delay=_QUIET_SECONDS, **switch))


class Trials:
    def __init__(
        self,
        reference: InferenceSession,
        model: ModelProto,
        forms: Forms,
        feeds: Feeds,
        metric: Metric | None,
        folder: Path,
        progress: bool,
    ) -> None:
        self._reference, self._model, self._forms, self._feeds = reference, model, forms, feeds
        self._metric, self._progress = metric, progress
        held_out = shown(feeds.held_out, progress, "running the float model")
        self._expected = Spool(folder / "expected", (reference.run(None, feeds[number]) for number in held_out))

    def harms(self, methods: Mapping[Layer, Sequence[Method]], numbers: Sequence[int]) -> dict[Choice, Error]:
        """The error on these feeds with each choice alone, and all other layers in float32."""
        layers = shown(methods, self._progress, "rounding the weights")
        forms = {layer: [self._forms.of(layer, method) for method in methods[layer]] for layer in layers}
        harms = {(layer, method): Error(self._metric) for layer in methods for method in methods[layer]}
        model, switches = with_switches(self._model, forms)
        all_off = dict.fromkeys(switches.values(), np.array([False]))
        with on_cpu(model) as session:
            del model
            runs = ((feed, expected, choice) for feed, expected in map(self._with_outputs, numbers) for choice in harms)
            stage, total = "measuring each layer's harm", len(numbers) * len(harms)
            for feed, expected, choice in shown(runs, self._progress, stage, total):
                switch = {switches[self._forms.of(*choice)]: np.array([True])}
                harms[choice].add(expected, session.run(None, feed | all_off | switch))
        return harms

    def _with_outputs(self, number: int) -> tuple[dict[str, Any], list[Any]]:
        feed = self._feeds[number]
        return feed, self._reference.run(None, feed)

    def model(self, plan: Plan) -> ModelProto:
        changed = {layer: method for layer, method in plan.items() if method is not Method.FLOAT32}
        return assembled(self._model, {layer: self._forms.of(layer, method) for layer, method in changed.items()})

    def error(self, plan: Plan) -> Error:
        """On the held-out feeds."""
        error, kept = Error(self._metric), sum(method in (Method.FLOAT16, Method.FLOAT32) for method in plan.values())
        stage = f"trying {kept} of {len(plan)} layers in float"
        with on_cpu(self.model(plan)) as session:
            for place, number in enumerate(shown(self._feeds.held_out, self._progress, stage)):
                error.add(self._expected[place], session.run(None, self._feeds[number]))
        return error

    def seconds(self, quantized: InferenceSession) -> tuple[float, float]:
        """Of a run on one held-out feed, before and after. The sessions take turns, so that a busy spell hits both."""
        feed = self._feeds[self._feeds.held_out[len(self._feeds.held_out) // 2]]
        sessions = self._reference, quantized
        times: tuple[list[float], list[float]] = [], []
        while len(times[0]) < _LEAST_TIMED_RUNS or (
            sum(times[0]) < _TIMED_SECONDS and len(times[0]) < _MOST_TIMED_RUNS
        ):
            for session, seconds in zip(sessions, times, strict=True):
                session.run(None, feed)  # To bring its weights back into the cache.
                start = time.perf_counter()
                session.run(None, feed)
                seconds.append(time.perf_counter() - start)
        return median(times[0]), median(times[1])
