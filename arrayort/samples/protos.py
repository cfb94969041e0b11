"""Values in .pb files, as ONNX's test_data_set folders hold them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from onnx import MapProto, OptionalProto, SequenceProto, TensorProto, numpy_helper
from onnx.checker import ValidationError

from arrayort.graph.interface import Port
from arrayort.graph.types import Container, ValueType
from arrayort.samples.archives import reading

_NUMBERED = re.compile(r"input_(\d+)\.pb", re.IGNORECASE)


def is_numbered_input(path: Path) -> bool:
    return bool(_NUMBERED.fullmatch(path.name))


def input_named_by(path: Path, inputs: Sequence[Port], overridable: Sequence[Port]) -> str | None:
    """The name that the tensor has, if that is an input's. Else the input at the position that input_N.pb gives."""
    ports = [*inputs, *overridable]
    if not any(isinstance(port.type, Container) for port in ports):
        with reading(path, "a .pb file", DecodeError):
            name = TensorProto.FromString(path.read_bytes()).name
        if name in (port.name for port in ports):
            return name
    numbered = _NUMBERED.fullmatch(path.name)
    return ports[int(numbered[1])].name if numbered and int(numbered[1]) < len(ports) else None


def read_proto(path: Path, value_type: ValueType) -> Any:
    with reading(path, "a .pb file", DecodeError, IndexError, KeyError, TypeError, ValidationError):
        content = path.read_bytes()
        if not isinstance(value_type, Container):
            return numpy_helper.to_array(TensorProto.FromString(content), str(path.parent))
        if value_type.kind == "seq":
            return numpy_helper.to_list(SequenceProto.FromString(content))
        if value_type.kind == "map":
            return {
                key.decode() if isinstance(key, bytes) else key: value.item()
                for key, value in numpy_helper.to_dict(MapProto.FromString(content)).items()
            }
        return numpy_helper.to_optional(OptionalProto.FromString(content))
