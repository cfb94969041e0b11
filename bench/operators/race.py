"""Races the cases, and tabulates each group, the mean, and what misses a target."""

import re
from collections.abc import Iterator
from contextlib import closing
from statistics import geometric_mean
from typing import Any

import numpy as np

from bench.operators import GROUPS
from bench.operators.agreement import compare
from bench.operators.case import Case
from bench.operators.runner import CaseError, Loaded, Runner
from bench.results import MISSED, Table

_MEAN_SPEED, _LEAST_SPEED, _LEAST_SPEED_ON_STRINGS = 1.5, 0.7, 0.5


def matching(pattern: str) -> dict[str, list[Case]]:
    """By group, the cases in whose name, or whose group's, the regular expression is found."""
    search = re.compile(pattern).search
    groups = {group: [c for c in cases if search(group) or search(c.name)] for group, cases in GROUPS.items()}
    return {group: cases for group, cases in groups.items() if cases}


def _load(case: Case, runners: tuple[Runner, Runner]) -> list[Loaded]:
    for runner in runners:
        runner.start_loading(case.name)
    replies = [runner.finish_loading() for runner in runners]
    if errors := [str(reply) for reply in replies if isinstance(reply, CaseError)]:
        raise CaseError("; ".join(errors))
    return [reply for reply in replies if isinstance(reply, Loaded)]


def _seconds(runners: tuple[Runner, Runner], rounds: int) -> np.ndarray:
    """A run's, as [runners, rounds]. The order alternates, so that drift favours neither."""
    seconds = np.empty((2, rounds))
    for number in range(rounds):
        for place in (1, 0) if number % 2 else (0, 1):
            with runners[1 - place].suspended():
                seconds[place, number] = runners[place].burst()
    return seconds


def _add_row(table: Table, case: Case, runners: tuple[Runner, Runner], rounds: int) -> None:
    target = _LEAST_SPEED_ON_STRINGS if case.on_strings else _LEAST_SPEED
    try:
        ours, theirs = _load(case, runners)
        seconds = _seconds(runners, rounds)
    except CaseError as failure:
        table.add(case.name, None, None, None, target, None, " ".join(str(failure).split()), speed=False)
        return
    error, agrees = compare(case, ours.outputs, theirs.outputs)
    speed = float(np.median(seconds[1] / seconds[0]))
    cells = *(np.median(seconds, 1) * 1e3), speed, target, error, ours.kernels
    table.add(case.name, *cells, speed=speed >= target, difference=agrees)


def _summary(rows_by_group: dict[str, list[dict[str, Any]]]) -> Table:
    columns = {"group": "", "cases": "d", "missing a target": "d", "speed": ".2f", "target": ".2f"}
    table = Table("Operators: geometric means", columns)

    def figures(rows: list[dict[str, Any]]) -> tuple[int, int, float | None]:
        speeds = [row["speed"] for row in rows if "speed" in row]
        return len(rows), sum(bool(row[MISSED]) for row in rows), geometric_mean(speeds) if speeds else None

    for group, rows in rows_by_group.items():
        table.add(group, *figures(rows))
    count, missing, mean = figures([row for rows in rows_by_group.values() for row in rows])
    table.add("all", count, missing, mean, _MEAN_SPEED, speed=mean is not None and mean >= _MEAN_SPEED)
    return table


def against_onnxruntime(groups: dict[str, list[Case]], runtime: str, threads: int, rounds: int) -> Iterator[Table]:
    columns = {"case": "", f"{runtime} ms": ".3g", "ONNX Runtime ms": ".3g", "speed": ".2f", "target": ".2f"}
    columns |= {"difference": ".0e", "run by": ""}
    rows_by_group = {}
    with closing(Runner(runtime, threads)) as ours, closing(Runner("onnxruntime", threads)) as peer:
        for group, cases in groups.items():
            table = Table(f"Operators: {group}", columns)
            for case in cases:
                _add_row(table, case, (ours, peer), rounds)
            rows_by_group[group] = table.rows
            yield table
    if missing := [row for rows in rows_by_group.values() for row in rows if row[MISSED]]:
        yield Table("Operators that miss a target", columns, sorted(missing, key=lambda row: row.get("speed", 0)))
    yield _summary(rows_by_group)
