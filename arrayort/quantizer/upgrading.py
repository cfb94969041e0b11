"""Converts a model to the newer opset that a method needs."""

from math import prod

from onnx import FunctionProto, GraphProto, ModelProto, helper, inliner, version_converter

from arrayort.errors import blaming
from arrayort.graph.ir import Graph, Node
from arrayort.graph.load import load_model
from arrayort.partition.exporting import model_of
from arrayort.partition.standard_forms import restated_for
from arrayort.quantizer.original import opset_of, result_of, scoped_nodes, without_graph

_MOST_CONVERTED_ELEMENTS = 64  # The converter reads small constants, such as shapes. It needs no weights.
_RESTATED_DOMAIN = "arrayort.restated"


def upgrade(model: ModelProto, opset: int) -> None:
    """In place, unless the model has that opset or a newer one. Values keep their names."""
    if opset_of(model) >= opset:
        return
    light = without_graph(model)
    light.graph.node.extend(model.graph.node)
    for tensor in model.graph.initializer:
        if prod(tensor.dims) <= _MOST_CONVERTED_ELEMENTS:
            light.graph.initializer.append(tensor)
        elif all(info.name != tensor.name for info in model.graph.input):
            light.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    with blaming(f"the method needs opset {opset}, and onnx cannot convert the model from opset {opset_of(model)}"):
        converted = _converted(light, opset)
    known = {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.extend(tensor for tensor in converted.graph.initializer if tensor.name not in known)
    del model.graph.node[:], model.opset_import[:]
    model.graph.node.extend(converted.graph.node)
    model.opset_import.extend(entry for entry in converted.opset_import if entry.domain != _RESTATED_DOMAIN)
    model.ir_version = max(model.ir_version, helper.find_min_ir_version_for([helper.make_opsetid("", opset)]))


def _converted(model: ModelProto, opset: int) -> ModelProto:
    """onnx's converter gets some operators wrong, so they pass through it as calls of functions in the new opset."""
    names = {(scope, result_of(node)): node.name for scope, node in scoped_nodes(model.graph)}
    functions: list[FunctionProto] = []
    _call_restated(model.graph, load_model(model).graph, opset, functions)
    model.opset_import.add(domain=_RESTATED_DOMAIN, version=1)
    converted = version_converter.convert_version(model, opset)
    converted.functions.extend(functions)
    converted = inliner.inline_local_functions(converted)
    for scope, node in scoped_nodes(converted.graph):  # The inliner numbers the names.
        node.name = names.get((scope, result_of(node)), node.name)
    return converted


def _call_restated(proto: GraphProto, graph: Graph, opset: int, functions: list[FunctionProto]) -> None:
    producers = {value.name: node for node in graph.nodes for value in node.outputs}
    for stored in proto.node:
        if (node := producers.get(result_of(stored))) is None:
            continue
        for attribute in stored.attribute:
            if attribute.name in node.bodies:
                _call_restated(attribute.g, node.bodies[attribute.name], opset, functions)
        if restated_for(node, opset):
            functions.append(function := _as_function(node, opset, f"Restated{len(functions)}"))
            stored.domain, stored.op_type, stored.input[:] = function.domain, function.name, function.input
            del stored.attribute[:]


def _as_function(node: Node, opset: int, name: str) -> FunctionProto:
    inputs = [value for value in dict.fromkeys(node.present_inputs) if value.constant is None]
    model = model_of([node], inputs, node.outputs, {"": opset})
    constants = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in model.graph.initializer]
    reads, writes = ([info.name for info in ports] for ports in (model.graph.input, model.graph.output))
    nodes = [*constants, *model.graph.node]
    return helper.make_function(_RESTATED_DOMAIN, name, reads, writes, nodes, model.opset_import)
