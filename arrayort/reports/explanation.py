"""What `session.explain()` gives."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, NamedTuple

from arrayort.eps.devices import HOST_MEMORY, OrtEpDevice
from arrayort.graph.provenance import Fate
from arrayort.partition.records import Records
from arrayort.reports import html, text
from arrayort.reports.fates import Account, ExplainedNode, Operation
from arrayort.reports.picture import partition_picture
from arrayort.reports.text import Bar, Cell, counted

_FORMAT_VERSION = 1
_NAMED_OPERATORS = 4
_HOST = str(HOST_MEMORY)


class _Section(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: list[list[Cell]]


class Explanation:
    """Where each node of a model runs, or what became of it, and why. docs/explain.md describes the fields."""

    def __init__(self, records: Records, devices: Mapping[str, Sequence[OrtEpDevice]]) -> None:
        """`devices` has each provider's, in the providers' order."""
        self._providers, self._account = list(devices), Account(records, devices)

    def to_dict(self) -> dict[str, Any]:
        return {
            "version": _FORMAT_VERSION,
            "providers": list(self._providers),
            "nodes": list(map(_node_entry, self._account.nodes)),
            "added": list(map(asdict, self._account.added)),
            "copies": list(map(asdict, self._account.copies)),
            "device_inputs": dict(self._account.device_inputs),
            "device_outputs": dict(self._account.device_outputs),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __repr__(self) -> str:
        """The summaries come last, where a terminal leaves them in view."""
        sections = [section for section in (*self._details(), *self._summaries()) if section.rows]
        return "\n\n".join([*(f"{s.title}\n{text.table(s.headers, s.rows)}" for s in sections), self._headline()])

    def _repr_html_(self) -> str:
        parts = [html.note(self._headline()), partition_picture(self._account, self._providers)]
        for title, headers, rows in (section for section in self._summaries() if section.rows):
            parts += [html.heading(title), html.first_rows(headers, rows, 20)]
        for title, headers, rows in (section for section in self._details() if section.rows):
            parts.append(html.folded(f"{title} ({len(rows):,})", html.first_rows(headers, rows, 1000)))
        return html.report("Where the model runs", *parts)

    def _headline(self) -> str:
        account = self._account
        fates = Counter(node.fate for node in account.nodes)
        steps = len({operation.step for operation in account.operations})
        transposes = sum(operation.op_type == "Transpose" for operation in account.added)
        at_load = sum(copy.at_load for copy in account.copies)
        ends = f"{counted(len(account.device_inputs), 'input')} and {counted(len(account.device_outputs), 'output')}"
        return (
            f"{counted(len(account.nodes), 'node')}"
            f"{':' * bool(fates)}{','.join(f' {fates[fate]:,} {fate}' for fate in Fate if fates[fate])}. "
            f"{counted(len(account.operations), 'operation')} in {counted(steps, 'step')}, "
            f"with {counted(transposes, 'added transpose')}, "
            f"{counted(len(account.copies) - at_load, 'copy', 'copies')} in a run and {at_load:,} at load."
        ) + f" A run from the host also copies {ends}." * bool(account.device_inputs or account.device_outputs)

    def _summaries(self) -> list[_Section]:
        operations = self._account.operations
        kernels: dict[tuple[str, ...], list[Operation]] = defaultdict(list)
        refusals: dict[tuple[str, ...], list[Operation]] = defaultdict(list)
        untuned: dict[tuple[str, ...], list[Operation]] = defaultdict(list)
        for operation in operations:
            kernels[operation.provider, operation.device, operation.kernel].append(operation)
            for refusal in operation.declined.items():
                refusals[refusal].append(operation)
            if operation.kernel_note:
                untuned[operation.provider, operation.kernel_note].append(operation)

        def section(title: str, headers: list[str], groups: Mapping[tuple[str, ...], list[Operation]]) -> _Section:
            ranked = sorted(groups.items(), key=lambda group: (self._providers.index(group[0][0]), -len(group[1])))
            rows: list[list[Cell]] = [
                [*key, Bar(len(members) / len(operations), f"{len(members):,}"), _commonest(members)]
                for key, members in ranked
            ]
            return _Section(title, ["provider", *headers, "operations", "operators"], rows)

        return [
            section("Kernels", ["device", "kernel"], kernels),
            section("Declined", ["reason"], refusals),
            section("Without a tuned kernel", ["reason"], untuned),
        ]

    def _details(self) -> list[_Section]:
        account, place = self._account, ["step", "provider", "device", "kernel"]
        nodes: list[list[Cell]] = [
            [node.name, node.op_type, *_place(node.operation), "; ".join(_remarks(node))] for node in account.nodes
        ]
        added: list[list[Cell]] = [[each.name, each.op_type, *_place(each)] for each in account.added]
        copies: list[list[Cell]] = [
            [name, _HOST, device, "when fed from the host"] for name, device in account.device_inputs.items()
        ]
        copies += [[name, device, _HOST, "when fetched to the host"] for name, device in account.device_outputs.items()]
        copies += [
            [copy.value, copy.source, copy.target, "at load" if copy.at_load else f"before step {copy.before_step}"]
            for copy in sorted(account.copies, key=lambda copy: copy.at_load)
        ]
        return [
            _Section("Nodes", ["node", "operator", *place, "remarks"], nodes),
            _Section("Added for a layout", ["node", "operator", *place], added),
            _Section("Copies", ["value", "from", "to", "when"], copies),
        ]


def _node_entry(node: ExplainedNode) -> dict[str, Any]:
    entry: dict[str, Any] = asdict(node) | {"fate": str(node.fate)}
    operation = entry.pop("operation") or dict.fromkeys(field.name for field in fields(Operation)) | {"declined": {}}
    del operation["name"]
    return entry | {"runs_as": operation.pop("op_type")} | operation


def _place(operation: Operation | None) -> list[Cell]:
    if operation is None:
        return [""] * 4
    kernel = operation.kernel if operation.layout == "NCHW" else f"{operation.kernel} ({operation.layout})"
    return [operation.step, operation.provider, operation.device, kernel]


def _remarks(node: ExplainedNode) -> Iterable[str]:
    operation, rules = node.operation, f" by {', '.join(node.rules)}" if node.rules else ""
    match node.fate:
        case Fate.FUSED | Fate.REWRITTEN | Fate.MERGED if operation:
            yield f"{node.fate} into {operation.op_type} '{node.into}'{rules}"
        case Fate.FOLDED:
            yield f"folded into the constant '{node.into}'{rules}"
        case Fate.INLINED:
            yield f"replaced with the nodes of '{node.into}'{rules}"
        case Fate.UNUSED:
            yield f"unused, and dropped{rules}"
        case Fate.REMOVED:
            yield f"removed{rules}" + (f", as it equals '{node.into}'" if node.into else "")
    if operation:
        if others := {other.provider: None for other in node.other_operations if other.provider != operation.provider}:
            yield f"partly on {', '.join(others)}"
        yield from (f"{provider} declined: {reason}" for provider, reason in operation.declined.items())
        if operation.kernel_note:
            yield f"not tuned: {operation.kernel_note}"


def _commonest(operations: Sequence[Operation]) -> str:
    names = [name for name, _ in Counter(operation.op_type for operation in operations).most_common()]
    more = len(names) - _NAMED_OPERATORS
    return ", ".join(names[:_NAMED_OPERATORS]) + f" and {more} more" * (more > 0)
