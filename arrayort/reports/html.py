"""Fragments for a notebook. Every string is escaped unless it is `Markup`, which only this module's functions make.

They have no script and load nothing. Text and background colours are the page's, so they suit light and dark themes.
"""

from collections.abc import Iterable, Sequence
from html import escape

from arrayort.reports.text import Bar, Cell, Failure, cell_text, is_numeric, printable

# Okabe and Ito's hues, which colour-blind readers can tell apart, and which show on white and on black.
COLOURS = ("#3b93d1", "#e69f00", "#1fa67a", "#cc79a7", "#d55e00", "#9a86e0", "#b0a820", "#56b4e9")
_FAILED = "#e5484d"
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
.arrayort .title.passed,.arrayort .title.failed{padding:6px 10px;border-left:5px solid;margin-bottom:6px}
.arrayort .title.passed{border-color:#1fa67a;background:#1fa67a22}
.arrayort .title.failed{border-color:#e5484d;background:#e5484d30}
.arrayort .bad{font-weight:700;background:#e5484d38;border-radius:3px;padding:0 4px;margin:0 -4px}
.arrayort .remark{margin:6px 0;overflow-wrap:anywhere}
.arrayort .faint{opacity:.7;font-weight:400}
.arrayort .tree{min-width:720px;max-width:1100px}
.arrayort .tree .row{display:flex;gap:12px;margin:0;padding:2px 0;font-weight:400;border-bottom:1px solid #8884}
.arrayort .tree .head{font-weight:600;border-color:#888}
.arrayort .tree .name{flex:1;min-width:0;overflow-wrap:anywhere}
.arrayort .tree summary .name{font-weight:600}
.arrayort .tree summary::-webkit-details-marker{display:none}
.arrayort .tree summary .name::before{content:"\\25B8";display:inline-block;width:14px;margin-left:-14px}
.arrayort .tree [open]>summary .name::before{content:"\\25BE"}
.arrayort .tree .n{width:70px;text-align:right;font-variant-numeric:tabular-nums}
.arrayort .tree .s{width:26%;overflow-wrap:anywhere}
.arrayort .tree .m{width:140px;white-space:nowrap}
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


def report(title: str, *parts: str, passed: bool | None = None) -> str:
    """What `_repr_html_` returns. The other classes keep MathJax from taking a name with `$` for a formula."""
    sign, kind = {None: ("", "title"), True: ("\u2713 ", "title passed"), False: ("\u2717 ", "title failed")}[passed]
    head = element("style", Markup(_STYLE)), element("div", sign, title, class_=kind)
    return str(element("div", *head, *parts, class_="arrayort tex2jax_ignore mathjax_ignore"))


def heading(text: str) -> Markup:
    return element("div", text, class_="heading")


def note(*parts: str) -> Markup:
    return element("div", *parts, class_="note")


def remark(*parts: str) -> Markup:
    """A finding, which is as plain to see as a table."""
    return element("div", *parts, class_="remark")


def folded(summary: str, *parts: str) -> Markup:
    return element("details", element("summary", summary), *parts)


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> Markup:
    body = list(rows)
    kinds = [{"class_": "number"} if any(is_numeric(row[at]) for row in body) else {} for at in range(len(headers))]

    def line(tag: str, row: Sequence[Cell]) -> Markup:
        return element("tr", *(element(tag, content(cell), **kind) for cell, kind in zip(row, kinds, strict=True)))

    return element("table", element("thead", line("th", headers)), element("tbody", *(line("td", r) for r in body)))


def first_rows(headers: Sequence[str], rows: Sequence[Sequence[Cell]], most: int, whole: str = "print()") -> Markup:
    """A table that keeps a notebook small, and says what it leaves out."""
    rest = [note(f"The first {most:,} of {len(rows):,} rows. {whole} shows all.")] if len(rows) > most else []
    return element("div", table(headers, rows[:most]), *rest)


def content(cell: Cell) -> str:
    if not isinstance(cell, Bar):
        shown = cell_text(cell)
        if isinstance(cell, Failure):
            return element("span", shown, class_="bad")
        return element("div", shown, class_="long") if len(shown) > _LONGEST_UNBROKEN else shown
    filled = element("span", style=f"width:{cell.length:.1%};background:{_FAILED if cell.failed else COLOURS[0]}")
    label = element("span", cell.label, class_="bad") if cell.failed else cell.label
    return element("span", element("span", filled, class_="bar"), label, class_="meter")
