"""What the commands print: short lines for a terminal, or JSON."""

import json
from collections.abc import Iterable
from itertools import islice
from math import isfinite
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.reports.text import printable

_JSON_VERSION = 1
_SHOWN_VALUES = 6
_SHOWN_CHARACTERS = 40


def print_row(title: str, *lines: str) -> None:
    for index, line in enumerate(lines):
        print(f"{'' if index else title:10}{printable(line)}")


def print_json(**fields: object) -> None:
    print(json.dumps({"version": _JSON_VERSION, **fields}, indent=2))


def as_json(value: Any, *, with_values: bool) -> Any:
    if isinstance(value, list):
        return [as_json(item, with_values=with_values) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None:
        return None
    described = {"dtype": _dtype_name(value), "shape": list(value.shape)}
    return described | {"values": _plain(value.tolist())} if with_values else described


def _plain(item: Any) -> Any:
    """JSON has no NaN, infinity or complex numbers, so they are strings."""
    if isinstance(item, list):
        return list(map(_plain, item))
    return str(item) if isinstance(item, complex) or (isinstance(item, float) and not isfinite(item)) else item


def signature(name: str, value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{name}: {_array_type(value)}"
    if value is None:
        return f"{name}: empty optional"
    return f"{name}: {'map' if isinstance(value, dict) else 'sequence'} of {len(value)}"


def brief(value: Any) -> str:
    """The first values, and for a longer array of numbers their range."""
    if isinstance(value, dict):
        return "{" + _first(f"{_item(key)}: {_item(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{_first(brief(item) if isinstance(item, dict) else _array_type(item) for item in value)}]"
    if value is None:
        return "None"
    shown = f"[{_first(map(_item, value.flat[: _SHOWN_VALUES + 1].tolist()))}]"
    return shown if value.size <= _SHOWN_VALUES or value.dtype.kind in "bOc" else f"{shown}  {_statistics(value)}"


def _array_type(array: Array) -> str:
    return f"{_dtype_name(array)} {list(array.shape)}"


def _dtype_name(array: Array) -> str:
    return "string" if array.dtype.kind in "OUS" else array.dtype.name


def _first(texts: Iterable[str]) -> str:
    shown = list(islice(texts, _SHOWN_VALUES + 1))
    return ", ".join(shown if len(shown) <= _SHOWN_VALUES else [*shown[:-1], "..."])


def _statistics(array: Array) -> str:
    finite = array[np.isfinite(array)]
    parts = []
    if finite.size:
        with np.errstate(over="ignore"):
            mean = finite.mean(dtype=np.float64)
        parts = [f"min {_item(finite.min().item())}", f"mean {_item(mean)}", f"max {_item(finite.max().item())}"]
    if finite.size < array.size:
        parts.append(f"{array.size - finite.size} NaN or infinite")
    return ", ".join(parts)


def _item(value: object) -> str:
    if isinstance(value, str):
        return repr(value[:_SHOWN_CHARACTERS]) + ("..." if len(value) > _SHOWN_CHARACTERS else "")
    return f"{value:.4g}" if isinstance(value, float) else str(value)
