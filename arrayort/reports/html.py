"""Fragments for a notebook. Every string is escaped unless it is `Markup`, which only this module's functions make.

They have no script and load nothing. Text and background colours are the page's, so they suit light and dark themes.
"""

from collections.abc import Iterable, Sequence
from html import escape

from arrayort.reports.text import Bar, Cell, cell_text, is_numeric, printable

# Okabe and Ito's hues, which colour-blind readers can tell apart, and which show on white and on black.
COLOURS = ("#3b93d1", "#e69f00", "#1fa67a", "#cc79a7", "#d55e00", "#9a86e0", "#b0a820", "#56b4e9")
_LONGEST_UNBROKEN = 28

# Without `!important`, JupyterLab's own rules for tables win: they stripe the rows and push the bars out of line.
_STYLE = """
.arrayort{font:13px/1.45 system-ui,sans-serif;max-width:100%;overflow-x:auto}
.arrayort .title{font-size:15px;font-weight:600;margin:0 0 2px;overflow-wrap:anywhere}
.arrayort .heading,.arrayort summary{font-weight:600;margin:12px 0 2px}
.arrayort summary{cursor:pointer;display:list-item}
.arrayort .note{opacity:.75;margin:2px 0;overflow-wrap:anywhere}
.arrayort table{border-collapse:collapse;margin:4px 0;font:inherit;color:inherit;table-layout:auto}
.arrayort table tbody tr{background:none!important}
.arrayort table th,.arrayort table td{padding:2px 12px 2px 0;text-align:left!important;vertical-align:top;
border-bottom:1px solid #8884;white-space:nowrap}
.arrayort .long{min-width:14em;max-width:40em;white-space:normal;overflow-wrap:anywhere}
.arrayort table th{font-weight:600;border-bottom-color:#888}
.arrayort table .number{text-align:right!important;font-variant-numeric:tabular-nums}
.arrayort .meter{font-variant-numeric:tabular-nums}
.arrayort .bar{display:inline-block;width:80px;height:10px;margin-right:8px;background:#8883}
.arrayort .bar span{display:block;height:100%}
"""


class Markup(str):
    """Text that is HTML already."""


def escaped(text: str) -> Markup:
    return text if isinstance(text, Markup) else Markup(escape(printable(text)))


def element(tag: str, *children: str, **attributes: object) -> Markup:
    """`class_` stands for `class`, and `aria_label` for `aria-label`."""
    listed = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(printable(str(value)))}"' for name, value in attributes.items()
    )
    return Markup(f"<{tag}{listed}>{''.join(map(escaped, children))}</{tag}>")


def report(title: str, *parts: str) -> str:
    """What `_repr_html_` returns. The other classes keep MathJax from taking a name with `$` for a formula."""
    head = element("style", Markup(_STYLE)), element("div", title, class_="title")
    return str(element("div", *head, *parts, class_="arrayort tex2jax_ignore mathjax_ignore"))


def heading(text: str) -> Markup:
    return element("div", text, class_="heading")


def note(*parts: str) -> Markup:
    return element("div", *parts, class_="note")


def folded(summary: str, *parts: str) -> Markup:
    return element("details", element("summary", summary), *parts)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Markup:
    body = list(rows)
    kinds = [{"class_": "number"} if any(is_numeric(row[at]) for row in body) else {} for at in range(len(headers))]

    def line(tag: str, row: Sequence[Cell]) -> Markup:
        return element("tr", *(element(tag, _content(cell), **kind) for cell, kind in zip(row, kinds, strict=True)))

    return element("table", element("thead", line("th", headers)), element("tbody", *(line("td", r) for r in body)))


def first_rows(headers: Sequence[str], rows: Sequence[Sequence[Cell]], most: int) -> Markup:
    """A table that keeps a notebook small, and says what it leaves out."""
    rest = [note(f"The first {most:,} of {len(rows):,} rows. print() shows all.")] if len(rows) > most else []
    return element("div", table(headers, rows[:most]), *rest)


def _content(cell: Cell) -> str:
    if not isinstance(cell, Bar):
        shown = cell_text(cell)
        return element("div", shown, class_="long") if len(shown) > _LONGEST_UNBROKEN else shown
    filled = element("span", style=f"width:{cell.length:.1%};background:{COLOURS[0]}")
    return element("span", element("span", filled, class_="bar"), cell.label, class_="meter")
