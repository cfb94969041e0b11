"""Encoding and decoding categories."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64, STRING
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.limits import check_size
from arrayort.ops.checks.features import check_length, common_length
from arrayort.ops.ml.rows import ml_op
from arrayort.ops.ml.tables import Lookup, table
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait

_DEFAULT_STRING = "_Unused"


class _Translation:
    def __init__(self, keys: Array, values: Array, default: object, *, last_wins: bool = True) -> None:
        common_length(keys=keys, values=values)
        self._lookup = Lookup(keys, last_wins=last_wins)
        self._values = np.append(values, np.array(default, values.dtype))

    def __call__(self, x: Array) -> Array:
        return self._values.take(self._lookup.find(x).ravel()).reshape(x.shape)


def _prepare_mapper(
    cats_strings: Sequence[str] = (),
    cats_int64s: Sequence[int] = (),
    default_string: str = _DEFAULT_STRING,
    default_int64: int = -1,
) -> dict[str, Any]:
    strings, integers = np.array(cats_strings, STRING), np.array(cats_int64s, INT64)
    return {
        "encode": _Translation(strings, integers, default_int64),
        "decode": _Translation(integers, strings, default_string),
    }


def _prepare_classes(classes_strings: Sequence[str] = (), **defaults: Any) -> dict[str, Any]:
    return _prepare_mapper(classes_strings, range(len(classes_strings)), **defaults)


def _mapped_type(inputs: list[Type], attributes: Mapping[str, Any]) -> list[Type]:
    [(dtype, shape)] = inputs
    return [Type(None if dtype is None else INT64 if dtype == STRING else STRING, shape)]


@ml_op("CategoryMapper", host_only=True, prepare=_prepare_mapper, infer=_mapped_type)
@ml_op("LabelEncoder", host_only=True, prepare=_prepare_classes, infer=_mapped_type)
def category_mapper(xp: ArrayModule, x: Array, *, encode: _Translation, decode: _Translation) -> Array:
    return encode(x) if x.dtype == STRING else decode(x)


def _prepare_encoder(
    last_wins: bool,
    /,
    default_string: str = _DEFAULT_STRING,
    default_int64: int = -1,
    default_float: float = -0.0,
    default_tensor: Array | None = None,
    **tables: Any,
) -> dict[str, Any]:
    keys, values = (
        table(**{f"{side}_{form}": tables.get(f"{side}_{form}") for form in ("strings", "int64s", "floats", "tensor")})
        for side in ("keys", "values")
    )
    if default_tensor is None:
        default = {"O": default_string, "i": default_int64, "f": default_float}[values.dtype.kind]
    else:
        check_length("default_tensor", default_tensor.ravel(), 1)
        default = default_tensor.item()
    return {"translate": _Translation(keys, values, default, last_wins=last_wins)}


# Which of two equal keys counts is specified from version 4. Before that, ONNX Runtime takes the first.
@ml_op("LabelEncoder", since=4, host_only=True, prepare=partial(_prepare_encoder, True), traits=Trait.JUMPS)
@ml_op("LabelEncoder", since=2, host_only=True, prepare=partial(_prepare_encoder, False))
def label_encoder(xp: ArrayModule, x: Array, *, translate: _Translation) -> Array:
    return translate(x)


def _prepare_one_hot(
    cats_int64s: Sequence[int] = (), cats_strings: Sequence[str] = (), zeros: int = 1
) -> dict[str, Any]:
    return {"categories": Lookup(table(cats_int64s=cats_int64s, cats_strings=cats_strings)), "zeros": zeros}


@ml_op("OneHotEncoder", host_only=True, prepare=_prepare_one_hot, traits=Trait.JUMPS)
def one_hot_encoder(xp: ArrayModule, x: Array, *, categories: Lookup, zeros: int) -> Array:
    positions = categories.find(np.trunc(x) if x.dtype.kind == "f" else x)
    if not zeros and (unknown := x[positions == categories.missing]).size:
        raise Fail(f"{unknown.item(0)!r} is not one of the categories, and `zeros` is 0")
    check_size((*x.shape, categories.missing), FLOAT32.itemsize)
    encoded, known = np.zeros((*x.shape, categories.missing), FLOAT32), np.flatnonzero(positions != categories.missing)
    encoded.reshape(-1)[known * categories.missing + positions.take(known)] = 1
    return encoded
