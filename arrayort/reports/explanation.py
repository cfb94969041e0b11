"""What `session.explain()` gives."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from arrayort.eps.devices import HOST_MEMORY, OrtEpDevice
from arrayort.graph.provenance import Fate
from arrayort.partition.records import Records
from arrayort.reports import html, text
from arrayort.reports.fates import Account, ExplainedNode, Operation
from arrayort.reports.frames import dataframe
from arrayort.reports.members import Member, NodeSize, module_path
from arrayort.reports.profile import Profile
from arrayort.reports.summary import Section, headline, summaries, summary_text
from arrayort.reports.text import Cell

_FORMAT_VERSION = 1
_HOST = str(HOST_MEMORY)
_COLUMNS = (
    *("name", "domain", "op_type", "outputs", "within", "fate", "into", "rules", "runs_as", "provider", "device"),
    *("kernel", "layout", "step", "declined", "kernel_note", "other_operations"),
)


class Explanation:
    """Where each node of a model runs, or what became of it, and why. docs/explain.md describes the fields."""

    def __init__(
        self,
        records: Records,
        devices: Mapping[str, Sequence[OrtEpDevice]],
        sizes: Sequence[NodeSize] = (),
        profile: Profile | None = None,
    ) -> None:
        """`devices` has each provider's, in the providers' order, and `sizes` each node's."""
        self._providers, self._account, self._origins = list(devices), Account(records, devices), records.origins
        self._sizes = sizes or [NodeSize()] * len(records.origins)
        self._groups = profile.steps if profile else None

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

    def to_dataframe(self) -> Any:
        """A pandas table with a row for each node of the model."""
        rows = [
            _node_entry(node) | {"module": "/".join(m.module), "shape": m.shape, "weight_bytes": m.weight_bytes}
            for node, m in zip(self._account.nodes, self._members(), strict=True)
        ]
        return dataframe(rows, [*_COLUMNS, "module", "shape", "weight_bytes"]).astype(
            {"step": "Int64", "within": "Int64"}
        )

    def details(self) -> str:
        """Every node and copy, with nothing shortened. The summaries come last, where they stay in view."""
        sections = [section for section in (*self._details(), *self._summaries()) if section.rows]
        return "\n\n".join([*(f"{s.title}\n{text.table(s.headers, s.rows)}" for s in sections), self._headline()])

    def __repr__(self) -> str:
        """A summary that fits one screen."""
        return summary_text(self._headline(), self._summaries())

    def _repr_html_(self) -> str:
        from arrayort.reports.modules import ModuleTree
        from arrayort.reports.picture import partition_picture

        parts = [html.note(self._headline())]
        for title, headers, rows in (section for section in self._summaries() if section.rows):
            parts += [html.heading(title), html.first_rows(headers, rows, 20, "details()")]
        parts += [html.heading("Running order"), partition_picture(self._account, self._providers)]
        if self._account.operations:
            parts += [html.heading("Modules"), ModuleTree(self._members(), self._groups).html()]
        for title, headers, rows in (section for section in self._details() if section.rows):
            parts.append(html.folded(f"{title} ({len(rows):,})", html.first_rows(headers, rows, 1000, "details()")))
        return html.report("Where the model runs", *parts)

    def _members(self) -> list[Member]:
        members: list[Member] = []
        for node, origin, size in zip(self._account.nodes, self._origins, self._sizes, strict=True):
            module = module_path(node.name, node.outputs, origin.scopes)
            if not module and node.within is not None:
                module = (*members[node.within].module, members[node.within].name)
            kernel = node.operation.kernel if node.operation else None
            members.append(Member(node.name, node.op_type, module, kernel, *size))
        return members

    def _headline(self) -> str:
        return headline(self._account)

    def _summaries(self) -> list[Section]:
        return summaries(self._account, self._providers, self._groups or ())

    def _details(self) -> list[Section]:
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
            Section("Nodes", ["node", "operator", *place, "remarks"], nodes),
            Section("Added for a layout", ["node", "operator", *place], added),
            Section("Copies", ["value", "from", "to", "when"], copies),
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


def members_of(explanation: Explanation) -> list[Member]:
    """The model's nodes, each with its module, kernel and size."""
    return explanation._members()
