"""Loading: a checked, sorted and typed graph that shares nothing with its source."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from onnx import IR_VERSION, ModelProto

from arrayort import errors
from arrayort.array.protocol import Array
from arrayort.errors import blaming
from arrayort.graph.build import add_nodes
from arrayort.graph.interface import DimensionOverrides, Port, fits, input_port, output_port
from arrayort.graph.ir import Graph, Value
from arrayort.graph.source import ModelSource, parse, path_of
from arrayort.graph.tensors import read_initializers, read_only
from arrayort.graph.texts import with_readable_texts
from arrayort.graph.types import conflict, type_name, with_shape
from arrayort.ops.registry import Type

# Before this IR version every initializer had to be listed as an input, so being listed meant nothing.
_OVERRIDABLE_SINCE_IR = 4
_UNSET_VERSION = 2**63 - 1


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


@dataclass(frozen=True)
class Model:
    graph: Graph
    inputs: list[Port]  # The inputs that have no initializer.
    overridable: list[Port]  # The inputs that have an initializer.
    outputs: list[Port]
    metadata: ModelMetadata
    values: dict[str, Value]  # The main graph's values, by name.
    block_size: int | None  # The block size of the model's com.microsoft.nchwc nodes, if it had any.


def load_model(
    source: ModelSource,
    overrides: DimensionOverrides | None = None,
    path: Path | None = None,
    apart: Mapping[str, Array] | None = None,
    block_size: int | None = None,
    keeps_undefined: bool = False,
) -> Model:
    """Loads a model. If `source` is not a path, `path` says where it was read from.

    `apart` has initializers that were cut out of the source. An operator without a definition is refused, unless
    `keeps_undefined` leaves such nodes for a plugin to claim.
    """
    path = path or path_of(source)
    with blaming("cannot load the model" if path is None else f"cannot load {path}"):
        proto = with_readable_texts(parse(source))
        return _load(proto, path, overrides or DimensionOverrides(), apart or {}, block_size, keeps_undefined)


def _load(
    proto: ModelProto,
    path: Path | None,
    overrides: DimensionOverrides,
    apart: Mapping[str, Array],
    block_size: int | None,
    keeps_undefined: bool,
) -> Model:
    if not proto.opset_import:
        raise errors.Fail("it imports no opset")
    if proto.ir_version > IR_VERSION:
        raise errors.Fail(f"IR version {proto.ir_version} is not supported; the newest is {IR_VERSION}")
    graph, weights = Graph(), {**apart, **read_initializers(proto.graph, path)}
    inputs: list[Port] = []
    overridable: list[Port] = []
    for info in proto.graph.input:
        if info.name in weights and proto.ir_version < _OVERRIDABLE_SINCE_IR:
            continue
        with blaming(f"input '{info.name}'"):
            port = input_port(info, overrides)
            _add_input(graph, port, weights.pop(info.name, None))
        (overridable if info.name in graph.defaults else inputs).append(port)
    constants = {name: Value.of(name, weight) for name, weight in weights.items()}
    values, block_size = add_nodes(graph, proto, constants | graph.inputs, path, block_size, keeps_undefined)
    outputs = []
    for info in proto.graph.output:
        with blaming(f"output '{info.name}'"):
            outputs.append(output_port(info, values))
        graph.add_output(info.name, values[info.name])
    return Model(graph, inputs, overridable, outputs, _metadata(proto), values, block_size)


def _add_input(graph: Graph, port: Port, default: Array | None) -> None:
    if port.name in graph.inputs:
        raise errors.Fail("it is declared twice")
    # Trust only the sizes that feeds are checked against. An input declared as a scalar accepts any shape.
    graph.inputs[port.name] = Value.typed(port.name, with_shape(port.type, lambda _: port.shape or None))
    if default is None:
        return
    if conflict(port.type, Type(default.dtype)) or not fits(default.shape, port.shape):
        raise errors.Fail(
            f"it is declared as {type_name(port.type)} {list(port.shape or ())}, "
            f"but its initializer is {type_name(Type(default.dtype))} {list(default.shape)}"
        )
    graph.defaults[port.name] = read_only(default)


def _metadata(proto: ModelProto) -> ModelMetadata:
    return ModelMetadata(
        producer_name=proto.producer_name,
        graph_name=proto.graph.name,
        graph_description=proto.graph.doc_string,
        domain=proto.domain,
        description=proto.doc_string,
        version=proto.model_version if proto.HasField("model_version") else _UNSET_VERSION,
        custom_metadata_map={entry.key: entry.value for entry in proto.metadata_props},
    )
