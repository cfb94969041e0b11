"""`arrayort bench`."""

import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack, closing, suppress
from math import inf
from typing import Any

import numpy as np

from arrayort.api.providers import default_provider_names
from arrayort.comparison.contestants import Contestant, Session, Values, contestants_named, outputs_of
from arrayort.comparison.differences import Tolerance
from arrayort.comparison.subject import Subject
from arrayort.errors import blaming
from arrayort.reports.text import Bar, Cell, duration, table
from arrayort.tools import Exit, ProviderError
from arrayort.tools.arguments import add_inputs, add_model, feeds_of, model_of, options_of
from arrayort.tools.providers import require
from arrayort.tools.text import print_json, print_row, signature

_BURST_SECONDS = 0.2
_REST_SECONDS = 0.15  # For the threads of one contestant, which spin after a run, to leave the cores to the next.


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser, "those to time, each on its own, which may include onnxruntime")
    add_inputs(parser)
    parser.add_argument("--seconds", type=_seconds, default=2.0, metavar="X", help="for each provider (default: 2)")


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(text)) < inf:
            return seconds
    raise ArgumentTypeError(f"expected a positive number, not {text!r}")


class _Runner:
    def __init__(self, contestant: Contestant, session: Session, feeds: Values, load_seconds: float) -> None:
        self._label, self._session, self._feeds, self._load_seconds = contestant.label, session, feeds, load_seconds
        started = time.perf_counter()
        self.outputs = outputs_of(session, feeds)
        self._first_seconds = time.perf_counter() - started
        self._times: list[float] = []
        self.spent = 0.0

    def burst(self, seconds: float) -> None:
        self._session.run(None, self._feeds)  # Wakes the threads and refills the caches.
        goal = self.spent + seconds
        while self.spent < goal:
            started = time.perf_counter()
            self._session.run(None, self._feeds)
            self._times.append(time.perf_counter() - started)
            self.spent += self._times[-1]

    def figures(self, first: "_Runner") -> dict[str, Any]:
        fastest, median, slow = np.percentile(self._times, [0, 50, 90]).tolist()
        return {
            "provider": self._label,
            "runs": len(self._times),
            "median_seconds": median,
            "min_seconds": fastest,
            "p90_seconds": slow,
            "first_run_seconds": self._first_seconds,
            "load_seconds": self._load_seconds,
            "speed": float(np.median(first._times)) / median,
            "agrees": all(Tolerance().difference(k, v, first.outputs[k]).agrees for k, v in self.outputs.items()),
        }


def main(arguments: Namespace) -> int:
    contestants = contestants_named(arguments.providers or arguments.loaded or default_provider_names() or "cpu")
    require(contestants)
    path, options = model_of(arguments), options_of(arguments)
    feeds, origin = feeds_of(arguments, Subject(path, options).session)
    runners = []
    with ExitStack() as sessions:
        for contestant in contestants:
            started = time.perf_counter()
            session = sessions.enter_context(closing(contestant.open(path, options)))
            load_seconds = time.perf_counter() - started
            if reason := contestant.idle_reason(session):
                raise ProviderError(f"{contestant.label} took no node: {reason}")
            with blaming(f"{contestant.label} cannot run {path} on the inputs ({origin})"):
                runners.append(_Runner(contestant, session, feeds, load_seconds))
        # In turns, so that a change in the machine's load meets all alike.
        while unfinished := [runner for runner in runners if runner.spent < arguments.seconds]:
            for runner in unfinished:
                time.sleep(_REST_SECONDS if len(runners) > 1 else 0)
                runner.burst(min(_BURST_SECONDS, arguments.seconds))
    results = [runner.figures(runners[0]) for runner in runners]
    if arguments.json:
        print_json(model=str(path), inputs=origin, results=results)
    else:
        print_row("model", str(path))
        print_row("inputs", origin, *(signature(name, feed) for name, feed in feeds.items()))
        print(f"\n{_table(results)}")
    return Exit.SUCCESS


def _table(results: list[dict[str, Any]]) -> str:
    times = {"median": "median", "min": "fastest", "p90": "90% within", "first_run": "first run", "load": "load"}
    best = max(result["speed"] for result in results)
    rows: list[list[Cell]] = [
        [
            result["provider"],
            result["runs"],
            *(duration(result[f"{key}_seconds"]) for key in times),
            Bar(result["speed"] / best, f"{result['speed']:.2f}"),
            "" if result is results[0] else "agree" if result["agrees"] else "DIFFER: see `arrayort compare`",
        ]
        for result in results
    ]
    shown = None if len(results) > 1 else -2
    return table(["provider", "runs", *times.values(), "speed", "outputs"][:shown], [row[:shown] for row in rows])
