"""Distances between rows, and inverses."""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.matmul import check_square
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_as_input, size
from arrayort.ops.inverses import inverses
from arrayort.ops.matmul import matmul
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import Type

_METRICS = ("sqeuclidean", "euclidean")


def _infer_distances(inputs: Types, attributes: Attributes) -> list[Type]:
    check_choice("metric", attributes.get("metric", _METRICS[0]), _METRICS)
    a, b = inputs
    return [Type(a.dtype, (size(a, 0), size(b, 0)))]


@contrib("CDist", infer=_infer_distances)
@in_accumulator
def distances(xp: ArrayModule, a: Array, b: Array, *, metric: str = _METRICS[0]) -> Array:
    """As |a|² - 2ab + |b|², which is one product. Rounding can take that below zero."""
    check_layout("A", a.shape, ("rows", "features"))
    check_layout("B", b.shape, ("rows", a.shape[1]))
    b = widen(b)
    squares = matmul(xp, a, b.transpose(1, 0)) * -2.0 + summed(a * a, (1,), keepdims=True) + summed(b * b, (1,))
    squares = xp.maximum(squares, 0.0)
    return xp.sqrt(squares) if metric == "euclidean" else squares


@contrib("Inverse", host_only=True, infer=same_as_input)
@in_accumulator
def inverse(xp: ArrayModule, x: Array) -> Array:
    check_square(x.shape)
    return inverses(xp, x)
