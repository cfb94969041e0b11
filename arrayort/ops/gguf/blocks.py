"""The table of block formats, and what their decoders share. Arrays here have one row for each block."""

from collections.abc import Callable
from functools import reduce
from operator import or_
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


def decoded(blocks: Array, format: str) -> Array:
    """The float32 elements of blocks [blocks, bytes]. It traces, unless the format's decoder calls NumPy."""
    _, layout, decode = FORMATS[format]
    fields, start = [], 0
    for field in (layout[name] for name in layout.names or ()):
        raw, width = blocks[:, start : start + field.itemsize], field.base.itemsize
        words = (
            reduce(or_, [raw[:, at::width].astype(f"u{width}") << 8 * at for at in range(width)]) if width > 1 else raw
        )
        fields.append(words.view(field.base) if field.base.kind == "f" else words.astype(field.base, copy=False))
        start += field.itemsize
    return decode(*fields)


def bit_fields(words: Array, bits: int, run: int = 1, count: int | None = None) -> Array:
    """Each word's first `count` fields of `bits` bits, from the lowest. A `run` of words gives all its first fields,
    then all its second ones, and so on."""
    shifts = np.arange(count or 8 * words.itemsize // bits, dtype=words.dtype)[:, None] * bits
    fields = (words.reshape(words.shape[0], -1, 1, run) >> shifts) & (2**bits - 1)
    return fields.reshape(words.shape[0], -1).astype(np.int16)


def scaled(scales: Array, values: Array) -> Array:
    """In float32. Each of a block's scales applies to an equal share of its values."""
    shares = values.astype(FLOAT32).reshape(*scales.shape, -1)
    return (scales.astype(FLOAT32)[..., None] * shares).reshape(values.shape[0], -1)
