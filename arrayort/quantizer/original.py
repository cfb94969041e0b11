"""The float model as protobuf, made ready for new nodes."""

from collections.abc import Collection, Iterator
from math import prod
from typing import TypeAlias

from onnx import GraphProto, ModelProto, NodeProto, inliner

# The branches that lead from the main graph to a node: each If's first output, and the branch's attribute.
Scope: TypeAlias = tuple[tuple[str, str], ...]

_PRIVATE_INITIALIZERS_SINCE_IR = 4


def with_fixed_weights(model: ModelProto, fed: Collection[str]) -> ModelProto:
    """With its functions inlined. Some exporters list weights as inputs, which keeps them from being constants."""
    model = inliner.inline_local_functions(model) if model.functions else model
    is_old = model.ir_version < _PRIVATE_INITIALIZERS_SINCE_IR
    weights = {t.name for t in model.graph.initializer if is_old or (prod(t.dims) > 1 and t.name not in fed)}
    inputs = [info for info in model.graph.input if info.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, _PRIVATE_INITIALIZERS_SINCE_IR)
    return model


def opset_of(model: ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)


def without_graph(model: ModelProto) -> ModelProto:
    """With the graph's interface, but with no nodes, weights or inner types."""
    copy = ModelProto(**{f.name: value for f, value in model.ListFields() if f.name not in ("graph", "training_info")})
    inner = ("node", "initializer", "value_info")
    copy.graph.CopyFrom(GraphProto(**{f.name: value for f, value in model.graph.ListFields() if f.name not in inner}))
    return copy


def bodies(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def result_of(node: NodeProto) -> str:
    """Unlike a node's name, it is unique in the node's graph."""
    return next(filter(None, node.output), "")


def branches(node: NodeProto, scope: Scope) -> dict[Scope, GraphProto]:
    attributes = node.attribute if node.op_type == "If" else ()
    return {(*scope, (result_of(node), each.name)): each.g for each in attributes if each.HasField("g")}


def scoped_nodes(graph: GraphProto, scope: Scope = ()) -> Iterator[tuple[Scope, NodeProto]]:
    """Also those in the branches of If, where a decoder with and without a cache has all its layers."""
    for node in graph.node:
        yield scope, node
        for inner, branch in branches(node, scope).items():
            yield from scoped_nodes(branch, inner)


def names_read(node: NodeProto) -> Iterator[str]:
    """Also by its bodies."""
    yield from node.input
    for body in bodies(node):
        yield from (info.name for info in body.output)
        yield from (name for inner in body.node for name in names_read(inner))


def names_in(graph: GraphProto) -> Iterator[str]:
    """Of values and of nodes, at any depth."""
    yield from (each.name for each in (*graph.input, *graph.initializer))
    for node in graph.node:
        yield from (node.name, *node.output)
        yield from (name for body in bodies(node) for name in names_in(body))
