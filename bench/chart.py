"""A bar chart of speeds as SVG. It has no background, and its colours contrast with both white and black."""

from collections.abc import Mapping
from math import ceil
from xml.etree.ElementTree import Element, SubElement, indent, tostring

_INK, _AHEAD, _BEHIND = "#7a828c", "#2f81f7", "#d9730d"
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW, _BAR = 720, 230, 50, 40, 22, 14


def bar_chart(title: str, speeds: Mapping[str, float]) -> str:
    """A line marks the speed 1, and bars that fall short of it have another colour."""
    bottom, halves = _TOP + _ROW * len(speeds), ceil(2 * max(1, *speeds.values()))
    unit = 2 * (_WIDTH - _LEFT - _RIGHT) / halves
    size = {"viewBox": f"0 0 {_WIDTH} {bottom + 26}", "width": str(_WIDTH), "font-size": "13"}
    svg = Element(
        "svg", size, xmlns="http://www.w3.org/2000/svg", role="img", fill=_INK, style="font-family:sans-serif"
    )
    SubElement(svg, "title").text = title

    def draw(tag: str, text: str | None = None, **attributes: float | str) -> None:
        spelled = {name.replace("_", "-"): x if isinstance(x, str) else f"{x:.4g}" for name, x in attributes.items()}
        SubElement(svg, tag, spelled).text = text

    draw("text", title, x=_WIDTH / 2, y=20, text_anchor="middle", font_weight="bold")
    for half in range(0, halves + 1, 1 if halves <= 10 else 2):
        x = _LEFT + half * unit / 2
        draw("line", x1=x, x2=x, y1=_TOP - 4, y2=bottom, stroke=_INK, opacity=1 if half == 2 else 0.25)
        draw("text", f"{half / 2:g}", x=x, y=bottom + 16, text_anchor="middle")
    for number, (name, speed) in enumerate(speeds.items()):
        top = _TOP + number * _ROW
        draw("text", name, x=_LEFT - 8, y=top + _BAR - 2, text_anchor="end")
        draw("rect", x=_LEFT, y=top, width=speed * unit, height=_BAR, rx=2, fill=_AHEAD if speed >= 1 else _BEHIND)
        draw("text", f"{speed:.2f}", x=_LEFT + max(speed, 1) * unit + 6, y=top + _BAR - 2)
    indent(svg)
    return tostring(svg, "unicode") + "\n"
