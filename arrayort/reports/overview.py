"""How a session shows itself."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Protocol

from arrayort.ops.registry import Dimension
from arrayort.partition.records import Records
from arrayort.reports import html, text
from arrayort.reports.text import Bar, Cell, byte_size, counted, printable

_SHOWN_PORTS = 12  # A decoder has two inputs and two outputs for each layer's cache.


class Argument(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...
    @property
    def shape(self) -> Sequence[Dimension]: ...


class Overview:
    def __init__(
        self,
        name: str,
        size: int | None,
        ports: Mapping[str, Sequence[Argument]],
        providers: Sequence[str],
        records: Records,
    ) -> None:
        """`ports` are by role, such as "input", and `size` is in bytes, or None once the session is closed."""
        self._title = f"InferenceSession '{name}'" if name else "InferenceSession"
        self._size = f"{counted(len(records.origins), 'node')}, {'closed' if size is None else byte_size(size)}"
        self._ports: list[list[Cell]] = []
        for role, arguments in ports.items():
            self._ports += [[role, each.name, each.type, _shape(each)] for each in arguments[:_SHOWN_PORTS]]
            if len(arguments) > _SHOWN_PORTS:
                self._ports.append([role, f"and {len(arguments) - _SHOWN_PORTS:,} more", "", ""])
        taken = Counter(assignment.provider for assignment in records.assignments)
        self._providers: list[list[Cell]] = [
            [provider, Bar(taken[provider] / (taken.total() or 1), f"{taken[provider]:,}")] for provider in providers
        ]

    def _tables(self) -> list[tuple[list[str], list[list[Cell]]]]:
        return [(["role", "name", "type", "shape"], self._ports), (["provider", "operations"], self._providers)]

    def text(self) -> str:
        return "\n\n".join([f"{printable(self._title)}: {self._size}", *(text.table(*t) for t in self._tables())])

    def html(self) -> str:
        return html.report(self._title, html.note(self._size), *(html.table(*t) for t in self._tables()))


def _shape(argument: Argument) -> str:
    return text.shape_text(argument.shape or None)  # An unknown rank is reported as [].
