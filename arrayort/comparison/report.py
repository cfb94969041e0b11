"""A comparison as text, HTML, JSON and JUnit."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from math import isfinite
from typing import Any

from arrayort.comparison.differences import Difference
from arrayort.comparison.findings import LISTED_NODES, Divergence, ProviderResult, Status
from arrayort.comparison.junit import Case, junit
from arrayort.reports import html, text
from arrayort.reports.frames import dataframe
from arrayort.reports.text import Bar, Cell, FailedFigure, Failure, Figure, printable

_FORMAT_VERSION = 1
_SHOWN_OUTPUTS, _SHOWN_NODES = 40, 500
_JUNIT_TAGS = {Status.DIFFERS: "failure", Status.NOT_COMPARED: "skipped"}  # The others that do not pass are errors.


@dataclass(frozen=True, repr=False)
class Comparison:
    """True if it passed. The first of `results` is the reference's."""

    model: str
    inputs: str  # Where they came from.
    results: list[ProviderResult]
    notes: list[str]

    @property
    def passed(self) -> bool:
        return all(result.passed for result in self.results)

    @property
    def divergence(self) -> Divergence | None:
        """That of the first provider which has one."""
        return next(filter(None, (result.divergence for result in self.results)), None)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        tables = [text.table(headers, rows) for headers, rows in (self._providers(), self._outputs()) if rows]
        lines = "\n".join(map(printable, [*self._remarks(), self.verdict]))
        return "\n\n".join([printable(self._subject()), *tables, lines])

    def _repr_html_(self) -> str:
        tables = [html.first_rows(*table, _SHOWN_OUTPUTS) for table in (self._providers(), self._outputs()) if table[1]]
        remarks = map(html.remark, self._remarks())
        return html.report(
            self.verdict, html.note(self._subject()), *remarks, *tables, *self._node_lists(), passed=self.passed
        )

    def _node_lists(self) -> Iterator[str]:
        """The nodes that a remark only counts."""
        for found in (result.divergence for result in self.results):
            if found and len(found.nodes) > LISTED_NODES:
                nodes = html.first_rows(["node"], [[name] for name in found.nodes], _SHOWN_NODES, "divergence.nodes")
                yield html.folded(f"{found.provider}: all {len(found.nodes):,} nodes", nodes)

    def to_dataframe(self) -> Any:
        """A pandas table with a row for each output of each provider, and one for a provider without outputs."""
        rows = [
            {"provider": result.provider, "status": str(result.status)} | entry
            for result in self.results[self.results[0].passed :]
            for entry in [asdict(output) | {"agrees": output.agrees} for output in result.outputs]
            or [{"agrees": False, "detail": result.reason}]
        ]
        return dataframe(rows, ["provider", "status", "agrees", *(field.name for field in fields(Difference))])

    def to_dict(self) -> dict[str, Any]:
        return {"version": _FORMAT_VERSION, "passed": self.passed} | asdict(self, dict_factory=json_fields)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_junit(self) -> str:
        """A test case for each provider."""
        cases = [
            Case(r.provider, "" if r.passed else _JUNIT_TAGS.get(r.status, "error"), f"{r.status}: {r.explanation}")
            for r in self.results
        ]
        return junit(self.model, cases, str(self))

    def _subject(self) -> str:
        return f"{self.model}, on inputs {self.inputs}"

    @property
    def verdict(self) -> str:
        reference, *others = self.results
        if self.passed:
            verb = "agrees" if len(others) == 1 else "agree"
            return f"Passed: {', '.join(result.provider for result in others)} {verb} with {reference.provider}"
        problems = [result for result in self.results if not result.passed and result.status != Status.NOT_COMPARED]
        return "Failed: " + "; ".join(
            f"{r.provider} {'is ' * (r.status == Status.UNAVAILABLE)}{r.status}" for r in problems
        )

    def _remarks(self) -> list[str]:
        remarks = []
        for result in self.results:
            if wrong := next((output for output in result.outputs if not output.agrees), None):
                remarks.append(f"{result.provider}: output '{wrong.name}': {wrong.detail}.")
            if result.explanation:
                remarks.append(f"{result.provider}: {result.explanation}")
        return [*remarks, *self.notes]

    def _providers(self) -> tuple[list[str], list[list[Cell]]]:
        rows: list[list[Cell]] = [
            [r.provider, r.status if r.passed else Failure(r.status), _share(r)] for r in self.results
        ]
        return ["provider", "result", "operations taken"], rows

    def _outputs(self) -> tuple[list[str], list[list[Cell]]]:
        pairs = [(result.provider, output) for result in self.results for output in result.outputs]
        pairs.sort(key=lambda pair: pair[1].agrees)
        headers = ["provider", "output", "mismatched", "largest error", "rtol", "atol", "tolerance used"]
        return headers, [[provider, *_figures(output)] for provider, output in pairs]


def _share(result: ProviderResult) -> Cell:
    if result.nodes_taken is None or not result.nodes_total:
        return ""
    return Bar(result.nodes_taken / result.nodes_total, f"{result.nodes_taken:,} of {result.nodes_total:,}")


def _figures(output: Difference) -> list[Cell]:
    used = output.tolerance_used
    label = f"{used:.0%}" if output.agrees else f"{used:,.1f} times" if used < 1e6 else "exceeded"
    counts = (Figure if output.agrees else FailedFigure)(f"{output.mismatched:,} of {output.size:,}")
    return [
        output.name,
        counts,
        output.max_error,
        float(output.rtol),
        float(output.atol),
        Bar(used, label, not output.agrees),
    ]


def json_fields(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {name: None if isinstance(value, float) and not isfinite(value) else value for name, value in entries}
