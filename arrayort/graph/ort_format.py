"""From ONNX Runtime's .ort format to a ModelProto.

The file is a FlatBuffer whose tables mirror ONNX's messages. The numbers below are the positions of their fields.
Its edges, kernel types and records of later optimisations are not read: the graph is complete without them.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from flatbuffers import number_types
from flatbuffers.table import Table
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto

from arrayort import errors, limits

_NEWEST_VERSION = 6
_OFFSET_BYTES = 4
_BYTE, _INT32, _INT64 = number_types.Uint8Flags, number_types.Int32Flags, number_types.Int64Flags
_FLOAT = number_types.Float32Flags
_TENSOR_TYPE, _SEQUENCE_TYPE, _MAP_TYPE = 1, 2, 3
_FIXED_SIZE, _NAMED_SIZE = 1, 2


def read_ort_format(data: bytes) -> ModelProto:
    try:
        session = _Table(_File(data), int.from_bytes(data[:_OFFSET_BYTES], "little"))
        if (version := session.text(0)) not in map(str, range(1, _NEWEST_VERSION + 1)):
            raise errors.InvalidProtobuf(
                f"version {version[:20]!r} of the .ort format is not supported; the newest is {_NEWEST_VERSION}"
            )
        return _model(session.required(1, "model"))
    except (struct.error, TypeError, ValueError) as error:  # flatbuffers raises these for a position outside the file.
        raise errors.InvalidProtobuf(f"it is a truncated or damaged .ort file: {error}") from None


class _File:
    """Counts what is read. Many offsets may point at one object, so a small file could describe a vast model."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._content_left = len(data)
        self._text_left = min(limits.ORT_TEXT_GROWTH * len(data), len(data) + limits.ORT_TEXT_BYTES)

    def count(self, nbytes: int, *, is_text: bool = False) -> None:
        """Texts have an allowance of their own, because ONNX Runtime stores a repeated text only once."""
        if is_text:
            self._text_left -= nbytes
        else:
            self._content_left -= nbytes
        if min(self._content_left, self._text_left) < 0:
            raise ValueError(f"it describes more than its {len(self.data):,} bytes can hold")


class _Table:
    """A field that is absent reads as its default, or as empty."""

    def __init__(self, file: _File, position: int) -> None:
        file.count(_OFFSET_BYTES)
        self._file, self._table = file, Table(file.data, position)

    def number(self, field: int, kind: Any, default: int = 0) -> Any:
        return self._table.Get(kind, self._table.Pos + offset) if (offset := self._offset(field)) else default

    def numbers(self, field: int, kind: Any) -> list[Any]:
        items = self._items(field, kind.bytewidth)
        return self._table.GetVectorAsNumpy(kind, self._offset(field)).tolist() if items else []

    def raw(self, field: int) -> bytes:
        items = self._items(field, 1)
        return self._file.data[items.start : items.stop]

    def string(self, field: int) -> bytes:
        return self._string_at(self._table.Pos + offset) if (offset := self._offset(field)) else b""

    def strings(self, field: int) -> Iterator[bytes]:
        return map(self._string_at, self._items(field, _OFFSET_BYTES))

    def text(self, field: int) -> str:
        return _readable(self.string(field))

    def texts(self, field: int) -> list[str]:
        return list(map(_readable, self.strings(field)))

    def table(self, field: int) -> _Table | None:
        offset = self._offset(field)
        return _Table(self._file, self._table.Indirect(self._table.Pos + offset)) if offset else None

    def required(self, field: int, name: str) -> _Table:
        if (table := self.table(field)) is None:
            raise ValueError(f"a {name} is missing")
        return table

    def tables(self, field: int) -> Iterator[_Table]:
        return (_Table(self._file, self._table.Indirect(item)) for item in self._items(field, _OFFSET_BYTES))

    def _offset(self, field: int) -> int:
        return self._table.Offset(4 + 2 * field)  # Skips two 16-bit sizes: the field list's and the table's.

    def _items(self, field: int, item_bytes: int) -> range:
        """Where the items of a vector are."""
        if not (offset := self._offset(field)):
            return range(0)
        start, nbytes = self._table.Vector(offset), self._table.VectorLen(offset) * item_bytes
        self._check_end(start + nbytes)
        self._file.count(nbytes)
        return range(start, start + nbytes, item_bytes)

    def _string_at(self, position: int) -> bytes:
        string = self._table.String(position)
        start = self._table.Indirect(position)
        self._check_end(start + _OFFSET_BYTES + self._table.Get(number_types.Uint32Flags, start))
        self._file.count(len(string), is_text=True)
        return string

    def _check_end(self, end: int) -> None:
        if end > len(self._file.data):
            raise ValueError(f"an object ends at byte {end:,} of {len(self._file.data):,}")


def _readable(string: bytes) -> str:
    return string.decode(errors="backslashreplace")


