"""A model's nodes as members of its modules, with their shapes and weights."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arrayort.array.dtypes import PACKED_BITS
from arrayort.graph.ir import Graph, Node
from arrayort.graph.provenance import Origin
from arrayort.ops.registry import PartialShape

ModulePath = tuple[str, ...]

_DEEPEST = 12
_MODULE_NAME = re.compile(r"[^.]+(?:\.[0-9]+(?![^.]))*")  # An index stays with its list, as in "layer.0".


def module_path(name: str, outputs: Sequence[str] = (), scopes: str = "") -> ModulePath:
    """`scopes` is PyTorch's list of a node's modules, from the outermost, and then of the node itself."""
    if len(listed := re.findall(r"'([^']*)'", scopes)) > 1:
        parts = _MODULE_NAME.findall(listed[-2])
    elif slashed := next((each for each in (name, *outputs[:1]) if "/" in each), None):
        parts = [part for part in slashed.partition(";")[0].split("/")[:-1] if part]  # TensorFlow joins names by ";".
    else:
        parts = _MODULE_NAME.findall(name.rpartition(".")[0])
    return tuple(parts[:_DEEPEST])


class Member(NamedTuple):
    """A node of the model."""

    name: str
    op_type: str
    module: ModulePath
    kernel: str | None  # None if nothing of the node is left to run.
    shape: PartialShape = None
    weight_bytes: int = 0


class NodeSize(NamedTuple):
    shape: PartialShape = None  # Of its first result, as inferred from the model's inputs.
    weight_bytes: int = 0  # Of the constants that no earlier node reads.


def node_sizes(graph: Graph) -> list[NodeSize]:
    """In the order of `graph.origins`. The graph must not have been optimised yet."""
    sizes: dict[Origin, NodeSize] = {}
    counted: set[int] = set()
    for node in _nodes(graph):
        origin, weight_bytes = node.origins[0], 0
        for value in filter(None, node.operands):
            weight = value.constant
            if weight is None and graph.inputs.get(value.name) is value:
                weight = graph.defaults.get(value.name)
            if weight is not None and (address := weight.__array_interface__["data"][0]) not in counted:
                counted.add(address)
                weight_bytes += (weight.size * PACKED_BITS.get(weight.dtype, 8 * weight.itemsize) + 7) // 8
        # The nodes of a schema's function share an origin, and the last gives its result.
        earlier = sizes[origin].weight_bytes if origin in sizes else 0
        sizes[origin] = NodeSize(node.outputs[0].shape if node.outputs else None, earlier + weight_bytes)
    return [sizes.get(origin) or NodeSize() for origin in graph.origins]


def _nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        for body in node.bodies.values():
            yield from _nodes(body)
        yield node
