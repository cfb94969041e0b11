"""A session's model, kept so that it can be loaded again: for intermediates, other providers and pickles."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, field
from math import prod
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from arrayort.array.dtypes import PACKED_BITS
from arrayort.array.protocol import Array
from arrayort.errors import Fail, InvalidArgument, blaming
from arrayort.graph.external import external_data_read_by, locate
from arrayort.graph.interface import DimensionOverrides
from arrayort.graph.large_weights import set_weights_apart
from arrayort.graph.load import Model, load_model
from arrayort.graph.nchwc.survey import BLOCK_SIZE_ENTRY, BLOCK_SIZES
from arrayort.graph.source import LARGEST_MESSAGE, ModelSource, parse, path_of, read_model_file
from arrayort.graph.types import checked_dtype
from arrayort.storage.blobs import Blob, DiskFile, array_from, as_file, is_content_of, snapshot

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_HELD_FILES = 8  # A model may have a file for each tensor, and a process has few descriptors.


@dataclass(frozen=True)
class LoadSettings:
    """What a session's options change about the model that is loaded."""

    config: Mapping[str, str]
    overrides: DimensionOverrides
    initializers: Mapping[str, bytes]  # TensorProtos that replace the model's own, by name.
    must_exist: Set[str]  # The names among `initializers` that the model is required to have.
    files: Mapping[str, bytes]  # External data that is given in memory, by location.


@dataclass
class StoredModel:
    content: Blob | None  # None for a ModelProto that is too large to serialise.
    overrides: DimensionOverrides
    initializers: Mapping[str, bytes]  # TensorProtos that replace the model's own.
    files: dict[str, Blob] = field(default_factory=dict)  # External data by location.
    path: Path | None = None
    block_size: int | None = None  # The first load's block size for com.microsoft.nchwc nodes.
    keeps_undefined: bool = False  # As for `load_model`.

    @property
    def size(self) -> int:
        """The size of the model with its external data, in bytes."""
        return sum(map(len, [self.content or b"", *self.files.values()]))

    def encoded(self) -> bytes:
        if self.content is None:
            raise Fail("a ModelProto of over 2 GB is not kept: save it with external data, and load it from its path")
        return self.content[:]

    def load(self) -> Model:
        proto, apart = self.parsed()
        return load_model(self.completed(proto), self.overrides, None, apart, self.block_size, self.keeps_undefined)

    def parsed(self) -> tuple[ModelProto, dict[str, Array]]:
        """The model's proto, and any large initializers that were read as arrays and left out of the proto."""
        if isinstance(self.content, DiskFile) and not self.initializers:
            with as_file(self.content) as file:
                if split := set_weights_apart(file, len(self.content)):
                    return parse(split[0]), split[1]
        return parse(self.encoded()), {}

    def proto(self) -> ModelProto:
        """The model's proto, with all its weights inside."""
        return self.completed(parse(self.encoded()))

    def completed(self, proto: ModelProto) -> ModelProto:
        for tensor in proto.graph.initializer:
            if tensor.name in self.initializers:
                _replace(tensor, TensorProto.FromString(self.initializers[tensor.name]))
        for tensor, entries in _external_tensors(proto) if self.files else ():
            if (blob := self.files.get(entries.get("location", ""))) is not None:
                with blaming(f"initializer '{tensor.name}'"):
                    _read_into(tensor, blob, int(entries.get("offset") or 0))
        return proto

    def require_files_unchanged(self, in_memory: Collection[str]) -> None:
        """Raises if the model's files differ from what was loaded. `in_memory` names external data that has no file."""
        if self.path is None or self.content is None or self.path.is_fifo():
            return
        external = {self.path.parent / name: blob for name, blob in self.files.items() if name not in in_memory}
        for file, blob in {self.path: self.content, **external}.items():
            if not is_content_of(file, blob):
                raise Fail(f"{file} has changed since it was first read")

    def keep_file(self, location: str, file: Path) -> Blob:
        if location not in self.files:
            self.files[location] = snapshot(file, held=len(self.files) < _HELD_FILES)
        return self.files[location]

    def read_external(self, location: str, file: Path, offset: int, size: int) -> Array:
        return array_from(self.keep_file(location, file), offset, size)


