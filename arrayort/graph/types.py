"""The types of values: tensors, and the sequences, maps and optionals that hold them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from onnx import TensorProto, TensorShapeProto, TypeProto, helper

from arrayort import errors
from arrayort.array.dtypes import from_onnx
from arrayort.array.protocol import DType
from arrayort.ops.registry import Dimension, PartialShape, Type


@dataclass(frozen=True)
class Container:
    kind: Literal["seq", "map", "optional"]
    element: ValueType  # For a map, the type of its values.
    key: DType | None = None


ValueType: TypeAlias = Type | Container
UNKNOWN = Type(None)
checked_dtype = from_onnx


def tensor_within(value_type: ValueType) -> Type:
    return tensor_within(value_type.element) if isinstance(value_type, Container) else value_type


def is_optional(value_type: ValueType) -> bool:
    return isinstance(value_type, Container) and value_type.kind == "optional"


def content(value_type: ValueType) -> ValueType:
    """The type of an optional's content, or the type itself. At run time an optional is just its content, or None."""
    return value_type.element if isinstance(value_type, Container) and is_optional(value_type) else value_type


def with_shape(value_type: ValueType, change: Callable[[PartialShape], PartialShape]) -> ValueType:
    if isinstance(value_type, Container):
        return replace(value_type, element=with_shape(value_type.element, change))
    return Type(value_type.dtype, change(value_type.shape))


def shapeless(value_type: ValueType) -> ValueType:
    return with_shape(value_type, lambda _: None)


def conflict(a: ValueType, b: ValueType) -> bool:
    """Whether both types are known, and differ in more than their shapes and in being optional."""
    known = tensor_within(a).dtype is not None and tensor_within(b).dtype is not None
    return known and shapeless(content(a)) != shapeless(content(b))


def common_shape(a: PartialShape, b: PartialShape) -> PartialShape:
    """What is known of a tensor that has either shape `a` or shape `b`."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def most_known(old: PartialShape, new: PartialShape) -> PartialShape:
    """What is known of a tensor for which both partial shapes hold."""
    if old is None or new is None or len(old) != len(new):
        return old if new is None else new
    return tuple(b if a is None or isinstance(b, int) else a for a, b in zip(old, new, strict=True))


def type_name(value_type: ValueType) -> str:
    """Such as `seq(map(int64,tensor(float)))`."""
    if isinstance(value_type, Type):
        return f"tensor({_element_name(value_type.dtype)})"
    key = "" if value_type.key is None else f"{_element_name(value_type.key)},"
    return f"{value_type.kind}({key}{type_name(value_type.element)})"


def read_dimension(dimension: TensorShapeProto.Dimension) -> Dimension:
    # Some exporters write -1 for a free size.
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return dimension.dim_value
    return dimension.dim_param or None


def read_type(
    proto: TypeProto, dimension: Callable[[TensorShapeProto.Dimension], Dimension] = read_dimension
) -> ValueType:
    match proto.WhichOneof("value"):
        case None:
            return UNKNOWN
        case "tensor_type":
            tensor = proto.tensor_type
            shape = tuple(map(dimension, tensor.shape.dim)) if tensor.HasField("shape") else None
            return Type(from_onnx(tensor.elem_type) if tensor.elem_type else None, shape)
        case "sequence_type":
            return Container("seq", read_type(proto.sequence_type.elem_type))
        case "optional_type":
            return Container("optional", read_type(proto.optional_type.elem_type, dimension))
        case "map_type":
            return Container("map", read_type(proto.map_type.value_type), from_onnx(proto.map_type.key_type))
        case kind:
            raise errors.NotImplemented(f"values of type {kind.removesuffix('_type')} are not implemented")


def type_proto(value_type: ValueType) -> TypeProto:
    if isinstance(value_type, Type):
        return helper.make_tensor_type_proto(_element_type(value_type.dtype), value_type.shape)
    element = type_proto(value_type.element)
    if value_type.kind == "map":
        return helper.make_map_type_proto(_element_type(value_type.key), element)
    return (helper.make_sequence_type_proto if value_type.kind == "seq" else helper.make_optional_type_proto)(element)


def _element_name(dtype: DType | None) -> str:
    return TensorProto.DataType.Name(_element_type(dtype)).lower()


def _element_type(dtype: DType | None) -> int:
    return TensorProto.UNDEFINED if dtype is None else helper.np_dtype_to_tensor_dtype(dtype)
