"""Saving models. `optimized_model_filepath` gets the model after the rewrites that its own opsets can express."""

import logging
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, TensorProto, ValueInfoProto, helper
from onnx.external_data_helper import set_external_data

from arrayort import errors
from arrayort.files import atomic_write
from arrayort.graph.export import Exporter, Inexpressible, is_expressible
from arrayort.graph.interface import Port
from arrayort.graph.load import load_model
from arrayort.graph.operators import IMPLICIT_OPSETS
from arrayort.graph.scope import imported_opsets
from arrayort.graph.types import type_proto
from arrayort.optimize import optimize
from arrayort.optimize.extras import Extras
from arrayort.optimize.integers import INTEGER_ARITHMETIC
from arrayort.optimize.widening import WIDENING
from arrayort.storage.stored import StoredModel, byte_size

_DATA_NAME = "session.optimized_model_external_initializers_file_name"
_LEAST_EXTERNAL = "session.optimized_model_external_initializers_min_size_in_bytes"
_MOST_INLINE_BYTES = 1536 << 20  # A protobuf ends at 2 GiB, and the nodes need room too.
_ALIGNMENT = 4096  # Lets other runtimes map the weights.
_PRIVATE_INITIALIZERS_SINCE_IR = 4


@dataclass(frozen=True)
class SaveSettings:
    path: Path
    config: Mapping[str, str]  # The session's config entries.
    level: int
    disabled: Collection[str]
    extras: Extras


def save_optimized(stored: StoredModel, settings: SaveSettings, log: Callable[[int, str], None]) -> None:
    path, config = settings.path, settings.config
    with errors.blaming(f"cannot save the optimised model to {path}"):
        default_format = "ORT" if path.suffix == ".ort" else "ONNX"
        if config.get("session.save_model_format", default_format) != "ONNX":
            raise errors.NotImplemented("the ORT format can be read but not written; save it as .onnx")
        proto = stored.proto()
        try:
            proto = _optimized(proto, stored, settings)
        except Inexpressible as error:
            log(logging.WARNING, f"{error}, so {path} gets the model without rewrites")
        write_model(proto, path, config.get(_DATA_NAME, ""), int(config.get(_LEAST_EXTERNAL, 1024)))
    log(logging.INFO, f"saved the optimised model to {path}")


def _optimized(original: ModelProto, stored: StoredModel, settings: SaveSettings) -> ModelProto:
    model = load_model(original, stored.overrides, block_size=stored.block_size, keeps_undefined=stored.keeps_undefined)
    imported = imported_opsets(original.opset_import)
    opsets = IMPLICIT_OPSETS | imported
    # Narrow weights stay narrow: the file would grow up to eightfold, and each provider can widen them as it loads.
    kept = [*settings.disabled, "dequantized_weights", "quantized_round_trip", INTEGER_ARITHMETIC, WIDENING]
    optimize(model.graph, settings.level, kept, admits=partial(is_expressible, opsets), extras=settings.extras)

    rewritten = ("graph", "functions", "opset_import", "training_info")
    proto = ModelProto(**{field.name: value for field, value in original.ListFields() if field.name not in rewritten})
    proto.ir_version = max(proto.ir_version, _PRIVATE_INITIALIZERS_SINCE_IR)
    proto.graph.name, proto.graph.doc_string = original.graph.name or "main", original.graph.doc_string
    inputs = {port.name: port for port in (*model.inputs, *model.overridable)}
    proto.graph.input.extend(_refined(info, inputs[info.name]) for info in original.graph.input if info.name in inputs)
    proto.graph.output.extend(map(_refined, original.graph.output, model.outputs))
    exporter = Exporter(proto.graph, opsets)
    exporter.export(model.graph)
    domains = exporter.domains | (imported.keys() & {""}) or imported.keys()
    proto.opset_import.extend(helper.make_opsetid(domain, opsets[domain]) for domain in sorted(domains))
    return proto


def _refined(declared: ValueInfoProto, port: Port) -> ValueInfoProto:
    """The declaration, with the sizes that overrides and inference have fixed."""
    info = ValueInfoProto.FromString(declared.SerializeToString())
    tensor = info.type.tensor_type
    if not (tensor.elem_type and tensor.HasField("shape")):
        info.type.CopyFrom(type_proto(port.type))
    for dimension, size in zip(tensor.shape.dim, port.shape or (), strict=False):
        if isinstance(size, int):
            dimension.dim_value = size
    return info


def write_model(proto: ModelProto, path: Path, data_name: str = "", least_bytes: int = 1024) -> None:
    """Writes a model, with large weights in a data file if need be.

    Neither file is replaced until both are complete.
    """
    weights = [tensor for tensor in proto.graph.initializer if tensor.HasField("raw_data")]
    if not data_name and sum(map(byte_size, weights)) > _MOST_INLINE_BYTES:
        data_name = f"{path.name}.data"
    if data_name and (Path(data_name).anchor or ".." in Path(data_name).parts or path.parent / data_name == path):
        raise errors.InvalidArgument(f"{_DATA_NAME} must name another file in the model's folder, not {data_name!r}")
    with ExitStack() as files:
        model_file = files.enter_context(atomic_write(path))
        if data_name:
            data_file = files.enter_context(atomic_write(path.parent / data_name))
            for tensor in weights:
                if byte_size(tensor) >= max(least_bytes, 1):
                    move_out(tensor, data_file, data_name)
        model_file.write(proto.SerializeToString())


def move_out(tensor: TensorProto, file: BinaryIO, location: str) -> None:
    """Makes the tensor's raw data external, at the end of `file`."""
    if byte_size(tensor) >= _ALIGNMENT:
        file.write(bytes(-file.tell() % _ALIGNMENT))
    set_external_data(tensor, location, file.tell(), byte_size(tensor))
    file.write(tensor.raw_data)
    tensor.ClearField("raw_data")
