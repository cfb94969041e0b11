"""The rows of a profile, from the events of a trace."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from arrayort.runtime.profiling import GROUP as GROUP

MICROSECOND = 1e-6
_SUFFIX = "_kernel_time"
_NAMED_OPERATORS = 3


@dataclass(frozen=True)
class TimedGroup:
    """Operations that one kernel call runs, and so are timed together. Its figures are means for one run."""

    name: str
    op_type: str  # Of the operation that leads it, or GROUP if a provider has not said which does.
    provider: str
    kernel: str
    nodes: list[str]  # The model's.
    calls: float
    seconds: float
    share: float  # Of the time of all groups.
    gflops: float | None  # None if its arithmetic is not counted.
    operators: list[str]  # Of all its operations, each once.

    @property
    def label(self) -> str:
        more = "+..." * (len(self.operators) > _NAMED_OPERATORS)
        return "group: " * (self.op_type == GROUP) + "+".join(self.operators[:_NAMED_OPERATORS]) + more


def timed_groups(events: Iterable[Mapping[str, Any]], runs: int) -> list[TimedGroup]:
    """In running order."""
    calls = defaultdict(list)
    for event in events:
        if event.get("cat") == "Node" and event["name"].endswith(_SUFFIX):
            calls[_identity(event)].append(event)
    total = sum(event["dur"] for own in calls.values() for event in own)
    return [_group(identity, own, runs, total) for identity, own in calls.items()]


def _identity(event: Mapping[str, Any]) -> tuple[str, ...]:
    details = event.get("args", {})
    return event["name"].removesuffix(_SUFFIX), *(str(details.get(k, "")) for k in ("op_name", "provider", "kernel"))


def _group(identity: Sequence[str], calls: Sequence[Mapping[str, Any]], runs: int, total: float) -> TimedGroup:
    name, op_type, provider, kernel = identity
    details = [call.get("args", {}) for call in calls]
    micros, flops = sum(call["dur"] for call in calls), sum(int(each.get("flops", 0)) for each in details)
    nodes = list(dict.fromkeys(str(node) for each in details for node in each.get("nodes", [name])))
    operators = list(dict.fromkeys(str(kind) for each in details for kind in each.get("operators", [op_type])))
    seconds, share = micros * MICROSECOND, micros / total if total else 0.0
    gflops = flops / seconds / 1e9 if flops and seconds else None
    figures = len(calls) / runs, seconds / runs, share, gflops
    return TimedGroup(name, op_type, provider, kernel, nodes, *figures, operators)
