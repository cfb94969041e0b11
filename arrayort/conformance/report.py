"""A provider's conformance as text, JSON and JUnit."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import onnx

from arrayort.comparison.junit import Case, junit
from arrayort.reports.text import clipped, counted, printable, table

_JSON_VERSION = 1
_LONGEST_REASON = 300
_MOST_REASONS = 10


class Outcome(StrEnum):
    PASSED = "passed"  # The provider ran every node but shape arithmetic, and the results are right.
    DECLINED = "declined"  # It left some or all of the nodes to the CPU.
    WRONG = "wrong"
    CRASHED = "crashed"  # Loading or running raised an exception.
    SKIPPED = "skipped"  # The case can say nothing of the provider.


_FAULTS = (Outcome.WRONG, Outcome.CRASHED)
_JUNIT_TAGS = {Outcome.PASSED: "", Outcome.WRONG: "failure", Outcome.CRASHED: "error"}


class Verdict(NamedTuple):
    name: str
    operator: str
    outcome: Outcome
    reason: str


@dataclass(frozen=True, repr=False)
class Conformance:
    """True if no case was wrong and none crashed."""

    provider: str
    cases: tuple[Verdict, ...]

    def __bool__(self) -> bool:
        return not any(case.outcome in _FAULTS for case in self.cases)

    @property
    def counts(self) -> dict[str, int]:
        """By outcome."""
        return _counts(self.cases)

    @property
    def operators(self) -> dict[str, dict[str, int]]:
        """The counts for each operator."""
        grouped = defaultdict(list)
        for case in self.cases:
            grouped[case.operator].append(case)
        return {operator: _counts(tuple(cases)) for operator, cases in sorted(grouped.items())}

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": _JSON_VERSION,
            "provider": self.provider,
            "onnx": onnx.__version__,
            "conforms": bool(self),
            "counts": self.counts,
            "operators": self.operators,
            "cases": [case._asdict() | {"outcome": case.outcome.value} for case in self.cases],
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def to_junit(self) -> str:
        cases = [Case(c.name, _JUNIT_TAGS.get(c.outcome, "skipped"), f"{c.outcome}: {c.reason}") for c in self.cases]
        return junit(self.provider, cases, "", "conformance")

    def __repr__(self) -> str:
        rows = [[name, *(n or "" for n in counts.values())] for name, counts in self.operators.items()]
        reasons = Counter(c.reason.partition(": ")[2] for c in self.cases if c.outcome is Outcome.DECLINED)
        declined = [_line(f"declined {count}: {reason}") for reason, count in reasons.most_common(_MOST_REASONS)]
        faults = [_line(f"{c.outcome} {c.name}: {c.reason}") for c in self.cases if c.outcome in _FAULTS]
        totals = ", ".join(f"{count} {outcome}" for outcome, count in self.counts.items())
        summary = _line(f"{self.provider} on {counted(len(self.cases), 'case')} of onnx {onnx.__version__}: {totals}")
        parts = [table(["operator", *Outcome], rows), "\n".join(declined), "\n".join(faults), summary]
        return "\n\n".join(filter(None, parts))


def _counts(cases: tuple[Verdict, ...]) -> dict[str, int]:
    found = Counter(case.outcome for case in cases)
    return {outcome.value: found[outcome] for outcome in Outcome}


def _line(text: str) -> str:
    return clipped(printable(" ".join(text.split())), _LONGEST_REASON)
