"""The function bodies in onnx's schemas, which serve operators that have no definition."""

from collections.abc import Mapping
from typing import Any

from onnx import AttributeProto, FunctionProto, TypeProto, helper

from arrayort import errors
from arrayort.graph.ir import Node
from arrayort.graph.operators import find_schema
from arrayort.graph.types import type_proto


def has_function(domain: str, op_type: str, opset: int) -> bool:
    schema = find_schema(domain, op_type, opset)
    return schema is not None and bool(schema.all_function_opset_versions)  # type: ignore[attr-defined]


def schema_function(node: Node, attributes: Mapping[str, AttributeProto]) -> FunctionProto:
    """The schema's function body for a node whose input types are known, with the schema's attribute defaults."""
    schema: Any = find_schema(node.domain, node.op_type, node.opset)
    versions = schema.all_function_opset_versions
    # Each node keeps its own opset, so a body that is newer than the model serves as well.
    version = max((version for version in versions if version <= node.opset), default=min(versions))
    if version in schema.function_opset_versions:
        encoded = schema.get_function_with_opset_version(version)
    else:
        inputs = [f"input {position}" if value else "" for position, value in enumerate(node.inputs)]
        call = helper.make_node(node.op_type, inputs, [value.name for value in node.outputs], domain=node.domain)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [(type_proto(value.type) if value else TypeProto()).SerializeToString() for value in node.inputs]
        encoded = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
    function = FunctionProto.FromString(encoded)
    if not function.node:
        raise errors.NotImplemented("onnx has no function body for these inputs and attributes")
    function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    return function