def _model(table: _Table) -> ModelProto:
    model = ModelProto(
        ir_version=table.number(0, _INT64),
        producer_name=table.text(2),
        producer_version=table.text(3),
        domain=table.text(4),
        model_version=table.number(5, _INT64),
        doc_string=table.text(6),
    )
    for opset in table.tables(1):
        model.opset_import.add(domain=opset.text(0), version=opset.number(1, _INT64))
    for entry in table.tables(9):
        model.metadata_props.add(key=entry.text(0), value=entry.text(1))
    _fill_graph(model.graph, table.required(7, "graph"), 0)
    model.graph.doc_string = table.text(8)
    return model


def _fill_graph(graph: GraphProto, table: _Table, depth: int) -> None:
    _check_depth(depth)
    for tensor in table.tables(0):
        _fill_tensor(graph.initializer.add(), tensor)
    for sparse in table.tables(7):
        added = graph.sparse_initializer.add(dims=sparse.numbers(2, _INT64))
        _fill_tensor(added.values, sparse.required(0, "sparse tensor's list of values"))
        _fill_tensor(added.indices, sparse.required(1, "sparse tensor's list of indices"))
    for node in table.tables(2):
        _fill_node(graph.node.add(), node, depth)
    described = {value.text(0): value for value in table.tables(1)}
    for ports, field in ((graph.input, 5), (graph.output, 6)):
        for name in table.texts(field):
            port = ports.add(name=name)
            if name in described and (value_type := described[name].table(2)):
                _fill_type(port.type, value_type, 0)


def _fill_node(node: NodeProto, table: _Table, depth: int) -> None:
    node.name, node.domain, node.op_type = table.text(0), table.text(2), table.text(5)
    node.input.extend(table.texts(8))
    node.output.extend(table.texts(9))
    for attribute in table.tables(10):
        _fill_attribute(node.attribute.add(), attribute, depth)


def _fill_attribute(attribute: AttributeProto, table: _Table, depth: int) -> None:
    """Attributes of other types are left without a value, and the loader refuses them."""
    attribute.name, attribute.type = table.text(0), table.number(2, _INT32)
    match attribute.type:
        case AttributeProto.FLOAT:
            attribute.f = table.number(3, _FLOAT)
        case AttributeProto.INT:
            attribute.i = table.number(4, _INT64)
        case AttributeProto.STRING:
            attribute.s = table.string(5)
        case AttributeProto.TENSOR:
            _fill_tensor(attribute.t, table.required(6, "tensor"))
        case AttributeProto.GRAPH:
            attribute.g.name = attribute.name  # The format gives a graph no name, but a saved model needs one.
            _fill_graph(attribute.g, table.required(7, "subgraph"), depth + 1)
        case AttributeProto.FLOATS:
            attribute.floats.extend(table.numbers(8, _FLOAT))
        case AttributeProto.INTS:
            attribute.ints.extend(table.numbers(9, _INT64))
        case AttributeProto.STRINGS:
            attribute.strings.extend(table.strings(10))


def _fill_tensor(tensor: TensorProto, table: _Table) -> None:
    tensor.name, tensor.data_type = table.text(0), table.number(3, _INT32)
    tensor.dims.extend(table.numbers(2, _INT64))
    if table.number(6, _INT64, default=-1) >= 0:
        raise errors.NotImplemented(f"tensor '{tensor.name}' of the .ort file keeps its data in another file")
    if tensor.data_type == TensorProto.STRING:
        tensor.string_data.extend(table.strings(5))
    else:
        tensor.raw_data = table.raw(4)


def _fill_type(proto: TypeProto, table: _Table, depth: int) -> None:
    _check_depth(depth)
    kind, value = table.number(1, _BYTE), table.required(2, "type")
    if kind == _TENSOR_TYPE:
        proto.tensor_type.elem_type = value.number(0, _INT32)
        if shape := value.table(1):
            proto.tensor_type.shape.SetInParent()
            for dimension in shape.tables(0):
                _fill_dimension(proto.tensor_type.shape.dim.add(), dimension)
    elif kind == _SEQUENCE_TYPE:
        _fill_type(proto.sequence_type.elem_type, value.required(0, "type"), depth + 1)
    elif kind == _MAP_TYPE:
        proto.map_type.key_type = value.number(0, _INT32)
        _fill_type(proto.map_type.value_type, value.required(1, "type"), depth + 1)
    else:
        raise ValueError(f"{kind} is not a kind of type")


def _fill_dimension(dimension: Any, table: _Table) -> None:
    if denotation := table.text(1):
        dimension.denotation = denotation
    if (size := table.table(0)) is None:
        return
    if (kind := size.number(0, _BYTE)) == _FIXED_SIZE:
        dimension.dim_value = size.number(1, _INT64)
    elif kind == _NAMED_SIZE:
        dimension.dim_param = size.text(2)


def _check_depth(depth: int) -> None:
    if depth > limits.BODY_DEPTH:
        raise errors.InvalidProtobuf(
            f"its subgraphs or types are nested deeper than the limit of {limits.BODY_DEPTH} levels"
        )
