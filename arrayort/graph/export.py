"""Writes a graph back to protobuf, in the opsets of the model that it came from."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from arrayort.array.protocol import Array
from arrayort.errors import ERRORS
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.operators import NEWEST_OPSET, find_schema, is_defined
from arrayort.graph.types import Container, ValueType, tensor_within, type_proto, with_shape
from arrayort.ops import registry
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.registry import Type

# Larger constants go to the main graph, for bodies to share. Smaller constants stay in their body, where shape
# inference sees them.
_LOCAL_BYTES = 1024


class Inexpressible(Exception):
    """The graph has a node that the opsets lack."""


def is_expressible(opsets: Mapping[str, int], node: Node) -> bool:
    """Whether the node is valid, and means the same, in these opsets. As a side effect, infers the node's outputs."""
    opset = opsets.get(node.domain)
    if opset is None or not is_defined(node.domain, node.op_type, opset):
        return False
    if opset != node.opset:
        same_meaning = registry.find(node.domain, node.op_type, opset) is node.definition
        if not same_meaning or find_schema(node.domain, node.op_type, opset) is None:
            return False
    try:
        infer_node(replace(node, opset=opset), may_not_run=True)
    except ERRORS:
        return False
    return True


class Exporter:
    """Fills the nodes and initializers of `main`. A value keeps its name if no other value in the model has it."""

    def __init__(self, main: GraphProto, opsets: Mapping[str, int]) -> None:
        self._main, self._opsets = main, opsets
        self._names: dict[Value, str] = {}
        self._value_names, self._node_names = _Names(), _Names()
        self._shared: dict[Hashable, str] = {}
        self.domains: set[str] = set()

    def export(self, graph: Graph) -> None:
        self._names |= {value: name for name, value in graph.inputs.items()}
        self._value_names.taken |= {*graph.inputs, *graph.outputs}
        self._main.initializer.extend(_tensor(default, name) for name, default in graph.defaults.items())
        self._fill(self._main, graph, graph.outputs.items())

    def _fill(self, proto: GraphProto, graph: Graph, outputs: Iterable[tuple[str, Value]]) -> None:
        aliases = []
        for name, value in outputs:
            if value.producer is None or self._names.setdefault(value, name) != name:
                aliases.append((name, value))
        for node in graph.nodes:
            self._add(proto, node)
        for name, value in aliases:
            if self._names.get(value) != name:
                self._names[alias := Value(name)] = name
                self._add(proto, Node(name, "Identity", [value], [alias], {}, NEWEST_OPSET))

    def _add(self, proto: GraphProto, node: Node) -> None:
        if node.opset != self._opsets.get(node.domain) and not is_expressible(self._opsets, node):
            raise Inexpressible(f"{node.label} cannot be written in the model's opset")
        self.domains.add(node.domain)
        inputs = [self._read(proto, value) for value in node.operands]
        outputs = [self._name(value) if value.name else "" for value in node.outputs]
        added = NodeProto(name=self._node_names.unique(node.name), op_type=node.op_type, input=inputs, output=outputs)
        added.domain = node.domain
        added.attribute.extend(self._attribute(node, name, value) for name, value in node.attributes.items())
        for name, body in node.bodies.items():
            self._names |= {inner: self._read(proto, outer) for inner, outer in node.captured(body).items()}
            added.attribute.append(helper.make_attribute(name, self._body(body, f"{added.name}/{name}", node)))
        proto.node.append(added)

    def _body(self, body: Graph, name: str, owner: Node) -> GraphProto:
        proto = GraphProto(name=name)
        output_names = self._declared_names(body) if owner.domain == CONTRIB_DOMAIN else None
        proto.input.extend(value_info(self._name(value), value.type) for value in body.inputs.values())
        output_names = output_names or [self._value_names.unique(value.name) for value in body.outputs.values()]
        outputs = list(zip(output_names, body.outputs.values(), strict=True))
        for (output, value), declared in zip(outputs, body.declared_outputs, strict=True):
            is_declared = tensor_within(declared).dtype is not None
            proto.output.append(_info(output, declared if is_declared else _unnamed(value.type)))
        self._fill(proto, body, outputs)
        return proto

    def _declared_names(self, body: Graph) -> list[str] | None:
        """Keeps a body's declared input names and returns its output names, since ONNX Runtime's searches demand them.

        Returns None, and keeps no name, if a name would hide a value that the body reads.
        """
        names = [*body.inputs, *body.declared_output_names]
        if len(set(names) - {self._names[value] for value in body.captures}) < len(names):
            return None
        self._value_names.taken.update(names)
        self._names |= {value: name for name, value in body.inputs.items()}
        return body.declared_output_names

    def _name(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = self._value_names.unique(value.name)
        return self._names[value]

    def _read(self, proto: GraphProto, value: Value | None) -> str:
        if value is None:
            return ""
        if value in self._names or (array := value.constant) is None:
            return self._name(value)
        if array.nbytes <= _LOCAL_BYTES:
            proto.initializer.append(_tensor(array, self._name(value)))
            return self._name(value)
        key = (array.ctypes.data, array.dtype, array.shape, array.strides)
        if key not in self._shared:
            self._shared[key] = self._name(value)
            self._main.initializer.append(_tensor(array, self._shared[key]))
        return self._shared[key]

    def _attribute(self, node: Node, name: str, value: Any) -> AttributeProto:
        schema: Any = find_schema(node.domain, node.op_type, self._opsets[node.domain])
        if isinstance(value, Type | Container):
            return helper.make_attribute(name, type_proto(value))
        if isinstance(value, np.ndarray):
            return helper.make_attribute(name, _tensor(value, ""))
        kind: Any = AttributeProto.INTS if value == () else None
        if schema is not None and name in schema.attributes:
            kind = schema.attributes[name].type.value
        return helper.make_attribute(name, float(value) if kind == AttributeProto.FLOAT else value, attr_type=kind)


class _Names:
    def __init__(self) -> None:
        self.taken = {""}

    def unique(self, name: str) -> str:
        while name in self.taken:
            name = f"{name}_{len(self.taken)}"
        self.taken.add(name)
        return name


def _tensor(array: Array, name: str) -> TensorProto:
    return numpy_helper.from_array(np.asarray(array, order="C"), name)


def _unnamed(value_type: ValueType) -> ValueType:
    """Drops dimensions' names.

    To arrayort they are only labels, but other runtimes take equal names for equal sizes.
    """
    return with_shape(value_type, lambda shape: shape and tuple(s if isinstance(s, int) else None for s in shape))


def value_info(name: str, inferred: ValueType) -> ValueInfoProto:
    return _info(name, _unnamed(inferred))


def _info(name: str, value_type: ValueType) -> ValueInfoProto:
    if tensor_within(value_type).dtype is None:
        return ValueInfoProto(name=name)
    return helper.make_value_info(name, type_proto(value_type))
