"""NumPy's indexing, as views and at most one gather."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.checks import Shape, broadcast_shapes, slice_bounds
from arrayort.array.dtypes import BOOL, INT32, INT64, is_integer
from arrayort.array.protocol import Array, DType
from arrayort.compiler.checks import check_indices, position_range
from arrayort.compiler.symbols import repeated
from arrayort.compiler.tensor import POSITIONS
from arrayort.compiler.terms import Gathered, Known, Leaf, Term, broadcast, evaluated, reshaped
from arrayort.compiler.trace import Trace, can_fold
from arrayort.compiler.untraceable import Untraceable
from arrayort.compiler.views import View
from arrayort.limits import check_shape, check_size


class Index(NamedTuple):
    """A parsed index. `views` are applied first; then `terms` index the `axes` of the result."""

    views: list[View]
    axes: Shape
    terms: list[Term]
    is_split: bool  # Slices stand between the terms, so NumPy puts the indexed axes first in the result.


def _without_masks(trace: Trace, items: Sequence[Any]) -> list[Any]:
    result = []
    for item in items:
        if not isinstance(item, Term) or is_integer(item.dtype):
            result.append(item)
        elif item.dtype != BOOL:
            raise IndexError(f"an index must hold integers or booleans, not {item.dtype}")
        elif can_fold(item) and item.shape:
            result += map(trace.constant, evaluated(item).nonzero())
        else:
            raise Untraceable("the size of a result depends on values")
    return result


def parsed(trace: Trace, shape: Shape, items: Sequence[Any]) -> Index:
    """The items are terms, integers, slices, None and at most one Ellipsis."""
    items = _without_masks(trace, items)
    places = [place for place, item in enumerate(items) if not (item is None or item is ... or type(item) is slice)]
    is_split = bool(places) and places[-1] - places[0] >= len(places)
    missing = len(shape) - sum([item is not None and item is not ... for item in items])
    if missing < 0:
        raise IndexError(f"too many indices for shape {list(shape)}")
    at = next((place for place, item in enumerate(items) if item is ...), len(items))
    items[at : at + 1] = [slice(None)] * missing

    bounds: list[tuple[int, int, int]] = []
    sizes: list[int] = []
    terms: dict[int, Term] = {}
    for item in items:
        if item is None:
            sizes.append(1)
            continue
        size = shape[len(bounds)]
        if isinstance(item, Term) and not item.shape and item.known is Known.WHEN_RECORDED:
            item = evaluated(item).item()
        if isinstance(item, Term):
            terms[len(sizes)], item = item, slice(None)
        if type(item) is slice:
            bounds.append((0, size, 1) if item.start is item.stop is item.step is None else slice_bounds(item, size))
            sizes.append(bounds[-1][1])
        elif -size <= item < size:
            bounds.append((item + size if item < 0 else item, 1, 1))
        else:
            raise IndexError(f"index {item} is out of bounds for an axis of size {size}")
    starts, counts, steps = zip(*bounds, strict=True) if bounds else ((), (), ())
    views = [View("slice", counts, (starts, steps))] if counts != shape or any(step != 1 for step in steps) else []
    if tuple(sizes) != counts:
        check_shape(sizes)
        views.append(View("reshape", tuple(sizes)))
    return Index(views, tuple(terms), list(terms.values()), is_split)


@repeated
def _from_front(indices: Array, size: int, dtype: DType) -> Array:
    values = indices.astype(dtype)
    return np.where(values < 0, values + size, values)


def _usable(trace: Trace, index: Term, size: int) -> Term:
    """Checks an index term. If its values are known while recording, negative values are also made positive."""
    check_indices(trace, index, size)
    positions = index.tensor
    if positions is not None and positions.buffer is POSITIONS and position_range(positions)[0] >= 0:
        walked_axes = sum([size != 1 for size in positions.distinct().shape])
        if walked_axes < 2:
            return index
    if can_fold(index):
        return trace.constant(_from_front(evaluated(index), size, INT32 if size < 2**31 else INT64))
    return Leaf(trace.stored(index)) if index.known is Known.WHEN_RECORDED else index


def gathered(trace: Trace, source: Term, index: Index) -> Gathered:
    """Indexes `source` by the index's terms. The index's views must have been applied to `source` already."""
    picked = broadcast_shapes(*[term.shape for term in index.terms])
    others = [axis for axis in range(len(source.shape)) if axis not in index.axes]
    first = 0 if index.is_split else index.axes[0]
    walked = [*others[:first], *[None] * len(picked), *others[first:]]
    shape = (*[source.shape[axis] for axis in others[:first]], *picked, *[source.shape[a] for a in others[first:]])
    check_size(shape, source.dtype.itemsize)
    aligned = []
    for axis, term in zip(index.axes, index.terms, strict=True):
        before, after = first + len(picked) - len(term.shape), len(others) - first
        term = _usable(trace, term, source.shape[axis]) if 0 not in picked else term
        aligned.append(reshaped(term, (1,) * before + term.shape + (1,) * after))
    return Gathered(source, shape, index.axes, aligned, walked)


@repeated
def _picked(source: Array, shape: Shape, walked: Sequence[int | None], axes: Shape, indices: Sequence[Array]) -> Array:
    positions = dict(zip(walked, np.ix_(*map(range, shape)), strict=False)) | dict(zip(axes, indices, strict=True))
    return np.asarray(source[tuple([positions[axis] for axis in range(source.ndim)])])


def taken(trace: Trace, source: Term, index: Index) -> Term:
    term = gathered(trace, source, index)
    if not term.size or not source.size:  # If only the source is empty, the check of the indices ends the run.
        return broadcast(trace.constant(np.zeros((), source.dtype)), term.shape)
    if can_fold(source) and all(map(can_fold, term.operands)) and can_fold(broadcast(term.operands[0], term.shape)):
        indices = list(map(evaluated, term.operands))
        return trace.constant(_picked(evaluated(source), term.shape, term.walked, index.axes, indices))
    trace.kernels.append("gather")
    return trace.bounded(term)
