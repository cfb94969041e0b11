"""Reads a file's large initializers straight into arrays. Through protobuf, each would be copied three times."""

from collections.abc import Iterator
from io import BufferedIOBase
from math import prod
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, TensorProto

from arrayort.array.dtypes import PACKED_BITS, from_onnx
from arrayort.array.protocol import Array
from arrayort.errors import InvalidArgument
from arrayort.limits import check_size

_LARGE_BYTES = 32 << 10
_VARINT, _SIZED = 0, 2  # Wire types.
_FIXED_BYTES = {1: 8, 5: 4}
_LONGEST_VARINT = 10
_GRAPH = ModelProto.GRAPH_FIELD_NUMBER


class _Field(NamedTuple):
    number: int
    start: int
    content: int  # Where the content begins, or `stop` if the field has no length.
    stop: int


def set_weights_apart(file: BufferedIOBase, size: int) -> tuple[bytes, dict[str, Array]] | None:
    """The model's bytes without its large initializers, and those initializers by name.

    None for a faulty file: the ordinary loader will then explain the fault.
    """
    weights: dict[str, Array] = {}
    try:
        parts = [
            _lean_graph(file, field, weights) if field.number == _GRAPH else _read(file, field.start, field.stop)
            for field in _fields(file, 0, size)
        ]
    except (DecodeError, InvalidArgument, KeyError, ValueError):
        return None
    return b"".join(parts), weights


def _lean_graph(file: BufferedIOBase, graph: _Field, weights: dict[str, Array]) -> bytes:
    kept, start = [], graph.content
    for field in _fields(file, graph.content, graph.stop):
        is_large = field.number == GraphProto.INITIALIZER_FIELD_NUMBER and field.stop - field.content >= _LARGE_BYTES
        if is_large and (found := _plain_weight(file, field)):
            weights.update([found])
            kept.append(_read(file, start, field.start))
            start = field.stop
    content = b"".join([*kept, _read(file, start, graph.stop)])
    length = [len(content) >> shift & 0x7F | 0x80 for shift in range(0, 28, 7)] + [len(content) >> 28]
    return bytes([graph.number << 3 | _SIZED, *length]) + content


def _plain_weight(file: BufferedIOBase, initializer: _Field) -> tuple[str, Array] | None:
    """An initializer's name and array, if its raw data has exactly the layout of a NumPy array."""
    fields = _fields(file, initializer.content, initializer.stop, most=64)
    raw = next((field for field in fields if field.number == TensorProto.RAW_DATA_FIELD_NUMBER), None)
    if raw is None:
        return None
    tensor = TensorProto.FromString(
        _read(file, initializer.content, raw.start) + _read(file, raw.stop, initializer.stop)
    )
    dtype, size = from_onnx(tensor.data_type), raw.stop - raw.content
    is_plain = not (dtype.hasobject or dtype in PACKED_BITS or tensor.data_location or tensor.HasField("raw_data"))
    if not is_plain or not isinstance(tensor.name, str) or prod(tensor.dims) * dtype.itemsize != size:
        return None
    check_size(tuple(tensor.dims), dtype.itemsize)
    file.seek(raw.content)
    content = np.empty(size, np.uint8)
    file.readinto(content.data)
    return tensor.name, content.view(dtype).reshape(tensor.dims)


def _fields(file: BufferedIOBase, start: int, stop: int, most: int = -1) -> Iterator[_Field]:
    while start < stop and most:
        file.seek(start)
        number, wire_type = divmod(_varint(file), 8)
        value = _varint(file) if wire_type in (_VARINT, _SIZED) else _FIXED_BYTES[wire_type]
        end = file.tell() + (0 if wire_type == _VARINT else value)
        if not number or end > stop:
            raise ValueError("not a field of a model")
        yield _Field(number, start, end - value if wire_type == _SIZED else end, end)
        start, most = end, most - 1


def _varint(file: BufferedIOBase) -> int:
    value = 0
    for position in range(_LONGEST_VARINT):
        (byte,) = file.read(1)
        value |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return value
    raise ValueError("not a varint")


def _read(file: BufferedIOBase, start: int, stop: int) -> bytes:
    file.seek(start)
    return file.read(stop - start)
