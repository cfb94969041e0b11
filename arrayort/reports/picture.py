"""Lanes along the order in which operations run: one for each device, or with one device, for each kernel."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from arrayort.reports.fates import Account, Operation
from arrayort.reports.html import COLOURS, Markup, element, note
from arrayort.reports.text import counted

_WIDTH, _CAPTION, _TRACK, _GAP = 840, 18, 20, 4
_MOST_COLUMNS = 168  # Beyond this, operations share a column, so the picture's size does not grow with the model.
_LEAST_HEIGHT = 5  # One operation among thousands must still show.
_CHARACTER_WIDTH = 7
_MOST_KINDS = len(COLOURS)  # Of lanes for one device.
_GREY = "#888888"


class _Lane(NamedTuple):
    caption: str
    colour: str
    marks: list[tuple[int, str]]  # The position in running order, and what is there.


def partition_picture(account: Account, providers: Sequence[str]) -> Markup:
    count = len(account.operations)
    if not count:
        return note("Nothing is left to run.")
    per_column, lanes = ceil(count / _MOST_COLUMNS), list(_lanes(account, providers))
    pitch = _CAPTION + _TRACK + _GAP
    drawn = [
        element("g", *_drawn(lane, count, per_column), transform=f"translate(0 {number * pitch})")
        for number, lane in enumerate(lanes)
    ]
    picture = element(
        "svg",
        *drawn,
        viewBox=f"0 0 {_WIDTH} {len(lanes) * pitch}",
        style=f"display:block;margin-top:10px;width:100%;max-width:{_WIDTH}px;font-size:12px;fill:currentColor",
        role="img",
        aria_label="; ".join(lane.caption for lane in lanes),
    )
    scale = f" A column holds {per_column}, and its height shows how many of them are in the lane." * (per_column > 1)
    return element("div", picture, note(f"Operations in running order, from left to right.{scale}"))


def _lanes(account: Account, providers: Sequence[str]) -> Iterator[_Lane]:
    places: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
    added, transposes = set(map(id, account.added)), []
    for position, operation in enumerate(account.operations):
        places[operation.provider, operation.device].append((position, operation.op_type))
        if id(operation) in added and operation.op_type == "Transpose":
            transposes.append((position, operation.op_type))
    ranked = sorted(places, key=lambda place: (providers.index(place[0]), place[1]))
    lanes = {f"{provider} on {device}": places[provider, device] for provider, device in ranked}
    for number, (name, own) in enumerate((lanes if len(lanes) > 1 else _by_kind(account.operations)).items()):
        yield _Lane(f"{name}: {counted(len(own), 'operation')}", COLOURS[number % len(COLOURS)], own)
    steps = [operation.step for operation in account.operations]
    if copies := [copy for copy in account.copies if not copy.at_load]:
        marks = [(bisect_left(steps, copy.before_step, hi=len(steps) - 1), f"to {copy.target}") for copy in copies]
        yield _Lane(counted(len(marks), "copy", "copies"), _GREY, marks)
    if transposes:
        yield _Lane(counted(len(transposes), "added transpose"), _GREY, transposes)


def _by_kind(operations: Sequence[Operation]) -> dict[str, list[tuple[int, str]]]:
    """By kernel, or by operator if one kernel runs all. The rarest kinds share a lane."""
    kinds = [operation.kernel for operation in operations]
    if len(set(kinds)) == 1:
        kinds = [operation.op_type for operation in operations]
    counts = Counter(kinds)
    named = counts.most_common(_MOST_KINDS - (len(counts) > _MOST_KINDS))
    lanes: dict[str, list[tuple[int, str]]] = {kind: [] for kind, _ in named}
    for position, (kind, operation) in enumerate(zip(kinds, operations, strict=True)):
        lanes.setdefault(kind if kind in lanes else "others", []).append((position, operation.op_type))
    return lanes


def _drawn(lane: _Lane, count: int, per_column: int) -> Iterator[Markup]:
    yield element("text", lane.caption, y=_CAPTION - 5)
    yield element("rect", y=_CAPTION, width=_WIDTH, height=_TRACK, fill=_GREY, fill_opacity=0.14)
    columns: dict[int, Counter[str]] = defaultdict(Counter)
    for position, label in lane.marks:
        columns[position // per_column][label] += 1
    width = _WIDTH / ceil(count / per_column)
    for column, labels in columns.items():
        height = max(_LEAST_HEIGHT, _TRACK * min(labels.total() / min(per_column, count - column * per_column), 1))
        tip = ", ".join(label + f" x{times}" * (times > 1) for label, times in labels.most_common(6))
        box = {"x": column * width, "y": _CAPTION + _TRACK - height, "width": width - 1, "height": height}
        yield element("rect", element("title", tip), fill=lane.colour, **{k: f"{v:.1f}" for k, v in box.items()})
        if per_column == 1 and len(tip) * _CHARACTER_WIDTH < width:
            middle = f"{(column + 0.5) * width:.1f}"
            yield element("text", tip, x=middle, y=_CAPTION + _TRACK - 6, text_anchor="middle", fill="#000")
