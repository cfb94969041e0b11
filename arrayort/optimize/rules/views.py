"""Chains of Transpose and Reshape."""

from collections.abc import Sequence

import numpy as np

from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.optimize.facts import SizeOf, listed_sizes, permutation, sizes
from arrayort.optimize.patterns import Constant, Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import simplification

X = Var("x")


@simplification(Op("Transpose", X, name="transpose"))
def transpose_in_order(x: Value, transpose: Node) -> Outcome:
    axes = permutation(transpose)
    return x if axes is not None and axes == sorted(axes) else Declined(f"the permutation is {axes}")


@simplification(Op("Transpose", Op("Transpose", X, name="inner"), name="outer"))
def transpose_of_transpose(x: Value, inner: Node, outer: Node) -> Outcome:
    first, second = permutation(inner), permutation(outer)
    if first is None or second is None or len(first) != len(second):
        return Declined(f"the permutations are {first} and {second}")
    return Emit.like(outer, x, perm=tuple(first[axis] for axis in second))


@simplification(Op("Reshape", X, Var("shape")))
def reshape_to_same_shape(x: Value, shape: Value) -> Outcome:
    return x if _resolves_to(listed_sizes(shape), sizes(x)) else Declined("the shape may change")


@simplification(Op("Reshape", Op("Reshape", X), Constant("shape"), name="outer"))
def reshape_of_reshape(x: Value, shape: Value, outer: Node) -> Outcome:
    if 0 in (listed_sizes(shape) or ()) and not outer.attributes.get("allowzero"):
        return Declined("a 0 copies a size from the inner Reshape")
    return Emit.like(outer, x, shape)


@simplification(Op("Reshape", Op("Transpose", Op("Reshape", X, Var("merged")), name="transpose"), Var("restored")))
def transpose_of_merged_batch(x: Value, merged: Value, transpose: Node, restored: Value) -> Outcome:
    """The dynamo exporter transposes attention's keys by way of rank 3. Merging the batch axes can cost a copy."""
    original, flat = sizes(x), listed_sizes(merged)
    if original is None or len(original) < 2 or permutation(transpose) != [0, 2, 1]:
        return Declined("it does not swap the last two axes of a known rank")
    *batch, rows, columns = original
    if flat is None or flat[1:] != [rows, columns] or not _resolves_to(listed_sizes(restored), [*batch, columns, rows]):
        return Declined("the Reshapes may do more than merge and restore the batch axes")
    return Emit.like(transpose, x, perm=(*range(len(batch)), len(batch) + 1, len(batch)))


@simplification(Op("Reshape", X, Var("shape"), name="reshape"))
def reshape_by_own_sizes(x: Value, shape: Value, reshape: Node) -> Outcome:
    """A 0 in a constant shape copies the input's size, so no arithmetic is left to redo when the sizes change."""
    listed = listed_sizes(shape)
    if shape.constant is not None or listed is None or 0 in listed:
        return Declined("the shape is constant, unknown or empty")
    constant = [0 if size == SizeOf(x, axis) else size for axis, size in enumerate(listed)]
    if any(isinstance(size, SizeOf) for size in constant):
        return Declined("a size comes from elsewhere")
    return Emit("Reshape", x, np.array(constant, np.int64), opset=reshape.opset)


def _resolves_to(requested: Sequence[int | SizeOf] | None, wanted: Sequence[int | SizeOf] | None) -> bool:
    """Whether Reshape to `requested` gives the shape `wanted`, for a tensor of as many elements."""
    if requested is None or wanted is None or len(requested) != len(wanted) or 0 in requested:
        return False
    return [size for size, other in zip(requested, wanted, strict=True) if size != other] in ([], [-1])
