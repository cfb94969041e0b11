"""Between maps and tensors."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64, STRING, zero_of
from arrayort.array.protocol import Array, ArrayModule, DType, FreshMaps, Map
from arrayort.errors import Fail
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.features import only_one
from arrayort.ops.ml.rows import as_rows, ml_op
from arrayort.ops.ml.tables import Lookup, table
from arrayort.ops.number_text import parsed
from arrayort.ops.registry import Type

# What CastMap gives, and what stands for a key that a sparse map lacks. "0.f" is ONNX Runtime's.
_CAST_TARGETS: dict[str, tuple[DType, int | str]] = {
    "TO_FLOAT": (FLOAT32, 0),
    "TO_INT64": (INT64, 0),
    "TO_STRING": (STRING, "0.f"),
}
_MANY_ROWS = 64


def _prepare_zip(classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()) -> dict[str, Any]:
    labels: Sequence[Any] = only_one(classlabels_int64s=classlabels_int64s, classlabels_strings=classlabels_strings)
    return {"keys": sorted(labels), "columns": sorted(range(len(labels)), key=labels.__getitem__)}


@ml_op("ZipMap", host_only=True, prepare=_prepare_zip)
def zip_map(xp: ArrayModule, x: Array, *, keys: list[Any], columns: list[int]) -> FreshMaps:
    """The keys are in sorted order, as ONNX Runtime gives them."""
    rows = as_rows(x, len(keys))
    if len(rows) < _MANY_ROWS:
        return FreshMaps(map(dict, map(zip, repeat(keys), rows[:, columns].tolist())))
    # Copies of one dict need no growing, and filling them by column makes no list or pair for each row.
    maps = FreshMaps(map(dict.copy, repeat(dict.fromkeys(keys, 0.0), len(rows))))
    for key, column in zip(keys, columns, strict=True):
        for entries, value in zip(maps, rows[:, column].tolist(), strict=True):
            entries[key] = value
    return maps


def _prepare_vectorizer(int64_vocabulary: Sequence[int] = (), string_vocabulary: Sequence[str] = ()) -> dict[str, Any]:
    words = table(int64_vocabulary=int64_vocabulary, string_vocabulary=string_vocabulary)
    vocabulary = Lookup(words)
    return {"vocabulary": vocabulary, "sources": vocabulary.find(words)}


def _vectorized_type(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    return [Type(None, (1, sum(map(len, attributes.values()))))]  # onnx infers the dtype, from the map's.


@ml_op("DictVectorizer", host_only=True, prepare=_prepare_vectorizer, infer=_vectorized_type)
def dict_vectorizer(xp: ArrayModule, entries: Map, *, vocabulary: Lookup, sources: Array) -> Array:
    """A word may be listed twice, so `sources` has for each column the position at which its word is found."""
    values = np.full(vocabulary.missing + 1, zero_of(entries.dtype), entries.dtype)
    values[vocabulary.find(np.array(list(entries), object))] = np.array(list(entries.values()), entries.dtype)
    return values.take(sources)[None]


def _cast_type(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    check_choice("cast_to", cast_to := attributes.get("cast_to", "TO_FLOAT"), _CAST_TARGETS)
    return [Type(_CAST_TARGETS[cast_to][0], (1, None))]


@ml_op("CastMap", host_only=True, infer=_cast_type)
def cast_map(
    xp: ArrayModule, entries: Map, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> Array:
    """One row: the values in the order of their keys, or with "SPARSE" each at the position that its key gives."""
    check_choice("map_form", map_form, ("DENSE", "SPARSE"))
    (dtype, absent), keys = _CAST_TARGETS[cast_to], sorted(entries)
    values = np.fromiter(map(entries.get, keys), entries.dtype, len(keys))
    if dtype == STRING != values.dtype:
        values = np.array([f"{number:f}" for number in values.tolist()], STRING)
    elif values.dtype == STRING != dtype:
        values = parsed(values, dtype)
    if map_form == "DENSE":
        return values.astype(dtype)[None]
    if max_map < 1 or min(keys, default=0) < 0:
        raise Fail(f"a sparse map needs a positive max_map and no negative key, not {max_map} and keys from {keys[:1]}")
    row, kept = xp.full((1, max_map), absent, dtype), bisect_left(keys, max_map)
    row[0, keys[:kept]] = values[:kept].astype(dtype)
    return row
