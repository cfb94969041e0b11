"""Runs one node through onnx's checks and type inference for its schema."""

import reprlib
from functools import cache, lru_cache
from typing import Any, NamedTuple, cast

import numpy as np
from onnx import AttributeProto, TensorProto, TypeProto, checker, defs, helper, numpy_helper, shape_inference

from arrayort import errors
from arrayort.graph.ir import Node, Value
from arrayort.graph.operators import NEWEST_OPSET, find_schema
from arrayort.graph.shape_rules import amended_shape
from arrayort.graph.types import (
    UNKNOWN,
    Container,
    ValueType,
    read_type,
    shapeless,
    tensor_within,
    type_name,
    type_proto,
)
from arrayort.ops.registry import Type

# The shapes, axes and scales that inference reads are short vectors. Weights stay out of its cache.
_LONGEST_CONSTANT = 64
# Nor are nodes with large attributes cached, such as trees and vocabularies: they would outlive their session.
_MOST_CACHED_BYTES = 4096


class _Input(NamedTuple):
    type: ValueType
    data: bytes | None = None

    @property
    def has_unknown_length(self) -> bool:
        shape = tensor_within(self.type).shape
        return shape is None or (len(shape) == 1 and not isinstance(shape[0], int))

    def __str__(self) -> str:
        if isinstance(self.type, Container):
            return type_name(self.type)
        return str(self.type.dtype) + ("" if self.type.shape is None else f" {list(self.type.shape)}")


def infer_by_schema(node: Node, *, with_shapes: bool) -> list[ValueType]:
    """The types of the node's outputs, or [] if the node has no schema or an input's type is unknown."""
    schema = find_schema(node.domain, node.op_type, node.opset)
    if schema is None or any(value.dtype is None and value.container is None for value in node.present_inputs):
        return []
    inputs = _inputs_for_onnx(node)
    attributes = tuple(_encoded(schema, name, value) for name, value in node.attributes.items())
    infer = _infer_cached if sum(map(len, attributes)) <= _MOST_CACHED_BYTES else _infer
    if not with_shapes:
        return list(map(shapeless, infer(schema, node.opset, attributes, _shapeless(inputs), len(node.outputs))))
    return [
        Type(output.dtype, amended_shape(node, output.shape)) if isinstance(output, Type) else output
        for output in infer(schema, node.opset, attributes, inputs, len(node.outputs))
    ]


def _inputs_for_onnx(node: Node) -> tuple[_Input | None, ...]:
    """The node's inputs, amended where onnx would refuse a valid node or infer something untrue."""
    inputs = tuple(None if value is None else _summary(value) for value in node.inputs)
    if node.op_type == "Pad" and (axes := node.input(3)) is not None and axes.dtype == np.int32:
        inputs = (*inputs[:3], _Input(axes.type))  # onnx can read the values of axes only as int64.
    if node.op_type == "GroupNormalization" and node.opset < 21:
        inputs = (inputs[0], *_shapeless(inputs[1:]))  # onnx expects the parameters' shapes of opset 21.
    if node.op_type == "STFT" and (signal := node.input(0)) is not None and signal.shape and signal.rank == 2:
        inputs = (_Input(Type(signal.dtype, (*signal.shape, 1))), *inputs[1:])  # PyTorch leaves the last axis out.
    if node.op_type == "SplitToSequence" and not node.attributes.get("keepdims", 1) and (split := node.input(1)):
        if split.constant is None:
            inputs = _shapeless(inputs)
        elif split.constant.tolist() == 1:  # A split of 1 drops the axis, as an omitted split does.
            inputs = inputs[:1]
    return inputs


def _summary(value: Value) -> _Input:
    array = value.constant
    if array is None or array.ndim > 1 or array.size > _LONGEST_CONSTANT or array.dtype.kind not in "iuf":
        return _Input(value.type)
    return _Input(value.type, array.tobytes())


def _shapeless(inputs: tuple[_Input | None, ...]) -> tuple[_Input | None, ...]:
    return tuple(given and _Input(shapeless(given.type)) for given in inputs)


@cache
def _attribute_types(schema: defs.OpSchema) -> dict[str, int]:
    # onnx's stubs hide the enum's members.
    return {name: cast(Any, attribute.type).value for name, attribute in schema.attributes.items()}


def _encoded(schema: defs.OpSchema, name: str, value: Any) -> bytes:
    known = _attribute_types(schema)
    if name not in known:
        raise errors.InvalidGraph(f"{name!r} is not one of its attributes, which are {sorted(known)}")
    try:
        return _attribute_proto(name, value, known[name]).SerializeToString()
    except (AssertionError, TypeError, ValueError):
        expected = AttributeProto.AttributeType.Name(known[name])
        raise errors.InvalidGraph(f"attribute {name!r} must be of type {expected}, not {reprlib.repr(value)}") from None


def _attribute_proto(name: str, value: Any, kind: Any) -> AttributeProto:
    if isinstance(value, np.ndarray):
        value = numpy_helper.from_array(value)
    elif isinstance(value, ValueType):
        value = type_proto(value)
    elif kind == AttributeProto.INTS:  # The helper looks at each number in Python, and a forest has millions.
        return AttributeProto(name=name, type=kind, ints=value)
    return helper.make_attribute(name, value, attr_type=kind)


def _infer(
    schema: defs.OpSchema,
    opset: int,
    attributes: tuple[bytes, ...],
    inputs: tuple[_Input | None, ...],
    output_count: int,
) -> list[ValueType]:
    names = ["" if given is None else f"input {position}" for position, given in enumerate(inputs)]
    proto = helper.make_node(schema.name, names, [f"output {i}" for i in range(output_count)], domain=schema.domain)
    proto.attribute.extend(map(AttributeProto.FromString, attributes))
    types, data = {}, {}
    for name, given in zip(names, inputs, strict=True):
        if given is not None:
            types[name] = type_proto(given.type)
            if given.data is not None:
                tensor = types[name].tensor_type
                sizes = [dimension.dim_value for dimension in tensor.shape.dim]
                data[name] = TensorProto(data_type=tensor.elem_type, dims=sizes, raw_data=given.data)
    try:
        results = shape_inference.infer_node_outputs(
            schema, proto, types, data, opset_imports=[helper.make_opsetid(schema.domain, min(opset, NEWEST_OPSET))]
        )
    except checker.ValidationError as error:
        # ONNX Runtime has one class for a type outside the schema, and another for two allowed types that differ.
        kind = errors.Fail if "inconsistent type" in str(error) else errors.InvalidGraph
        raise kind(f"{error} (inputs: {_describe(inputs)})") from None
    except (RuntimeError, ValueError) as error:  # For example, a missing output or an unknown element type.
        raise errors.Fail(f"its types cannot be inferred: {error} (inputs: {_describe(inputs)})") from None
    except shape_inference.InferenceError as error:
        # onnx can take an unknown length for 0, as with Resize's sizes. The run checks shapes in any case.
        if _shapeless(inputs) != inputs and any(given and given.has_unknown_length for given in inputs):
            return _infer(schema, opset, attributes, _shapeless(inputs), output_count)
        raise errors.Fail(f"{error} (inputs: {_describe(inputs)})") from None
    outputs = [read_type(results.get(name, TypeProto())) for name in proto.output]
    return [UNKNOWN if tensor_within(output).dtype is None else output for output in outputs]


_infer_cached = lru_cache(maxsize=4096)(_infer)


def _describe(inputs: tuple[_Input | None, ...]) -> str:
    return ", ".join(str(given or "omitted") for given in inputs)
