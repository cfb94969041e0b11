"""The table of block formats, and what their decoders share. Arrays here have one row for each block."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array, DType

Decoder: TypeAlias = Callable[..., Array]


class Format(NamedTuple):
    elements: int
    layout: DType
    decode: Decoder


FORMATS: dict[str, Format] = {}


def block_format(name: str, elements: int, layout: str) -> Callable[[Decoder], Decoder]:
    """`layout` lists the block's fields as `count:type`, in NumPy's type codes. The decoder gets one array for each."""

    def register(decode: Decoder) -> Decoder:
        fields = [field.split(":") for field in layout.split()]
        record = np.dtype([("", f"<{code}", (int(count),)) for count, code in fields])
        FORMATS[f"gguf:{name}"] = Format(elements, record, decode)
        return decode

    return register


def bit_fields(words: Array, bits: int, run: int = 1, count: int | None = None) -> Array:
    """Each word's first `count` fields of `bits` bits, from the lowest. A `run` of words gives all its first fields,
    then all its second ones, and so on."""
    shifts = np.arange(count or 8 * words.itemsize // bits, dtype=words.dtype)[:, None] * bits
    fields = (words.reshape(len(words), -1, 1, run) >> shifts) & (2**bits - 1)
    return fields.reshape(len(words), -1).astype(np.int16)


def scaled(scales: Array, values: Array) -> Array:
    """In float32. Each of a block's scales applies to an equal share of its values."""
    shares = values.astype(FLOAT32).reshape(*scales.shape, -1)
    return (scales.astype(FLOAT32)[..., None] * shares).reshape(len(values), -1)
