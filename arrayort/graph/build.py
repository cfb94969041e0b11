"""From NodeProtos to checked and sorted nodes, with calls of functions inlined."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from arrayort import errors
from arrayort.errors import blaming
from arrayort.graph.functions import has_function, schema_function
from arrayort.graph.gradient import expand_gradient, is_gradient, link_gradient
from arrayort.graph.ignored_attributes import ignored_attributes
from arrayort.graph.inference import infer_node
from arrayort.graph.ir import CycleError, Graph, Node, Value
from arrayort.graph.nchwc.nodes import is_nchwc
from arrayort.graph.nchwc.survey import Survey
from arrayort.graph.nchwc.unblocking import Unblocker
from arrayort.graph.nesting import check_nesting
from arrayort.graph.operators import (
    IMPLICIT_OPSETS,
    NEWEST_OPSET,
    NO_OPSET,
    is_defined,
    may_go_to_plugin,
    refuse_undefined,
)
from arrayort.graph.provenance import Fate, Origin, Rewrite, note
from arrayort.graph.scope import Attribute, FunctionKey, Scope, domain_name, imported_opsets
from arrayort.graph.signatures import check_after_inference, check_before_inference
from arrayort.graph.tensors import constant_value, read_attribute, read_initializers
from arrayort.graph.types import read_type, shapeless

M = TypeVar("M")
T = TypeVar("T")


def add_nodes(
    graph: Graph,
    model: ModelProto,
    values: Mapping[str, Value],
    path: Path | None,
    block_size: int | None,
    keeps_undefined: bool,
) -> tuple[dict[str, Value], int | None]:
    """Adds the model's nodes to `graph`. `values` has the inputs and initializers.

    Returns all the main graph's values by name, and the block size that was used for com.microsoft.nchwc nodes.
    `block_size` gives that size if it is already known.
    """
    builder = _Builder({(domain_name(f.domain), f.name, f.overload): f for f in model.functions}, path)
    builder.keeps_undefined = keeps_undefined
    check_nesting(model.graph.node, builder.functions)
    scope = Scope(graph, dict(values), IMPLICIT_OPSETS | imported_opsets(model.opset_import))
    graph.opsets = scope.opsets
    builder.add_all(model.graph.node, scope)
    if keeps_undefined:
        _type_undefined_results(model.graph, scope)
    refuse_undefined(builder.undefined)
    graph.origins = builder.origins
    _sort(graph)
    if builder.has_nchwc:
        outputs = filter(None, (scope.values.get(output.name) for output in model.graph.output))
        builder.unblocker = Unblocker(Survey(graph, outputs), scope.opsets.get("", NEWEST_OPSET), block_size)
        block_size = builder.unblocker.block_size
    builder.check(graph, is_body=False)
    return {name: value for name, value in scope.values.items() if value is not None}, block_size


@dataclass
class _Builder:
    functions: Mapping[FunctionKey, FunctionProto]
    path: Path | None
    undefined: list[Node] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    # Nodes that their schema's function will replace. A function's body may depend on types, so the replacement waits
    # for inference.
    deferred: dict[Node, tuple[Mapping[str, Attribute], Scope]] = field(default_factory=dict)
    # What was read from each protobuf message, by `id`, so that all calls of a function share one copy of each weight.
    # The message is kept too, so that its `id` is not reused.
    shared: dict[int, tuple[object, Any]] = field(default_factory=dict)
    has_nchwc: bool = False
    keeps_undefined: bool = False  # Whether a node without a definition stays in the graph, for a plugin to claim.
    unblocker: Unblocker | None = None

    def add_all(self, protos: Sequence[NodeProto], scope: Scope) -> None:
        # All outputs are declared first, since the nodes may come in any order.
        declared = []
        for index, proto in enumerate(protos):
            name = scope.prefix + (proto.name or f"{proto.op_type}_{index}")
            declared.append((proto, name, [scope.declare(output, name) for output in proto.output]))
        for proto, name, outputs in declared:
            self._add(proto, name, [scope.look_up(source, f"node '{name}'") for source in proto.input], outputs, scope)

    def check(self, graph: Graph, *, is_body: bool) -> None:
        """Infers the types of a sorted graph, and expands its deferred nodes on the way."""
        pending = list(reversed(graph.nodes))
        while pending:
            node = pending.pop()
            if is_gradient(node):
                expand_gradient(graph, node)
                continue
            if self.unblocker is not None and self.unblocker.replaces(node):
                pending += reversed(self.unblocker.replace(graph, node))
                continue
            if not node.is_defined and node not in self.deferred:
                infer_node(node, may_not_run=is_body)
                continue
            check_before_inference(node)
            infer_node(node, may_not_run=is_body)
            if node in self.deferred:
                pending += reversed(self._expand(node, graph))
                continue
            check_after_inference(node)
            if node.bodies:
                with blaming(node.label):
                    for body in node.bodies.values():
                        self.check(body, is_body=True)
                graph.release_captures(node)
        graph.sort()

    def _add(self, proto: NodeProto, name: str, inputs: list[Value | None], outputs: list[Value], scope: Scope) -> None:
        domain, op_type, attributes = domain_name(proto.domain), proto.op_type, scope.attributes_of(proto)
        origins = (self._origin(name, domain, proto, scope),)
        node = Node(name, op_type, inputs, outputs, {}, scope.opsets.get(domain, NO_OPSET), domain, origins)
        if (key := (domain, op_type, proto.overload)) in self.functions:
            note(origins, Rewrite(Fate.INLINED, "FunctionInlining", op_type))
            self._inline(node, key, self.functions[key], attributes, scope)
            return
        for ignored in ignored_attributes(node, attributes):
            del attributes[ignored]
        graphs = {name: a for name, a in attributes.items() if a.proto.type == AttributeProto.GRAPH}
        with blaming(node.label):
            if (domain, op_type) == ("", "Constant"):
                if inputs or len(outputs) != 1:
                    raise errors.InvalidGraph(f"it has {len(inputs)} inputs and {len(outputs)} outputs, not 0 and 1")
                read = partial(self._read, read_attribute)
                outputs[0].set_constant(constant_value({k: a.proto for k, a in attributes.items()}, read))
                note(origins, Rewrite(Fate.FOLDED, "ConstantToInitializer", outputs[0].name))
                return
            while inputs and inputs[-1] is None:
                inputs.pop()
            while outputs and not outputs[-1].name:
                outputs.pop()
            self.has_nchwc |= is_nchwc(node)
            defined = is_defined(domain, op_type, node.opset) or is_gradient(node) or is_nchwc(node)
            if not defined and has_function(domain, op_type, node.opset):
                self.deferred[node] = attributes, scope
            else:
                node.bodies = {name: self._body(attribute, node) for name, attribute in graphs.items()}
            if defined or node in self.deferred or (self.keeps_undefined and may_go_to_plugin(node)):
                node.attributes = {
                    k: self._read(read_attribute, a.proto) for k, a in attributes.items() if k not in graphs
                }
                _settle_keepdims(node)
                if is_gradient(node):
                    link_gradient(node, lambda source: scope.look_up(source, "an attribute"))
                scope.graph.add(node)
            else:
                self.undefined.append(node)

    def _read(self, read: Callable[[M, Path | None], T], message: M) -> T:
        if id(message) not in self.shared:
            self.shared[id(message)] = message, read(message, self.path)
        return cast(T, self.shared[id(message)][1])

    def _origin(self, name: str, domain: str, proto: NodeProto, scope: Scope) -> Origin:
        if scope.owner is not None and scope.is_expansion:
            return scope.owner
        scopes = next((str(e.value) for e in proto.metadata_props if e.key == "pkg.torch.onnx.name_scopes"), "")
        self.origins.append(Origin(name, domain, proto.op_type, tuple(proto.output), scope.owner, scopes))
        return self.origins[-1]

    def _body(self, attribute: Attribute, owner: Node) -> Graph:
        """Builds a body, and appends the values that the body captures to the inputs of `owner`."""
        proto, body = attribute.proto.g, Graph(opsets=attribute.scope.opsets)
        weights = self._read(read_initializers, proto)
        values: dict[str, Value | None] = {name: Value.of(name, weight) for name, weight in weights.items()}
        for info in proto.input:
            if info.name not in weights:
                values[info.name] = body.inputs[info.name] = Value.typed(info.name, read_type(info.type))
        inner = replace(
            attribute.scope, graph=body, values=values, outer=attribute.scope, results={}, owner=owner.origins[0]
        )
        self.add_all(proto.node, inner)
        if self.keeps_undefined:
            _type_undefined_results(proto, inner)
        for position, info in enumerate(proto.output):
            if (value := inner.look_up(info.name, "its body's output")) is None:
                raise errors.InvalidGraph(f"output {position} of its body is omitted")
            body.add_output(str(position), value)  # One name may be given twice.
            body.declared_outputs.append(read_type(info.type))
            body.declared_output_names.append(info.name)
        owner.inputs += body.close()
        _sort(body)
        return body

    def _expand(self, node: Node, graph: Graph) -> list[Node]:
        """Replaces a deferred node, and returns the new nodes in order."""
        (attributes, scope), expansion = self.deferred.pop(node), Graph()
        with blaming(node.label):
            function = schema_function(node, {name: attribute.proto for name, attribute in attributes.items()})
        graph.remove(node)
        for value in node.outputs:  # The function may accept inputs for which the schema's shapes are wrong.
            value.type = shapeless(value.type)
        note(node.origins, Rewrite(Fate.REWRITTEN, "SchemaFunction"))
        self._inline(node, (node.domain, node.op_type, ""), function, attributes, replace(scope, graph=expansion))
        refuse_undefined(self.undefined)
        graph.nodes |= expansion.nodes
        return list(expansion.nodes)

    def _inline(
        self, call: Node, key: FunctionKey, function: FunctionProto, attributes: Mapping[str, Attribute], caller: Scope
    ) -> None:
        if len(call.inputs) > len(function.input) or len(call.outputs) > len(function.output):
            raise errors.InvalidGraph(
                f"{call.label} has {len(call.inputs)} inputs and {len(call.outputs)} outputs, "
                f"but its function has only {len(function.input)} and {len(function.output)}"
            )
        wanted = [(name, value) for name, value in zip(function.output, call.outputs, strict=False) if value.name]
        scope = Scope(
            caller.graph,
            values={name: call.input(position) for position, name in enumerate(function.input)},
            opsets={**caller.opsets, **imported_opsets(function.opset_import)},
            results=dict(wanted),
            prefix=f"{call.name}/",
            owner=call.origins[0],
            is_expansion=key not in self.functions,
        )
        bare = replace(scope)  # A default's scope has no arguments, so a default cannot refer to itself.
        scope.arguments = {**{a.name: Attribute(a, bare) for a in function.attribute_proto}, **attributes}
        self.add_all(function.node, scope)
        for name, result in wanted:
            if (source := scope.values.get(name)) is None:
                raise errors.InvalidGraph(f"{call.label}: its function does not produce the output '{name}'")
            if source is not result:  # The function returns an input, or one value twice.
                caller.graph.add(
                    Node(scope.prefix + name, "Identity", [source], [result], {}, NEWEST_OPSET, "", call.origins)
                )


def _type_undefined_results(proto: GraphProto, scope: Scope) -> None:
    """Types the results of undefined operators from the model's declarations. Declared shapes are not trusted."""
    for info in (*proto.value_info, *proto.output):
        value = scope.values.get(info.name)
        if value and value.producer and not value.producer.is_defined and info.type.WhichOneof("value"):
            value.type = shapeless(read_type(info.type))


def _settle_keepdims(node: Node) -> None:
    """Makes `keepdims` 0 or 1. For onnx's inference and ONNX Runtime, only the value 1 keeps the axes."""
    if not node.domain and node.op_type.startswith(("Reduce", "Arg")) and type(node.attributes.get("keepdims")) is int:
        node.attributes["keepdims"] = int(node.attributes["keepdims"] == 1)


def _sort(graph: Graph) -> None:
    try:
        graph.sort()
    except CycleError as cycle:
        raise errors.Fail(f"the graph has a cycle through {cycle.members[0].label}") from None
