"""Inputs in JSON, whose numbers take the types that the model declares."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.graph.interface import Port
from arrayort.graph.types import Container, ValueType, content, is_optional
from arrayort.ops.registry import Type
from arrayort.samples.archives import reading
from arrayort.samples.tables import batches

_NOT_FINITE = ("nan", "inf", "-inf")  # As `arrayort run --json` writes them.


def read_document(path: Path, ports: Sequence[Port], only: Port | None) -> list[dict[str, Any]]:
    """An object by input name, a list of such objects, or the bare value of the `only` input."""
    with reading(path, "JSON", OverflowError):
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        by_name = {port.name: port for port in ports}
        entries = document if isinstance(document, list) else [document]
        is_named = bool(entries) and all(isinstance(entry, dict) for entry in entries)
        # An object is also how a map is written.
        if only and (not is_named or (isinstance(content(only.type), Container) and only.name not in entries[0])):
            return [_feed({only.name: document}, by_name)]
        if not is_named:
            raise ValueError(f"it must be an object with the inputs {list(by_name)}, or be given as NAME={path}")
        if isinstance(document, list) and _are_records(entries, by_name):
            return _from_records(entries, by_name)
        return [_feed(entry, by_name) for entry in entries]


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return entries


def _are_records(entries: list[dict[str, Any]], ports: Mapping[str, Port]) -> bool:
    """The rows of a table, with a single value for each column."""
    named = [(ports[name], value) for entry in entries for name, value in entry.items() if name in ports]
    return bool(named) and all(port.shape and not isinstance(value, list | dict) for port, value in named)


def _from_records(records: list[dict[str, Any]], ports: Mapping[str, Port]) -> list[dict[str, Any]]:
    columns = {}
    for name in (name for name in ports if any(name in record for record in records)):
        if lacking := [number for number, record in enumerate(records, 1) if name not in record]:
            raise ValueError(f"record {lacking[0]} has no {name!r}; write null for a missing number")
        column = _feed({name: [record[name] for record in records]}, ports)[name]
        columns[name] = column.reshape(-1, *[1] * (len(ports[name].shape or ()) - 1))
    return list(batches(columns, [ports[name] for name in columns]))


def _feed(entry: Mapping[str, Any], ports: Mapping[str, Port]) -> dict[str, Any]:
    """What names no input is left for the session's own message."""
    feed = dict(entry)
    for name in entry.keys() & ports.keys():
        try:
            feed[name] = _value(entry[name], ports[name].type)
        except (ValueError, OverflowError, FloatingPointError) as error:
            raise ValueError(f"input '{name}': {error}") from error
    return feed


def _value(given: Any, wanted: ValueType) -> Any:
    if not isinstance(wanted, Container):
        return _tensor(given, wanted)
    if is_optional(wanted):
        return None if given is None else _value(given, wanted.element)
    if not isinstance(given, list if wanted.kind == "seq" else dict):
        raise ValueError(f"it must be {'a list' if wanted.kind == 'seq' else 'an object'}")
    if isinstance(given, list):
        return [_value(item, wanted.element) for item in given]
    keys = given if np.dtype(wanted.key).hasobject else map(int, given)
    return dict(zip(keys, _value(list(given.values()), wanted.element).tolist(), strict=True))


def _tensor(given: Any, wanted: Type) -> Array:
    """NumPy alone would cut 1.5 to 1, and make a string of anything."""
    dtype, items = np.dtype(wanted.dtype), np.array(given, object)
    for item in items.flat:
        if isinstance(item, list):
            raise ValueError("its rows differ in length")
        if dtype.hasobject:
            fits = isinstance(item, str)
        elif "float" in dtype.name:
            fits = isinstance(item, int | float | None) or item in _NOT_FINITE
        else:
            fits = item in (0, 1) if dtype.kind == "b" else isinstance(item, int | float) and item % 1 == 0
        if not fits:
            raise ValueError(f"{json.dumps(item)[:40]} is no {'string' if dtype.hasobject else dtype}")
    with np.errstate(over="raise"):
        return (items.astype(np.float64) if "float" in dtype.name else items).astype(dtype)
