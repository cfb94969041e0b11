"""Sequences, maps and optionals as plain arrays, which is all that an .npz file holds.

A sequence's elements are NAME/0, NAME/1 and so on, a map is NAME/keys and NAME/values, and an empty optional is absent.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from arrayort.array.protocol import Array
from arrayort.graph.interface import Port
from arrayort.graph.types import Container, ValueType, content
from arrayort.samples.archives import restored


def flattened(values: Mapping[str, Any]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for name, value in values.items():
        if isinstance(value, list):
            arrays |= flattened({f"{name}/{index}": item for index, item in enumerate(value)})
        elif isinstance(value, dict):
            arrays |= {f"{name}/keys": np.array(list(value)), f"{name}/values": np.array(list(value.values()))}
        elif value is not None:
            arrays[name] = value
    return arrays


def gathered(arrays: Mapping[str, Array], ports: Sequence[Port]) -> dict[str, Any]:
    """The opposite of `flattened`. Arrays that belong to no sequence or map stay as they are."""
    values: dict[str, Any] = dict(arrays)
    for port in ports:
        if (value := _take(values, port.name, content(port.type))) is not None:
            values[port.name] = value
        elif isinstance(port.type, Container) and port.type.kind == "seq":
            values.setdefault(port.name, [])
    return values


def _take(arrays: dict[str, Any], name: str, value_type: ValueType) -> Any:
    """Removes the parts of one value from `arrays`. Gives None if there are none."""
    if not isinstance(value_type, Container):
        return restored(arrays.pop(name), np.dtype(value_type.dtype)) if name in arrays else None
    if value_type.kind == "seq":
        items: list[Any] = []
        while (item := _take(arrays, f"{name}/{len(items)}", value_type.element)) is not None:
            items.append(item)
        return items or None
    parts = [f"{name}/keys", f"{name}/values"]
    if not all(part in arrays for part in parts):
        return None
    keys, values = (arrays.pop(part).ravel().tolist() for part in parts)
    if len(keys) != len(values):
        raise ValueError(f"the map '{name}' has {len(keys)} keys but {len(values)} values")
    return dict(zip(keys, values, strict=True))
