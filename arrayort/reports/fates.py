"""From the loader's, the optimiser's and the partitioner's records to one entry for each node of the model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from arrayort.eps.devices import HOST_MEMORY, OrtEpDevice
from arrayort.graph.provenance import Fate, Origin, Rewrite
from arrayort.partition.records import Assignment, Records


@dataclass(frozen=True)
class Operation:
    """A node as it runs, after all rewrites."""

    name: str
    op_type: str
    provider: str
    device: str
    kernel: str
    layout: str
    step: int
    declined: dict[str, str]  # Reasons, by earlier provider.
    kernel_note: str | None  # Why its own provider has no tuned kernel for it.


@dataclass(frozen=True)
class ExplainedNode:
    name: str
    domain: str
    op_type: str
    outputs: list[str]
    within: int | None  # The position of the node whose body or function it is in.
    fate: Fate
    into: str | None
    rules: list[str]
    operation: Operation | None  # The one that does its work, if any is left to do.
    other_operations: list[Operation]


@dataclass(frozen=True)
class ExplainedCopy:
    value: str
    source: str
    target: str
    at_load: bool
    before_step: int


class Account:
    def __init__(self, records: Records, devices: Mapping[str, Sequence[OrtEpDevice]]) -> None:
        self._devices = devices
        operations = {assignment: self._operation(assignment) for assignment in records.assignments}
        parts: dict[Origin, list[Assignment]] = defaultdict(list)
        for assignment in records.assignments:
            for origin in assignment.origins:
                parts[origin].append(assignment)
        positions: dict[Origin | None, int] = {origin: at for at, origin in enumerate(records.origins)}
        principals = records.principals()

        def explained(origin: Origin) -> ExplainedNode:
            principal = principals.get(origin)
            fate, into, rules = _while_running(origin, principals) if principal else _when_gone(origin)
            others = [operations[part] for part in parts[origin] if part is not principal]
            identity = origin.name, origin.domain, origin.op_type, list(origin.outputs), positions.get(origin.owner)
            return ExplainedNode(*identity, fate, into, rules, operations[principal] if principal else None, others)

        self.operations = list(operations.values())
        self.added = [operation for assignment, operation in operations.items() if assignment.is_added]
        self.nodes = list(map(explained, records.origins))
        self.copies = [
            ExplainedCopy(t.value, self._label(t.source), self._label(t.target), t.at_load, t.before_claim)
            for t in records.transfers
        ]
        self.device_inputs, self.device_outputs = (
            {name: self._label(device) for name, device in ports.items() if device.memory != HOST_MEMORY}
            for ports in (records.inputs, records.outputs)
        )

    def _operation(self, a: Assignment) -> Operation:
        earlier = {provider: reason for provider, reason in a.declined.items() if provider != a.provider}
        place = a.provider, self._label(a.device), a.kernel, a.layout.name, a.claim
        return Operation(a.name, a.op_type, *place, earlier, a.declined.get(a.provider))

    def _label(self, device: OrtEpDevice | None) -> str:
        """Such as "cuda:1". A device without memory of its own goes by its kind and its place in the provider."""
        if device is None:
            return "host"
        label = str(device.memory)
        if device.memory == HOST_MEMORY:
            siblings = self._devices.get(device.ep_name, ())
            label = f"{device.device.type.name.lower()}:{siblings.index(device) if device in siblings else 0}"
        return label + " (virtual)" * device.device.is_virtual


def _while_running(origin: Origin, principals: Mapping[Origin, Assignment]) -> tuple[Fate, str | None, list[str]]:
    """A rule may emit several nodes. That a lesser one was then folded, merged or removed is no news."""
    principal = principals[origin]

    def counts(rewrite: Rewrite) -> bool:
        if isinstance(rewrite.into, Origin):
            return principals.get(rewrite.into) is principal
        return rewrite.fate in (Fate.FUSED, Fate.REWRITTEN, Fate.INLINED)

    rewrites = list(filter(counts, origin.rewrites))
    for fate in (Fate.INLINED, Fate.MERGED, Fate.FUSED, Fate.REWRITTEN):
        if found := [rewrite for rewrite in rewrites if rewrite.fate is fate]:
            return fate, _named(found[-1].into) or principal.name, _rules(rewrites)
    return Fate.KEPT, None, []


def _when_gone(origin: Origin) -> tuple[Fate, str | None, list[str]]:
    if not origin.rewrites:  # It is in the body of a node that went, or in a branch that is never taken.
        return Fate.UNUSED, None, _when_gone(origin.owner)[2][-1:] if origin.owner else []
    *earlier, last = origin.rewrites
    last = next((rewrite for rewrite in earlier if rewrite.fate is Fate.INLINED), last)
    leading = [] if last.fate is Fate.INLINED else [r for r in earlier if r.fate in (Fate.FUSED, Fate.REWRITTEN)]
    return last.fate, _named(last.into), _rules([*leading, last])


def _named(into: Origin | str) -> str | None:
    return into.name if isinstance(into, Origin) else into or None


def _rules(rewrites: Sequence[Rewrite]) -> list[str]:
    return list(dict.fromkeys(rewrite.rule for rewrite in rewrites))
