"""The nodes of a model that have weights, and what kind of work each does with them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase

import numpy as np
from onnx import ModelProto, NodeProto

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array
from arrayort.errors import did_you_mean
from arrayort.graph.ir import Graph, Node, Value
from arrayort.graph.load import load_model
from arrayort.optimize.editor import Editor
from arrayort.optimize.extras import Extras
from arrayort.optimize.folding import Folder
from arrayort.optimize.integers.operands import suits_floats
from arrayort.quantizer.original import Scope, result_of, scoped_nodes
from arrayort.samples import UsageError

# Fewer weights save less than the nodes around them cost.
_LEAST_WEIGHTS = 256
_DEEPEST = 2**31 // 255**2  # A deeper sum of bytes could overflow int32.
_WITH_WEIGHTS = frozenset(
    ("Attention", "Conv", "ConvTranspose", "Einsum", "FusedConv", "GRU", "Gather", "Gemm", "LSTM", "MatMul", "RNN")
)


class Work(Enum):
    PRODUCT = auto()
    CONVOLUTION = auto()
    LOOKUP = auto()
    OTHER = auto()  # No integer kernel would be quicker.


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    op_type: str
    work: Work
    scope: Scope
    source: str  # The value that the weights multiply, or that indexes them.
    result: str  # The node's first output.
    constants: dict[int, tuple[str, Array]]  # The weights as the node reads them, with their names, by input position.
    weights: Array  # For a product, [depth, columns].
    bias: Array | None = None

    @property
    def size(self) -> int:
        return sum(array.size for _, array in self.constants.values())


def find_layers(proto: ModelProto, exclude: Collection[str]) -> tuple[list[Layer], set[Layer]]:
    """In order, and which of them are excluded. Weights may be computed from constants."""
    graph = load_model(proto).graph
    excluded = _matching([origin.name for origin in graph.origins], exclude)
    stored = {(scope, result_of(node)): node for scope, node in scoped_nodes(proto.graph)}
    with np.errstate(all="ignore"):
        layers = list(_layers_in(graph, (), Folder(graph, Extras(folds_dequantization=False)), stored))
    return layers, {layer for layer in layers if layer.name in excluded}


def _layers_in(
    graph: Graph, scope: Scope, fold: Folder, stored: Mapping[tuple[Scope, str], NodeProto]
) -> Iterator[Layer]:
    """Folding may move the nodes of a branch and rename its results, so places and names come from `stored`."""
    fold(Editor(graph))
    for node in graph.nodes:
        own = stored.get((scope, _result(node)))
        if own is not None and own.op_type in _WITH_WEIGHTS and (layer := _layer(node, scope, own.input)):
            yield layer
        for name, branch in node.bodies.items() if node.op_type == "If" else ():
            yield from _layers_in(branch, (*scope, (_result(node), name)), fold, stored)


def _result(node: Node) -> str:
    return next((value.name for value in node.outputs if value.name), "")


def _matching(names: list[str], patterns: Iterable[str]) -> set[str]:
    matched: set[str] = set()
    for pattern in patterns:
        found = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        if not found:
            raise UsageError(f"there is no node {pattern!r} to exclude.{did_you_mean(pattern, names)}")
        matched.update(found)
    return matched


def _weights(value: Value | None) -> Array | None:
    array = None if value is None else value.constant
    is_weights = array is not None and array.dtype == FLOAT32 and array.ndim > 1 and array.size >= _LEAST_WEIGHTS
    return array if array is not None and is_weights and np.isfinite(array).all() else None


def _layer(node: Node, scope: Scope, input_names: Sequence[str]) -> Layer | None:
    if node.op_type not in _WITH_WEIGHTS or node.definition.is_custom:
        return None
    constants = {at: (x.name, w) for at, x in enumerate(node.inputs) if x and (w := _weights(x)) is not None}
    source = next((name for name, x in zip(input_names, node.inputs, strict=False) if x and x.constant is None), None)
    if not constants or source is None:
        return None
    work, weights, bias = _operands(node) or (Work.OTHER, next(iter(constants.values()))[1], None)
    return Layer(node.name, node.op_type, work, scope, source, _result(node), constants, weights, bias)


def _operands(node: Node) -> tuple[Work, Array, Array | None] | None:
    """For a node that has a form in integers."""
    attributes, addend = node.attributes, node.input(2)
    weights = _weights(node.input(0 if node.op_type == "Gather" else 1))
    bias = None if addend is None else addend.constant
    if weights is None or (addend and bias is None):
        return None
    if node.op_type == "Gather":
        return (Work.LOOKUP, weights, None) if weights.ndim == 2 and attributes.get("axis", 0) in (0, -2) else None
    if node.op_type == "Conv":
        is_dense = attributes.get("group", 1) == 1 and not suits_floats(weights)
        return (Work.CONVOLUTION, weights, bias) if is_dense and weights[0].size <= _DEEPEST else None
    if node.op_type not in ("MatMul", "Gemm") or weights.ndim != 2 or attributes.get("transA"):
        return None
    weights = weights.T if attributes.get("transB") else weights
    weights = weights if (alpha := attributes.get("alpha", 1.0)) == 1 else weights * alpha
    bias = None if bias is None else bias * attributes.get("beta", 1.0)
    return (Work.PRODUCT, weights, bias) if len(weights) <= _DEEPEST else None
