"""The cells of a table as an input's elements, however a spreadsheet has spelled its numbers."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import Array, DType

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_WORDS = {
    "true": "1",
    "false": "0",
    "inf": "inf",
    "+inf": "inf",
    "-inf": "-inf",
    "infinity": "inf",
    "-infinity": "-inf",
}
_SPACES = " '\u2019\u00a0\u202f"  # Each of these only ever groups thousands.
_UNDECODED = re.compile("[\udc80-\udcff]")


def _number(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]{{1,4}})?")


_NUMBERS = {".": _number(".", ","), ",": _number(",", ".")}  # By their decimal mark.
_PLAIN = {mark: str.maketrans({**dict.fromkeys(_SPACES + ".,"), "\u2212": "-", mark: "."}) for mark in _NUMBERS}


class Cell(NamedTuple):
    text: str
    line: int
    column: str

    def refused(self, problem: str) -> ValueError:
        return ValueError(f"line {self.line}, column {self.column}: {self.text!r} {problem}")


def is_value(text: str) -> bool:
    """Whether a column of numbers could hold it."""
    return text.lower() in _MISSING or text.lower() in _WORDS or any(n.fullmatch(text) for n in _NUMBERS.values())


def decimal_mark(cells: Iterable[Cell], delimiter: str) -> str:
    """One for the whole table. 1,234 alone may be either, so another number must tell."""
    telling: dict[str, Cell] = {}
    doubtful = []
    for cell in cells:
        marks = [mark for mark, number in _NUMBERS.items() if number.fullmatch(cell.text)]
        if len(marks) == 1:
            telling.setdefault(marks[0], cell)
        elif marks and ("," in cell.text or ("." in cell.text and delimiter == ";")):
            doubtful.append(cell)
    if len(telling) > 1:
        point = telling["."]
        raise telling[","].refused(f"has a decimal comma, but {point.text!r} on line {point.line} has a point")
    if doubtful and not telling:
        raise doubtful[0].refused("may have decimals or thousands; save it with a decimal point and no grouping")
    return next(iter(telling), ".")


def elements(cells: Sequence[Cell], dtype: DType, mark: str) -> Array:
    if dtype.hasobject:
        if garbled := next((cell for cell in cells if _UNDECODED.search(cell.text)), None):
            raise garbled.refused("is not UTF-8 text; save the table as 'CSV UTF-8'")
        return np.array([cell.text for cell in cells], object)
    if "float" not in dtype.name:
        return np.array([_whole(cell, dtype, mark) for cell in cells], dtype)
    wide = np.array([float("nan" if cell.text.lower() in _MISSING else _plain(cell, mark)) for cell in cells])
    with np.errstate(over="ignore"):
        array = wide.astype(dtype)
    if len(too_large := np.flatnonzero(np.isfinite(wide) & ~np.isfinite(array))):
        raise cells[too_large[0]].refused(f"does not fit in {dtype}")
    return array


def _plain(cell: Cell, mark: str) -> str:
    if _NUMBERS[mark].fullmatch(cell.text):
        return cell.text.translate(_PLAIN[mark])
    if cell.text.lower() not in _WORDS:
        raise cell.refused("is not a plain number")
    return _WORDS[cell.text.lower()]


def _whole(cell: Cell, dtype: np.dtype[Any], mark: str) -> int:
    if cell.text.lower() in _MISSING:
        raise cell.refused(f"is a missing value, which {dtype} cannot hold")
    number = Decimal(_plain(cell, mark))
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not least <= number <= most or number != int(number):
        raise cell.refused(f"does not fit in {dtype}")
    return int(number)
