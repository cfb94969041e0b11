"""A comparison as text, HTML, JSON and JUnit."""

import json
from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any
from xml.etree import ElementTree

from arrayort.comparison.differences import Difference
from arrayort.comparison.findings import Divergence, ProviderResult, Status
from arrayort.reports import html, text
from arrayort.reports.text import Bar, Cell, Figure, printable

_FORMAT_VERSION = 1
_SHOWN_OUTPUTS = 40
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
        return html.report(self.verdict, html.note(self._subject()), *tables, *map(html.note, self._remarks()))

    def to_dict(self) -> dict[str, Any]:
        return {"version": _FORMAT_VERSION, "passed": self.passed} | asdict(self, dict_factory=_json_fields)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_junit(self) -> str:
        """A test case for each provider. XML cannot hold control characters, so they are escapes."""
        model = printable(self.model)
        suite = ElementTree.Element("testsuite", name=f"arrayort compare {model}", tests=str(len(self.results)))
        for result in self.results:
            case = ElementTree.SubElement(suite, "testcase", classname=model, name=printable(result.provider))
            if not result.passed:
                message = printable(f"{result.status}: {result.explanation}")
                tag = _JUNIT_TAGS.get(result.status, "error")
                ElementTree.SubElement(case, tag, message=message).text = str(self)
        for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
        root = ElementTree.Element("testsuites")
        root.append(suite)
        ElementTree.indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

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
        return ["provider", "result", "nodes taken"], [[r.provider, r.status, _share(r)] for r in self.results]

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
    counts = Figure(f"{output.mismatched:,} of {output.size:,}")
    return [output.name, counts, output.max_error, float(output.rtol), float(output.atol), Bar(used, label)]


def _json_fields(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON has no infinity."""
    return {name: None if isinstance(value, float) and not isfinite(value) else value for name, value in fields}
