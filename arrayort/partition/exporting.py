"""A group of nodes as a valid ONNX model.

Each node of an optimised graph has an opset of its own, but a model has one for each domain. That is the original
model's opset, unless a rewrite has brought in a newer operator. Then the older nodes are restated for the newer opset.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from onnx import GraphProto, ModelProto, helper, version_converter

from arrayort import errors
from arrayort.graph.export import Exporter, is_expressible, value_info
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.types import tensor_within
from arrayort.partition.standard_forms import in_standard_operators, restated_for
from arrayort.version import __version__

_PRIVATE_INITIALIZERS_SINCE_IR = 4


def model_of(
    nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value], model_opsets: Mapping[str, int]
) -> ModelProto:
    """`nodes` are in topological order, and are left as they are."""
    if untyped := [value.name for value in inputs if tensor_within(value.type).dtype is None]:
        raise errors.Fail(f"the type of '{untyped[0]}' is unknown; declare it in the model's value_info")
    opsets = _opsets_for(list(_with_inner_nodes(nodes)), model_opsets)
    proto = GraphProto(name="group")
    _GroupExporter(proto, opsets).export_group(nodes, inputs, outputs)
    imports = [helper.make_opsetid(*entry) for entry in sorted(opsets.items())]
    ir_version = max(helper.find_min_ir_version_for(imports, ignore_unknown=True), _PRIVATE_INITIALIZERS_SINCE_IR)
    return helper.make_model(
        proto, opset_imports=imports, ir_version=ir_version, producer_name="arrayort", producer_version=__version__
    )


def _with_inner_nodes(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield from in_standard_operators(node)
        for body in node.bodies.values():
            yield from _with_inner_nodes(list(body.nodes))


def _opsets_for(nodes: Sequence[Node], model_opsets: Mapping[str, int]) -> dict[str, int]:
    """For each domain, the lowest opset from the model's own upward for which no node is too new."""
    opsets = {"": model_opsets.get("", 1)}
    for node in nodes:
        opset = opsets.get(node.domain) or model_opsets.get(node.domain, 1)
        while opset < node.opset and not is_expressible({node.domain: opset}, node):
            opset += 1
        opsets[node.domain] = opset
    return opsets


class _GroupExporter(Exporter):
    def export_group(self, nodes: Sequence[Node], inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self._main.input.extend(value_info(self._name(value), value.type) for value in inputs)
        self._main.output.extend(value_info(self._name(value), value.type) for value in outputs)
        for node in nodes:
            self._add(self._main, node)

    def _add(self, proto: GraphProto, node: Node) -> None:
        for part in in_standard_operators(node):
            opset = self._opsets[part.domain]
            if restated := restated_for(part, opset):
                for each in restated:
                    self._add(proto, each)
            elif part.opset == opset or not part.is_defined or is_expressible(self._opsets, part):
                super()._add(proto, replace(part, opset=opset))
            else:
                self._add_converted(proto, part, opset)

    def _add_converted(self, proto: GraphProto, node: Node, opset: int) -> None:
        """Through onnx's version converter, as a model of this one node."""
        if node.bodies or node.domain:
            raise errors.NotImplemented(f"{node.label} cannot be written in opset {opset}")
        read = {f"input {at}": value for at, value in enumerate(dict.fromkeys(node.present_inputs))}
        written = {f"output {at}": value for at, value in enumerate(node.outputs) if value.name}
        alone = GraphProto(name="node")
        alone.input.extend(value_info(name, value.type) for name, value in read.items())
        alone.output.extend(value_info(name, value.type) for name, value in written.items())
        Exporter(alone, {"": node.opset}).export(Graph(read, written, nodes={node: None}))
        with errors.blaming(f"{node.label} cannot be written in opset {opset}"):
            model = helper.make_model(alone, opset_imports=[helper.make_opsetid("", node.opset)])
            converted = version_converter.convert_version(model, opset).graph
        names = {"": "", **{name: self._read(proto, value) for name, value in (read | written).items()}}

        def renamed(name: str) -> str:
            if name not in names:
                names[name] = self._value_names.unique(f"{node.name}/{name}")
            return names[name]

        for tensor in converted.initializer:
            tensor.name = renamed(tensor.name)
        for part in converted.node:
            part.name = self._node_names.unique(node.name)
            part.input[:], part.output[:] = list(map(renamed, part.input)), list(map(renamed, part.output))
        proto.initializer.extend(converted.initializer)
        proto.node.extend(converted.node)
