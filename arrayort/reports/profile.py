"""Where the time of a session's runs went, from the trace that `end_profiling()` names."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from arrayort.reports import html, text
from arrayort.reports.text import Bar, Cell, Figure, counted, duration

_FORMAT_VERSION = 1
_SUFFIX = "_kernel_time"
_SHOWN_STEPS = 15
_MICROSECOND = 1e-6
_FIGURES = ("nodes", "time", "share", "GFLOP/s")  # A fused step has the operator of its first node only.


@dataclass(frozen=True)
class ProfiledStep:
    """Its figures are means for one run."""

    name: str
    op_type: str
    provider: str
    kernel: str
    nodes: list[str]  # The model's.
    calls: float
    seconds: float
    share: float  # Of the time of all steps.
    gflops: float | None  # None if its arithmetic is not counted.


class Profile:
    """Time, kernel and GFLOP/s for each step, the slowest first. docs/explain.md describes the fields."""

    def __init__(self, events: Iterable[Mapping[str, Any]]) -> None:
        """From the events of a Chrome trace, arrayort's or ONNX Runtime's."""
        runs, steps = [], defaultdict(list)
        for event in events:
            if (event.get("cat"), event.get("name")) == ("Session", "model_run"):
                runs.append(event["dur"] * _MICROSECOND)
            elif event.get("cat") == "Node" and event["name"].endswith(_SUFFIX):
                steps[_identity(event)].append(event)
        total = sum(event["dur"] for calls in steps.values() for event in calls)
        self.runs = len(runs)
        self.run_seconds = float(np.median(runs)) if runs else None
        self.steps = [_step(identity, calls, self.runs or 1, total) for identity, calls in steps.items()]
        self.steps.sort(key=lambda step: -step.seconds)

    @staticmethod
    def load(trace_path: str | os.PathLike[str]) -> Profile:
        if not os.fspath(trace_path):
            raise ValueError("there is no trace: set SessionOptions.enable_profiling before creating the session")
        try:
            return Profile(json.loads(Path(trace_path).read_bytes()))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{trace_path} is not a trace from end_profiling(): {error!r}") from error

    def to_dict(self) -> dict[str, Any]:
        steps = list(map(asdict, self.steps))
        return {"version": _FORMAT_VERSION, "runs": self.runs, "run_seconds": self.run_seconds, "steps": steps}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        tables = [text.table(*self._by_step()), text.table(*self._by_kernel())] if self.steps else []
        return "\n\n".join([*tables, self._headline()])

    def _repr_html_(self) -> str:
        if not self.steps:
            return html.report("Profile", html.note(self._headline()))
        kernels = html.heading("By kernel"), html.first_rows(*self._by_kernel(), _SHOWN_STEPS)
        steps = html.heading("By step"), html.first_rows(*self._by_step(), _SHOWN_STEPS)
        return html.report("Profile", html.note(self._headline()), *kernels, *steps)

    def _headline(self) -> str:
        runs = f"{counted(self.runs, 'run')} of {counted(len(self.steps), 'step')}"
        if self.run_seconds is None:
            return f"{runs}."
        return f"{runs}; the median run took {duration(self.run_seconds)}. The times of steps are means for one run."

    def _by_step(self) -> tuple[list[str], list[list[Cell]]]:
        longest = self.steps[0].share
        rows: list[list[Cell]] = [
            [s.name, s.op_type, _short(s.provider), s.kernel, *_figures([s], longest)] for s in self.steps
        ]
        return ["step", "operator", "provider", "kernel", *_FIGURES], rows

    def _by_kernel(self) -> tuple[list[str], list[list[Cell]]]:
        groups: dict[tuple[str, ...], list[ProfiledStep]] = defaultdict(list)
        for step in self.steps:
            groups[step.op_type, _short(step.provider), step.kernel].append(step)
        shares = {key: sum(step.share for step in steps) for key, steps in groups.items()}
        ranked = sorted(groups, key=lambda key: -shares[key])
        rows: list[list[Cell]] = [[*key, len(groups[key]), *_figures(groups[key], shares[ranked[0]])] for key in ranked]
        return ["operator", "provider", "kernel", "steps", *_FIGURES], rows


def _short(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider")


def _identity(event: Mapping[str, Any]) -> tuple[str, ...]:
    details = event.get("args", {})
    return event["name"].removesuffix(_SUFFIX), *(str(details.get(k, "")) for k in ("op_name", "provider", "kernel"))


def _step(identity: Sequence[str], calls: Sequence[Mapping[str, Any]], runs: int, total: float) -> ProfiledStep:
    name, op_type, provider, kernel = identity
    details = [call.get("args", {}) for call in calls]
    micros, flops = sum(call["dur"] for call in calls), sum(int(each.get("flops", 0)) for each in details)
    nodes = list(dict.fromkeys(str(node) for each in details for node in each.get("nodes", [name])))
    seconds, share = micros * _MICROSECOND, micros / total if total else 0.0
    gflops = flops / seconds / 1e9 if flops and seconds else None
    return ProfiledStep(name, op_type, provider, kernel, nodes, len(calls) / runs, seconds / runs, share, gflops)


def _figures(steps: Sequence[ProfiledStep], longest_bar: float) -> list[Cell]:
    seconds, share = sum(step.seconds for step in steps), sum(step.share for step in steps)
    work = sum(step.seconds * (step.gflops or 0) for step in steps)
    speed = Figure(f"{work / seconds:,.1f}" if work else "")
    return [
        sum(len(step.nodes) for step in steps),
        duration(seconds),
        Bar(share / (longest_bar or 1), f"{share:.1%}"),
        speed,
    ]
