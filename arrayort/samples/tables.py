"""A CSV table as the inputs of a tabular model: a column for each input, or all the columns for one."""

import csv
import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arrayort.array.protocol import Array, DType
from arrayort.graph.interface import Port
from arrayort.graph.types import Container, content
from arrayort.samples.archives import reading
from arrayort.samples.cells import Cell, decimal_mark, elements, is_value

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_DELIMITERS = "\t;|,"  # The comma loses a tie, as it may be the decimal mark.
_INDEX_HEADERS = ("", "Unnamed: 0")  # As pandas and R head the rows' labels.
_NAMED_COLUMNS = 8
_LAST_HEADER_ROW = 100
_TOTAL = re.compile("(grand )?(totals?|sum):?", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    texts: list[str]


class _Table(NamedTuple):
    header: list[str]  # Empty if there is none.
    rows: list[_Row]
    columns: dict[str, list[int]]  # The positions that each input takes.


def read_table(path: Path, ports: Sequence[Port], columns: Sequence[str] = ()) -> Iterator[dict[str, Array]]:
    """One feed, or several if the model takes a fixed number of rows. `columns` are those of a single input."""
    with reading(path, "a CSV table", csv.Error):
        data = path.read_bytes()
        # Bytes that are not Unicode matter only in a cell that an input of strings takes.
        text = data.decode(json.detect_encoding(data), "surrogateescape")
        delimiter = max(_DELIMITERS, key=lambda each: _evenly_split(text, each))
        if not (rows := list(_rows(text, delimiter, strict=True))):
            raise ValueError("it is empty")
        dtypes = {port.name: _dtype(port) for port in ports}
        if columns and len(ports) > 1:
            raise ValueError(f"--columns is for one input; say which, as NAME={path}")
        table = _chosen(rows, ports[0], columns) if columns else _by_name(rows, ports) or _whole(rows, ports[0])
        if _TOTAL.fullmatch(next(filter(None, rows[-1].texts))):
            warnings.warn(f"line {rows[-1].line} of {path} looks like a total, but is read as a row", stacklevel=2)
        cells = {name: _cells(table, positions) for name, positions in table.columns.items()}
        mark = decimal_mark((cell for name in cells if not dtypes[name].hasobject for cell in cells[name]), delimiter)
        arrays = {
            port.name: _shaped(elements(cells[port.name], dtypes[port.name], mark), len(table.rows), port)
            for port in ports
        }
        return batches(arrays, ports)


def batches(arrays: dict[str, Array], ports: Sequence[Port]) -> Iterator[dict[str, Array]]:
    """Rows of a table, as many at a time as the model's first axis holds."""
    count = len(next(iter(arrays.values())))
    size = next((port.shape[0] for port in ports if port.shape and isinstance(port.shape[0], int)), None) or count
    if count % size:
        raise ValueError(f"it has {count} row(s), but the model takes {size} at a time")
    return ({name: array[at : at + size] for name, array in arrays.items()} for at in range(0, count, size))


def _dtype(port: Port) -> DType:
    if isinstance(wanted := content(port.type), Container):
        raise ValueError(f"input '{port.name}' is no tensor; give it as JSON")
    return np.dtype(wanted.dtype)


def _rows(text: str, delimiter: str, *, strict: bool = False) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            if any(texts := [cell.strip() for cell in row]):
                yield _Row(reader.line_num, texts)
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {reader.line_num} has unbalanced quotes or too long a cell: {error}") from error


def _evenly_split(text: str, delimiter: str) -> tuple[int, bool]:
    """How many rows it splits into one number of cells. If no delimiter splits any, the comma is as good as any."""
    widths = Counter(len(row.texts) for row in _rows(text, delimiter) if len(row.texts) > 1)
    return max(widths.values(), default=0), not widths and delimiter == ","


def _key(name: str) -> str:
    """Converters put underscores for the spaces and signs in a column's name."""
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()


def _width(port: Port) -> int | None:
    """How many elements a row has, if the model says."""
    sizes = [size for size in (port.shape or ())[1:] if isinstance(size, int)]
    return prod(sizes) if port.shape and len(sizes) == len(port.shape) - 1 else None


def _by_name(rows: list[_Row], ports: Sequence[Port]) -> _Table | None:
    """A column for each input, unless the only input takes several."""
    at, found = _header(rows, [port.name for port in ports])
    header, missing = rows[at].texts, [port.name for port in ports if port.name not in found]
    if len(ports) == 1 and (missing or (_width(ports[0]) or len(header)) > 1):
        return None
    if missing:
        raise ValueError(
            f"its header {_listed(header)} has no column for the inputs {_listed(missing)}. "
            "An input of several columns takes a table of its own, as NAME=FILE.csv"
        )
    return _Table(header, rows[at + 1 :], {name: [position] for name, position in found.items()})


def _chosen(rows: list[_Row], port: Port, columns: Sequence[str]) -> _Table:
    at, found = _header(rows, columns)
    if missing := [name for name in columns if name not in found]:
        raise ValueError(f"its header {_listed(rows[at].texts)} has no columns {_listed(missing)}")
    if _width(port) not in (len(columns), None):
        raise ValueError(f"--columns names {len(columns)}, but input '{port.name}' takes {_width(port)}")
    return _Table(rows[at].texts, rows[at + 1 :], {port.name: [found[name] for name in columns]})


def _header(rows: list[_Row], names: Sequence[str]) -> tuple[int, dict[str, int]]:
    """The first row that has the most of `names`, so that titles above it do no harm, and where each name is."""
    keys = set(map(_key, names))
    at = max(range(min(len(rows), _LAST_HEADER_ROW)), key=lambda at: len(keys.intersection(map(_key, rows[at].texts))))
    header, found = rows[at].texts, {}
    for name in names:
        matches = [position for position, text in enumerate(header) if text == name]
        matches = matches or [position for position, text in enumerate(header) if _key(text) == _key(name)]
        if len(matches) > 1:
            raise ValueError(f"line {rows[at].line} names the column {name!r} {len(matches)} times")
        if matches:
            found[name] = matches[0]
    return at, found


def _whole(rows: list[_Row], port: Port) -> _Table:
    """All the columns, in their order."""
    width = max(len(row.texts) for row in rows)
    if _dtype(port).hasobject:
        start = 1
        warnings.warn(f"the first row of the table, {_listed(rows[0].texts)}, is taken for its header", stacklevel=2)
    else:
        start = next((at for at, row in enumerate(rows) if not _is_heading(row.texts)), len(rows))
        if _is_counting(rows[start].texts if start < len(rows) else []) and not start:
            if rows[0].texts[0]:
                raise ValueError(f"line {rows[0].line} counts from 0, as a header or a row may; name the columns")
            start = 1
    above, body = rows[:start], rows[start:]
    header = above[-1].texts if above and sum(map(bool, above[-1].texts)) >= min(width, 2) else []
    used = {at for texts in (header, *(row.texts for row in body)) for at, text in enumerate(texts) if text}
    positions = list(range(min(used, default=0), max(used, default=-1) + 1))
    if header and header[0] in _INDEX_HEADERS and 0 in positions:
        positions.remove(0)
    if body and len(body[0].texts) == _width(port) and not header:
        positions = list(range(len(body[0].texts)))  # The outer columns may hold only missing values.
    is_one_vector = len(body) == 1 and len(port.shape or ()) == 1
    if body and _width(port) not in (len(positions), None) and not is_one_vector:
        named = f" {_listed([header[at] for at in positions if at < len(header)])}" if header else ""
        advice = ". Choose them with --columns" * (bool(header) and len(positions) > (_width(port) or 0))
        raise ValueError(
            f"it has {len(positions)} column(s){named}, but input '{port.name}' takes {_width(port)}{advice}"
        )
    return _Table(header, body, {port.name: positions})


def _is_heading(texts: list[str]) -> bool:
    """A title or a header. A row with any number in it is data, so that a mistyped row is never passed over."""
    words = [text for text in texts if re.search(r"[^\W\d]", text) and not re.fullmatch("#.*[!?]", text)]  # As in #REF!
    return bool(words) and not any(map(is_value, filter(None, texts)))


def _is_counting(texts: list[str]) -> bool:
    """As pandas heads the columns of a table without names."""
    names = texts[1:] if texts and not texts[0] else texts
    return len(names) > 1 and names == list(map(str, range(len(names))))


def _cells(table: _Table, positions: list[int]) -> list[Cell]:
    if not table.rows:
        raise ValueError("it has no rows of values")
    names = [repr(table.header[at]) if at < len(table.header) else str(at + 1) for at in positions]
    width = max(at + 1 for at, name in enumerate(table.header) if name) if table.header else positions[-1] + 1
    for line, texts in table.rows:
        if len(texts) < width or any(texts[width:]):
            raise ValueError(f"line {line} has {len(texts)} cell(s), but the table has {width} column(s)")
    return [
        Cell(texts[at], line, name) for line, texts in table.rows for at, name in zip(positions, names, strict=True)
    ]


def _shaped(array: Array, rows: int, port: Port) -> Array:
    if port.shape and len(port.shape) == 1:
        return array
    return array.reshape(rows, *(port.shape[1:] if port.shape and _width(port) else [-1]))


def _listed(names: Sequence[str]) -> str:
    return str(list(names[:_NAMED_COLUMNS]))[:-1] + (", ...]" if len(names) > _NAMED_COLUMNS else "]")
