"""Where the time of a session's runs went, from the trace that `end_profiling()` names."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from arrayort.reports import html, text
from arrayort.reports.frames import dataframe
from arrayort.reports.groups import MICROSECOND, TimedGroup, timed_groups
from arrayort.reports.members import Member, module_path
from arrayort.reports.text import Bar, Cell, Figure, counted, duration, short_name

_FORMAT_VERSION = 1
_SHOWN_GROUPS = 15
_FIGURES = ("nodes", "time", "share", "GFLOP/s")


class Profile:
    """Time, kernel and GFLOP/s for each group of nodes, the slowest first. docs/explain.md describes the fields."""

    def __init__(self, events: Iterable[Mapping[str, Any]]) -> None:
        """From the events of a Chrome trace, arrayort's or ONNX Runtime's."""
        events = list(events)
        runs = [e["dur"] * MICROSECOND for e in events if (e.get("cat"), e.get("name")) == ("Session", "model_run")]
        self.runs = len(runs)
        self.run_seconds = float(np.median(runs)) if runs else None
        groups = timed_groups(events, self.runs or 1)
        self.steps = sorted(groups, key=lambda group: -group.seconds)  # Version 1 of the JSON calls the groups so.
        # A trace has only the nodes' names. `profile_with` replaces these by fuller descriptions.
        names = dict.fromkeys(node for group in groups for node in group.nodes)
        self._members = [Member(name, "", module_path(name), "") for name in names]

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

    def to_dataframe(self) -> Any:
        """A pandas table with a row for each group."""
        return dataframe(map(asdict, self.steps), [field.name for field in fields(TimedGroup)])

    def __repr__(self) -> str:
        tables = [text.table(*self._by_group()), text.table(*self._by_kernel())] if self.steps else []
        return "\n\n".join([*tables, self._headline()])

    def _repr_html_(self) -> str:
        from arrayort.reports.modules import ModuleTree

        if not self.steps:
            return html.report("Profile", html.note(self._headline()))
        kernels = html.heading("By kernel"), html.first_rows(*self._by_kernel(), _SHOWN_GROUPS)
        is_nested = any(member.module for member in self._members)
        modules = (html.heading("By module"), ModuleTree(self._members, self.steps).html()) if is_nested else ()
        groups = html.heading("By group"), html.first_rows(*self._by_group(), _SHOWN_GROUPS)
        return html.report("Profile", html.note(self._headline()), *kernels, *modules, *groups)

    def _headline(self) -> str:
        runs = f"{counted(self.runs, 'run')} of {counted(len(self.steps), 'group')}"
        if self.run_seconds is None:
            return f"{runs}."
        return f"{runs}; the median run took {duration(self.run_seconds)}. The times of groups are means for one run."

    def _by_group(self) -> tuple[list[str], list[list[Cell]]]:
        longest = self.steps[0].share
        rows: list[list[Cell]] = [
            [g.name, g.label, short_name(g.provider), g.kernel, *_figures([g], longest)] for g in self.steps
        ]
        return ["group", "operators", "provider", "kernel", *_FIGURES], rows

    def _by_kernel(self) -> tuple[list[str], list[list[Cell]]]:
        alike: dict[tuple[str, ...], list[TimedGroup]] = defaultdict(list)
        for group in self.steps:
            alike[group.label, short_name(group.provider), group.kernel].append(group)
        shares = {key: sum(group.share for group in groups) for key, groups in alike.items()}
        ranked = sorted(alike, key=lambda key: -shares[key])
        rows: list[list[Cell]] = [[*key, len(alike[key]), *_figures(alike[key], shares[ranked[0]])] for key in ranked]
        return ["operators", "provider", "kernel", "groups", *_FIGURES], rows


def _figures(groups: Sequence[TimedGroup], longest_bar: float) -> list[Cell]:
    seconds, share = sum(group.seconds for group in groups), sum(group.share for group in groups)
    work = sum(group.seconds * (group.gflops or 0) for group in groups)
    return [
        len({node for group in groups for node in group.nodes}),
        duration(seconds),
        Bar(share / (longest_bar or 1), f"{share:.1%}"),
        Figure(f"{work / seconds:,.1f}" if work else ""),
    ]


def profile_with(events: Iterable[Mapping[str, Any]], members: list[Member]) -> Profile:
    """A profile that knows each node's module, operator and size, which a trace alone does not tell."""
    profile = Profile(events)
    profile._members = members
    return profile