def open_model(source: ModelSource, settings: LoadSettings, keeps_undefined: bool = False) -> tuple[StoredModel, Model]:
    """Loads a model for the first time.

    Reads through the `StoredModel`, so later loads are checked against these bytes.
    """
    path = path_of(source)
    stored = StoredModel(
        None, settings.overrides, settings.initializers, dict(settings.files), path, None, keeps_undefined
    )
    is_edited = stored.initializers or stored.files
    with blaming("cannot load the model" if path is None else f"cannot load {path}"):
        stored.content = _content_of(source)
        proto, apart = (parse(source), {}) if isinstance(source, ModelProto) and not is_edited else stored.parsed()
        if unknown := settings.must_exist - {tensor.name for tensor in proto.graph.initializer}:
            raise InvalidArgument(f"it has no initializers {sorted(unknown)} for the added ones to replace")
        if is_edited:
            stored.completed(proto)
    if path is None and (folder := settings.config.get(_DATA_FOLDER)):
        path = Path(folder, "model.onnx")
    with external_data_read_by(stored.read_external):
        model = load_model(proto, stored.overrides, path, apart, _given_block_size(settings), keeps_undefined)
    stored.block_size = model.block_size
    if path is not None:
        for location in dict.fromkeys(entries.get("location", "") for _, entries in _external_tensors(proto)):
            with suppress(Fail):  # The load has succeeded, so a file that cannot be found is not needed.
                stored.keep_file(location, locate(location, path))
    return stored, model


def _given_block_size(settings: LoadSettings) -> int | None:
    if (given := settings.config.get(BLOCK_SIZE_ENTRY)) is None:
        return None
    if given not in map(str, BLOCK_SIZES):
        raise InvalidArgument(f"{BLOCK_SIZE_ENTRY} must be one of {list(BLOCK_SIZES)}, not {given!r}")
    return int(given)


def _content_of(source: ModelSource) -> Blob | None:
    if isinstance(source, bytes):
        return source
    if isinstance(source, ModelProto):
        with suppress(EncodeError):
            return source.SerializeToString()
        return None
    path = Path(source)
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= LARGEST_MESSAGE:
            return snapshot(path)
    return read_model_file(path)  # Reads a pipe, and says what is wrong with any other path.


def byte_size(tensor: TensorProto) -> int:
    dtype = checked_dtype(tensor.data_type)
    return (prod(tensor.dims) * PACKED_BITS.get(dtype, 8 * dtype.itemsize) + 7) // 8


def _replace(tensor: TensorProto, added: TensorProto) -> None:
    if (tensor.data_type, tensor.dims) != (added.data_type, added.dims):
        has, given = (f"{checked_dtype(t.data_type)} {list(t.dims)}" for t in (tensor, added))
        raise Fail(f"initializer '{tensor.name}' is {has}, but the one added to the options is {given}")
    tensor.CopyFrom(added)


def _read_into(tensor: TensorProto, blob: Blob, offset: int) -> None:
    size = byte_size(tensor)
    if not 0 <= offset <= len(blob) - size:
        raise Fail(f"it needs {size} bytes at offset {offset}, but its external file has {len(blob)}")
    tensor.raw_data = blob[offset : offset + size]
    tensor.ClearField("data_location")
    tensor.ClearField("external_data")


def _external_tensors(model: ModelProto) -> Iterator[tuple[TensorProto, dict[str, str]]]:
    in_functions = _node_tensors(node for function in model.functions for node in function.node)
    defaults = _attribute_tensors(default for function in model.functions for default in function.attribute_proto)
    for tensor in (*_graph_tensors(model.graph), *in_functions, *defaults):
        if tensor.data_location == TensorProto.EXTERNAL:
            yield tensor, {entry.key: entry.value for entry in tensor.external_data}


def _graph_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    yield from (part for sparse in graph.sparse_initializer for part in _parts(sparse))
    yield from _node_tensors(graph.node)


def _node_tensors(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    return _attribute_tensors(attribute for node in nodes for attribute in node.attribute)


def _attribute_tensors(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        match attribute.type:
            case attribute.TENSOR:
                yield attribute.t
            case attribute.SPARSE_TENSOR:
                yield from _parts(attribute.sparse_tensor)
            case attribute.GRAPH:
                yield from _graph_tensors(attribute.g)


def _parts(sparse: SparseTensorProto) -> tuple[TensorProto, TensorProto]:
    return sparse.values, sparse.indices
