"""An Einsum of two operands as a MatMul, which has a native kernel."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from math import prod
from typing import TypeAlias

from arrayort.array.dtypes import FLOAT32
from arrayort.errors import InvalidArgument, message_of
from arrayort.graph.emitting import Emit, Operand, int64s, reshaped, sizes_of, standard, transposed
from arrayort.graph.ir import Node, Value
from arrayort.ops.checks.einsum import checked_equation
from arrayort.optimize.patterns import Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

# A size that is known at load, or the node that gives it at run time.
Size: TypeAlias = int | Emit


@fusion(Op("Einsum", Var("a"), Var("b"), name="einsum"))
def einsum_as_product(a: Value, b: Value, einsum: Node) -> Outcome:
    if len(einsum.inputs) != 2 or a.rank is None or b.rank is None or not a.dtype == b.dtype == FLOAT32:
        return Declined("it does not have two float32 operands of known rank")
    try:
        left, right, result = _labels(einsum.attributes["equation"], a.rank, b.rank)
    except InvalidArgument as error:
        return Declined(message_of(error))
    if a.constant is not None:  # Weights on the right are packed at load.
        a, b, left, right = b, a, right, left
    batch = [label for label in result if label in left and label in right]
    rows, columns = [label for label in result if label not in right], [label for label in result if label not in left]
    summed = [label for label in left if label in right and label not in result]
    if not summed or sorted(left) != sorted(batch + rows + summed) or sorted(right) != sorted(batch + summed + columns):
        return Declined("it sums no shared label, takes a diagonal or sums within one operand")
    a_sizes, b_sizes = _sizes(a, left), _sizes(b, right)
    for label in left:
        if label in right and len({s for s in (a_sizes[label], b_sizes[label]) if isinstance(s, int)} - {1}) > 1:
            return Declined(f"label {label!r} has two sizes")
    depths = {label: _broadcast(a_sizes[label], b_sizes[label]) for label in summed}
    # Without a batch, MatMul takes any number of row axes.
    batch_axes, row_axes = [[label] for label in batch], [rows] if batch or not rows else [[label] for label in rows]
    y = standard(
        "MatMul",
        _arranged(a, a_sizes, depths, [*batch_axes, *row_axes, summed]),
        _arranged(b, b_sizes, depths, [*batch_axes, summed, columns]),
    )
    if any(len(axis) != 1 for axis in (*row_axes, columns)):
        own = [a_sizes[label] for label in rows] + [b_sizes[label] for label in columns]
        y = reshaped(y, sizes_of(y, 0, len(batch)), *map(_tensor, own))
    order = [(batch + rows + columns).index(label) for label in result]
    return y if order == sorted(order) else transposed(y, *order)


def _labels(equation: str, *ranks: int) -> list[str]:
    """The labels of each operand and of the result, with a made-up label for each axis of the ellipsis."""
    operands, arrow, result = checked_equation(equation, tuple((1,) * rank for rank in ranks)).partition("->")
    terms = operands.split(",")
    spares = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(label for label in operands if label.isalpha() and operands.count(label) == 1))
    if max(spares) and "..." not in result:
        raise InvalidArgument("the result leaves out the ellipsis")
    unlabelled = "".join(map(chr, range(max(spares))))
    counts = [*spares, len(unlabelled)]
    return [term.replace("...", unlabelled[:count][::-1]) for term, count in zip([*terms, result], counts, strict=True)]


def _sizes(x: Value, labels: str) -> dict[str, Size]:
    sizes = [size if isinstance(size, int) else sizes_of(x, axis, axis + 1) for axis, size in enumerate(x.shape or ())]
    return dict(zip(labels, sizes, strict=True))


def _tensor(size: Size) -> Operand:
    return int64s(size) if isinstance(size, int) else size


def _broadcast(first: Size, second: Size) -> Size:
    """Einsum stretches a summed axis of size 1, and MatMul does not."""
    if isinstance(first, int):
        return second if first == 1 else first
    if isinstance(second, int):
        return first if second == 1 else second
    return standard("Where", standard("Equal", first, int64s(1)), second, first)


def _arranged(x: Value, sizes: Mapping[str, Size], depths: Mapping[str, Size], axes: Sequence[list[str]]) -> Operand:
    """`x` with its summed axes stretched to `depths`, and one axis for each list of labels."""
    labels = [label for axis in axes for label in axis]
    order = [list(sizes).index(label) for label in labels]
    merged = [_product([depths.get(label, sizes[label]) for label in axis]) for axis in axes]
    is_stretched = any(sizes[label] != depth for label, depth in depths.items())
    if x.constant is not None and not is_stretched:
        return x.constant.transpose(order).reshape([size for size in merged if isinstance(size, int)])
    y: Operand = x if order == sorted(order) else transposed(x, *order)
    if is_stretched:
        y = standard("Expand", y, standard("Concat", *(_tensor(depths.get(label, 1)) for label in labels), axis=0))
    return y if all(len(axis) == 1 for axis in axes) else reshaped(y, *map(_tensor, merged))


def _product(sizes: Sequence[Size]) -> Size:
    known = [size for size in sizes if isinstance(size, int)]
    if len(known) == len(sizes):
        return prod(known)
    unknown = [size for size in sizes if isinstance(size, Emit)]
    return standard("Mul", reduce(partial(standard, "Mul"), unknown), int64s(prod(known)))
