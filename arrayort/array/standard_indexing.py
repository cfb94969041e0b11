"""NumPy's indexing from the little that the Array API standard has: slices within bounds, `flip` and `take`."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from arrayort.array.checks import broadcast_shapes, slice_bounds
from arrayort.array.dtypes import BOOL, INT64

if TYPE_CHECKING:
    from arrayort.array.standard_array import StandardArray


class _Index(NamedTuple):
    """An index in the order in which it is applied. All but `slices` speak of the axes after `shape` is taken."""

    slices: tuple[slice, ...]  # One for each axis of the array, with a positive step.
    shape: tuple[int, ...]  # Of the sliced array, with the new axes and without those that an integer picks from.
    flipped: tuple[int, ...]  # The axes whose step was negative.
    arrays: dict[int, StandardArray]  # Positions, by axis.
    are_apart: bool  # Whether other items stand between the arrays, so that their axes come first in the result.


def _items(x: StandardArray, index: Any) -> list[Any]:
    """With masks as positions, and with exactly one Ellipsis."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if isinstance(item, list | np.ndarray | type(x)):
            array = x.xp.asarray(item)
            items += array.nonzero() if array.dtype == BOOL else [array]
        else:
            items.append(item)
    return items if any(item is ... for item in items) else [*items, ...]


def _parsed(x: StandardArray, index: Any) -> _Index:
    items = _items(x, index)
    if (spare := x.ndim - sum(item is not None and item is not ... for item in items)) < 0:
        raise IndexError(f"too many indices for an array of rank {x.ndim}")
    slices: list[slice] = []
    shape: list[int] = []
    flipped, arrays, picking = [], {}, []
    for place, item in enumerate(items):
        if item is None:
            shape.append(1)
        elif item is ...:
            shape += x.shape[len(slices) : len(slices) + spare]
            slices += [slice(None)] * spare
        elif isinstance(item, slice):
            start, count, step = slice_bounds(item, x.shape[len(slices)])
            if step < 0:
                start, step = start + (count - 1) * step, -step
                flipped.append(len(shape))
            slices.append(slice(start, start + (count - 1) * step + 1, step) if count else slice(0, 0))
            shape.append(count)
        elif isinstance(item, type(x)):
            picking.append(place)
            arrays[len(shape)] = item
            shape.append(x.shape[len(slices)])
            slices.append(slice(None))
        else:
            picking.append(place)
            position = range(x.shape[len(slices)])[item]
            slices.append(slice(position, position + 1))
    are_apart = bool(picking) and picking[-1] - picking[0] >= len(picking)
    return _Index(tuple(slices), tuple(shape), tuple(flipped), arrays, are_apart)


def taken(x: StandardArray, index: Any) -> StandardArray:
    parsed, xp = _parsed(x, index), x.xp
    part = x.like(x.native[parsed.slices] if parsed.slices else x.native)
    if part.shape != parsed.shape:
        part = part.reshape(parsed.shape)
    if parsed.flipped:
        part = xp.flip(part, parsed.flipped)
    if not parsed.arrays:
        return part
    # The indexed axes are joined into one, from which `take` picks.
    axes, others = list(parsed.arrays), [axis for axis in range(part.ndim) if axis not in parsed.arrays]
    at = 0 if parsed.are_apart else axes[0]
    before, after = ([part.shape[axis] for axis in side] for side in (others[:at], others[at:]))
    joined = part.transpose(*others[:at], *axes, *others[at:]).reshape(
        *before, prod(part.shape[a] for a in axes), *after
    )
    broadcast_shapes(*[array.shape for array in parsed.arrays.values()])
    positions: Any = None
    for axis, array in parsed.arrays.items():
        signed, size = array.astype(INT64, copy=False), part.shape[axis]
        own = xp.where(signed < 0, signed + size, signed)
        positions = own if positions is None else positions * size + own
    shape = (*before, *positions.shape, *after)
    if 0 in shape:
        return xp.empty(shape, x.dtype)
    return x.like(xp.library.take(joined.native, positions.ravel().native, axis=at)).reshape(shape)


def assign(x: StandardArray, index: Any, value: StandardArray) -> None:
    parsed, xp = _parsed(x, index), x.xp
    if parsed.arrays:
        scatter(x, index, value, "none")
        return
    value = _fitted(value, parsed.shape)
    if parsed.flipped:
        value = xp.flip(value, parsed.flipped)
    sizes = [len(range(size)[part]) for size, part in zip(x.shape, parsed.slices, strict=True)]
    x.native = xp.updated(x.native, parsed.slices or ..., value.reshape(sizes).native)


def scatter(x: StandardArray, index: Any, updates: StandardArray, reduction: str) -> None:
    """Changes `x`, and no other array that shares its memory."""
    positions = x.xp.arange(x.size).reshape(x.shape)[index]
    if positions.size:
        flat = x.xp.scattered(x.ravel(), positions.ravel(), _fitted(updates, positions.shape).ravel(), reduction)
        x.native = flat.reshape(x.shape).native


def _fitted(value: StandardArray, shape: tuple[int, ...]) -> StandardArray:
    """As in NumPy, an assigned value may have further leading axes of size 1."""
    if value.ndim > len(shape):
        value = value.reshape(value.shape[value.ndim - len(shape) :])
    return value if value.shape == shape else value.xp.broadcast_to(value, shape)
