"""A model's nodes, folded by the modules that its exporter named."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from arrayort.ops.registry import PartialShape
from arrayort.reports import html
from arrayort.reports.groups import GROUP, TimedGroup
from arrayort.reports.html import Markup, element
from arrayort.reports.members import Member, ModulePath
from arrayort.reports.text import Bar, byte_size, counted, duration, shape_text

_MOST_ROWS, _MOST_ROWS_OF_A_MODULE = 1200, 150  # A notebook must stay small.
_MOST_LOOSE_NODES, _OUTSIDE = 8, "(in no module)"  # More than these are folded too.
_MOST_OPEN_ROWS = 40
_INDENT = 14


@dataclass(eq=False)
class _Row:
    """A module with all that is within it, or a node, or a provider's group."""

    name: str
    detail: str = ""
    is_module: bool = False
    nodes: int = 0
    shape: PartialShape = None
    weight_bytes: int = 0
    seconds: float = 0.0
    rows: list[_Row] = field(default_factory=list)


class ModuleTree:
    def __init__(self, members: Sequence[Member], groups: Sequence[TimedGroup] | None = None) -> None:
        self._is_timed, self._root = groups is not None, _Row("", is_module=True)
        self._modules: dict[ModulePath, _Row] = {(): self._root}
        self._has_sizes = any(member.shape is not None or member.weight_bytes for member in members)
        self._seconds = sum(group.seconds for group in groups or ())  # With the copies, which are in no module.
        seconds, claimed = _times(members, groups or ())
        loose = sum(not member.module and member.kernel is not None for member in members)
        outside = (_OUTSIDE,) * (loose > _MOST_LOOSE_NODES)
        for member in members:
            own = seconds.pop(member.name, 0.0)
            name = member.name.rpartition("/")[2]
            detail = ": ".join(filter(None, (member.op_type * (member.op_type not in name), member.kernel)))
            row = _Row(name, detail, False, 1, member.shape, member.weight_bytes, own)
            runs = member.kernel is not None
            self._add(member.module or outside, row, is_listed=runs or member.weight_bytes >= 1024, gives_shape=runs)
        for path, row in claimed:
            self._add(path, row, is_listed=True, gives_shape=False)

    def _add(self, path: ModulePath, row: _Row, *, is_listed: bool, gives_shape: bool) -> None:
        for depth in range(len(path) + 1):
            if path[:depth] not in self._modules:
                self._modules[path[:depth]] = _Row(path[depth - 1], is_module=True)
                self._modules[path[: depth - 1]].rows.append(self._modules[path[:depth]])
            module = self._modules[path[:depth]]
            module.nodes += row.nodes
            module.weight_bytes += row.weight_bytes
            module.seconds += row.seconds
            if gives_shape:
                module.shape = row.shape
        if is_listed:
            module.rows.append(row)

    def html(self) -> Markup:
        shown, room, waiting = dict[_Row, list[_Row]](), _MOST_ROWS, deque([self._root])
        while waiting:  # Breadth first, so that a large model loses its finest rows and not its last layers.
            module = waiting.popleft()
            rows = _innermost(module)[1].rows if module is not self._root else module.rows
            heaviest = sorted(rows, key=lambda row: (-row.seconds, not row.is_module, -row.weight_bytes))
            kept = set(heaviest[: min(room, _MOST_ROWS_OF_A_MODULE)])
            shown[module], room = [row for row in rows if row in kept], room - len(kept)
            waiting += [row for row in shown[module] if row.is_module]
        sizes, times = ["result", "weights"] * self._has_sizes, ["time", "share"] * self._is_timed
        header = self._line("div", "module or node", ["nodes", *sizes, *times], 0, "row head")
        return element("div", header, *self._children(self._root, self._root, shown, 0), class_="tree")

    def _children(self, module: _Row, inner: _Row, shown: dict[_Row, list[_Row]], depth: int) -> Iterable[Markup]:
        for row in shown[module]:
            if not row.is_module:
                label = element("span", row.name, " ", element("span", row.detail, class_="faint"))
                yield self._line("div", label, self._figures(row), depth, "row")
                continue
            name, innermost = _innermost(row)
            summary = self._line("summary", name, self._figures(row), depth, "row")
            is_chief = not depth and 2 * row.nodes > self._root.nodes and len(shown[row]) <= _MOST_OPEN_ROWS
            opened = {"open": ""} if is_chief else {}
            yield element("details", summary, *self._children(row, innermost, shown, depth + 1), **opened)
        if more := len(inner.rows) - len(shown[module]):
            yield self._line("div", f"and {more:,} more", [], depth, "row faint")

    def _figures(self, row: _Row) -> list[str]:
        figures = [f"{row.nodes:,}" if row.is_module else ""]
        if self._has_sizes:
            figures += [shape_text(row.shape), byte_size(row.weight_bytes) if row.weight_bytes else ""]
        if self._is_timed:
            share = row.seconds / (self._seconds or 1)
            figures += [duration(row.seconds), html.content(Bar(share, f"{share:.1%}"))] if row.seconds else ["", ""]
        return figures

    def _line(self, tag: str, name: str, figures: Sequence[str], depth: int, kind: str) -> Markup:
        columns = ["n", *["s", "n"] * self._has_sizes, *["n", "m"] * self._is_timed]
        cells = (element("span", text, class_=column) for text, column in zip(figures, columns, strict=False))
        first = element("span", name, class_="name", style=f"padding-left:{(depth + 1) * _INDENT}px")
        return element(tag, first, *cells, class_=kind)


def _innermost(module: _Row) -> tuple[str, _Row]:
    """A module that holds only one other shares its row."""
    names = [module.name]
    while len(module.rows) == 1 and module.rows[0].is_module:
        module = module.rows[0]
        names.append(module.name)
    return "/".join(names), module


def _times(
    members: Sequence[Member], groups: Iterable[TimedGroup]
) -> tuple[dict[str, float], list[tuple[ModulePath, _Row]]]:
    """A kernel's time by its chief node's name; and each provider's group, with the module that holds all of it."""
    by_name = {member.name: member for member in reversed(members)}
    seconds: dict[str, float] = {}
    claimed = []
    for group in groups:
        own = [by_name[name] for name in group.nodes if name in by_name]
        if own and group.op_type == GROUP:
            levels = zip(*(member.module for member in own), strict=False)
            path = tuple(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
            first, last = ((*end.module, end.name.rpartition("/")[2])[len(path)] for end in (own[0], own[-1]))
            name = f"group of {counted(len(group.nodes), 'node')}"
            claimed.append((path, _Row(name, f"from {first} to {last}", seconds=group.seconds)))
        elif own:
            # A fusion also absorbs distant nodes, such as those of attention's mask.
            counts = Counter(member.module for member in own)
            chief = max(own, key=lambda member: (member.op_type == group.op_type, counts[member.module]))
            seconds[chief.name] = seconds.get(chief.name, 0.0) + group.seconds
    return seconds, claimed
