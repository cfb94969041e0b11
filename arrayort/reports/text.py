"""Tables for a terminal. `html.table` takes the same cells."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

SCREEN_WIDTH = 120
_BAR_WIDTH = 12
_WIDEST_PADDING = 60  # A longer cell pushes the rest of its own row, and not every row.


class Bar(NamedTuple):
    """A cell with a bar of 0 to 1 beside its text."""

    fraction: float
    label: str = ""
    failed: bool = False

    @property
    def length(self) -> float:
        return min(self.fraction, 1.0) if self.fraction > 0 else 0.0  # NaN is empty.


class Figure(str):
    """A formatted number. Like an int or a float, it is aligned to the right."""


class Failure(str):
    """Words that a page shows in the colour of failure."""


class FailedFigure(Figure, Failure):
    """A number that is past its limit."""


Cell: TypeAlias = str | int | float | Bar


def printable(text: str) -> str:
    """Control characters as escapes, so that a model's names cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration(seconds: float) -> Figure:
    decimals = 3 if seconds < 1e-4 else 2  # A small step takes a few microseconds.
    return Figure(f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{decimals}f} ms")


def byte_size(count: int) -> Figure:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return Figure(f"{count / 1024**power:.1f} {' KMGT'[power]}iB" if power else f"{count} B")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def short_name(provider: str) -> str:
    return provider.removesuffix("ExecutionProvider")


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    return "" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def wrapped(line: str, most_lines: int, indent: str = "") -> str:
    """Within the screen's width."""
    return textwrap.fill(
        printable(line),
        SCREEN_WIDTH,
        max_lines=most_lines,
        placeholder=" ...",
        initial_indent=indent,
        subsequent_indent=indent * 2,
    )


def is_numeric(cell: Cell) -> bool:
    return isinstance(cell, int | float | Figure)


def cell_text(cell: Cell) -> str:
    if isinstance(cell, Bar):
        return printable(cell.label)
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.3g}"


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, fitted: bool = False) -> str:
    """In ASCII but for the cells' own characters, so that any terminal can show it.

    If it is `fitted`, the longest cells lose their middles until it is within the screen's width.
    """
    body = list(rows)
    lines = [list(map(_drawn, row)) for row in (headers, *body)]
    widest = SCREEN_WIDTH if fitted else _WIDEST_PADDING
    widths = [min(max(map(len, column)), widest) for column in zip(*lines, strict=True)]
    if fitted:
        while sum(widths) + 2 * (len(widths) - 1) > SCREEN_WIDTH:
            widths[widths.index(max(widths))] -= 1
        lines = [list(map(clipped, line, widths)) for line in lines]
    aligns = [str.rjust if any(is_numeric(row[at]) for row in body) else str.ljust for at in range(len(widths))]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(align(text, width) for align, text, width in zip(aligns, line, widths, strict=True)).rstrip()
        for line in lines
    )


def clipped(text: str, width: int) -> str:
    head = (width - 3) // 2
    return text if len(text) <= width else f"{text[:head]}...{text[head + 3 - width :]}"


def _drawn(cell: Cell) -> str:
    if isinstance(cell, Bar):
        return f"{'#' * round(cell.length * _BAR_WIDTH):{_BAR_WIDTH}} {cell_text(cell)}"
    return cell_text(cell)
