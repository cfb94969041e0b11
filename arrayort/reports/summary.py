"""The part of an explanation that fits one screen: what is slow or declined, and then what runs the rest."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arrayort.graph.provenance import Fate
from arrayort.reports import text
from arrayort.reports.fates import Account, Operation
from arrayort.reports.groups import GROUP, TimedGroup
from arrayort.reports.text import Bar, Cell, counted, duration, short_name

_SCREEN_LINES = 60
_NAMED_OPERATORS = 4
_SLOWEST = 5
_HEADLINE_LINES, _REASON_LINES = 3, 3
_HINT = "For every node: details() in Python, or --all on the command line."


class Section(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: list[list[Cell]]


def headline(account: Account) -> str:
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


def summaries(account: Account, providers: Sequence[str], groups: Sequence[TimedGroup]) -> list[Section]:
    """`groups` are a profile's, the slowest first."""
    operations = account.operations
    kernels: dict[tuple[str, ...], list[Operation]] = defaultdict(list)
    refusals: dict[tuple[str, ...], list[Operation]] = defaultdict(list)
    untuned: dict[tuple[str, ...], list[Operation]] = defaultdict(list)
    for operation in operations:
        kernels[operation.provider, operation.device, operation.kernel].append(operation)
        for refusal in operation.declined.items():
            refusals[refusal].append(operation)
        if operation.kernel_note:
            untuned[operation.provider, operation.kernel_note].append(operation)

    def section(title: str, headers: list[str], alike: Mapping[tuple[str, ...], list[Operation]]) -> Section:
        ranked = sorted(alike.items(), key=lambda entry: (providers.index(entry[0][0]), -len(entry[1])))
        rows: list[list[Cell]] = [
            [*key, Bar(len(members) / len(operations), f"{len(members):,}"), _commonest(members)]
            for key, members in ranked
        ]
        return Section(title, ["provider", *headers, "operations", "operators"], rows)

    slowest: list[list[Cell]] = [
        [g.name, _contents(g), short_name(g.provider), g.kernel, duration(g.seconds), text.Figure(f"{g.share:.1%}")]
        for g in groups[:_SLOWEST]
    ]
    return [
        Section("Slowest in the latest profile", ["group", "holds", "provider", "kernel", "time", "share"], slowest),
        section("Without a tuned kernel", ["reason"], untuned),
        section("Declined", ["reason"], refusals),
        section("Kernels", ["device", "kernel"], kernels),
    ]


def summary_text(headline: str, sections: Sequence[Section]) -> str:
    """The longest section gives up rows until all fit."""
    sections = [section for section in sections if section.rows]
    opening, counts = text.wrapped(headline, _HEADLINE_LINES), [min(len(s.rows), _SCREEN_LINES) for s in sections]
    while True:
        blocks = list(map(_block, sections, counts))
        whole = "\n\n".join([opening, *blocks, _HINT])
        if whole.count("\n") < _SCREEN_LINES:
            return whole
        counts[max(range(len(blocks)), key=lambda at: blocks[at].count("\n"))] -= 1


def _block(section: Section, count: int) -> str:
    """A reason is a sentence, which a table's cell would cut short."""
    rows = section.rows[:count]
    if "reason" in section.headers:
        lines = [
            text.wrapped(f"{provider}, {text.cell_text(number)} x {operators}: {reason}", _REASON_LINES, "  ")
            for provider, reason, number, operators in rows
        ]
    else:
        lines = [text.table(section.headers, rows, fitted=True)]
    more = len(section.rows) - count
    return "\n".join([section.title, *lines, *[f"  and {more:,} more"] * (more > 0)])


def _contents(group: TimedGroup) -> str:
    return counted(len(group.nodes), "node") if group.op_type == GROUP else group.label


def _commonest(operations: Sequence[Operation]) -> str:
    names = [name for name, _ in Counter(operation.op_type for operation in operations).most_common()]
    more = len(names) - _NAMED_OPERATORS
    return ", ".join(names[:_NAMED_OPERATORS]) + f" and {more} more" * (more > 0)
