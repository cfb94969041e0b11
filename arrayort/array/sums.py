"""Long sums of floats, which stay accurate in any layout.

Along most strides NumPy adds one term at a time. Once the total dwarfs the terms, their roundings no longer cancel:
twelve million float32 values near 0.75 come out 2% off. These functions keep each chain of additions short.
Definitions call `summed` and `running_sums`, which leave another library's array to its own methods.
"""

from collections import Counter
from collections.abc import Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from arrayort.array.dtypes import FLOAT32, FLOAT64, FLOAT_TYPES, accumulator
from arrayort.array.protocol import Array, Axes, DType
from arrayort.interruption import stop_if_terminated

# The most terms that are added one by one.
_CHAIN = 64
# NumPy adds a row in pairs, but only a buffer of 8192 values at a time, and then the buffers' sums one by one.
_LONGEST_ROW = 8192 * _CHAIN
# The longest sum that is left to BLAS, which spreads it over lanes and blocks.
_BLAS_DEPTH = 4096

# An axis in an einsum: its letter, or its place from the end of the ellipsis.
_Label: TypeAlias = str | int


def summed(x: Array, axes: int | Axes, dtype: DType | None = None, *, keepdims: bool = False) -> Array:
    """As `x.sum`. Narrow floats are rounded once."""
    result_type = x.dtype if dtype is None else dtype
    if isinstance(x, np.ndarray) and result_type in FLOAT_TYPES:
        return _accurate_sum(x, normalize_axis_tuple(axes, x.ndim), result_type, keepdims)
    return x.sum(axes, dtype=dtype, keepdims=keepdims)


def running_sums(x: Array, axis: int) -> Array:
    """As `x.cumsum`, in the type of `x`."""
    if isinstance(x, np.ndarray) and x.dtype == FLOAT32 and x.shape[axis] > _CHAIN:
        totals = x.astype(FLOAT64)
        return totals.cumsum(axis, out=totals).astype(FLOAT32)
    return x.cumsum(axis, x.dtype)


def _accurate_sum(x: Array, axes: Axes, dtype: DType, keepdims: bool) -> Array:
    wide = accumulator(dtype)
    while x.size and prod(map(x.shape.__getitem__, axes)) > _CHAIN:
        row = _row_axes(x, axes)
        if not _CHAIN < prod(map(x.shape.__getitem__, row)) <= _LONGEST_ROW:
            # Of the long axes, the outermost leaves NumPy the longest inner loops.
            x = _folded(x, max(axes, key=lambda axis: (min(x.shape[axis], _CHAIN), abs(x.strides[axis]))), wide)
        elif len(row) < len(axes):
            x = np.add.reduce(x, row, wide, keepdims=True)
        else:
            break
    total = x.sum(axes, wide, keepdims=keepdims)
    return total if wide == dtype else total.astype(dtype)


def _row_axes(x: Array, axes: Axes) -> Axes:
    """Those of `axes` that NumPy joins into its innermost loop, where it adds in pairs."""
    if x.flags.c_contiguous and axes == tuple(range(x.ndim - len(axes), x.ndim)):
        return axes
    order = sorted((axis for axis, size in enumerate(x.shape) if size > 1), key=lambda axis: abs(x.strides[axis]))
    if len({0, *(abs(x.strides[axis]) for axis in order)}) <= len(order):
        return ()  # Strides that are equal or 0 leave the order of the loops open.
    row, stride = [], x.strides[order[0]]
    for axis in order:
        if axis not in axes or x.strides[axis] != stride:
            break
        row.append(axis)
        stride *= x.shape[axis]
    return tuple(row)


def _folded(x: Array, axis: int, dtype: DType) -> Array:
    """Cuts `axis` into at most `_CHAIN` equal slabs and a shorter rest, and adds them all together."""
    before, width = (slice(None),) * axis, -(-x.shape[axis] // _CHAIN)
    count, rest = divmod(x.shape[axis], width)
    slabs = x[(*before, slice(count * width))].reshape(*x.shape[:axis], count, width, *x.shape[axis + 1 :])
    sums = np.add.reduce(slabs, axis, dtype)
    if rest:
        sums[(*before, slice(rest))] += x[(*before, slice(-rest, None))].astype(dtype, copy=False)
    return sums


def accurate_scatter_add(target: Array, index: tuple[Array, ...], updates: Array) -> None:
    if accumulator(target.dtype) != FLOAT32 or prod(np.broadcast_shapes(*map(np.shape, index))) <= _CHAIN:
        np.add.at(target, index, updates)
        return
    touched: Any = index if np.size(updates) < target.size else ...
    totals = np.empty(target.shape, FLOAT64)
    totals[touched] = target[touched]
    np.add.at(totals, index, np.asarray(updates, FLOAT64))
    target[touched] = totals[touched]


def accurate_matmul(a: Array, b: Array) -> Array:
    if a.dtype != FLOAT32 or a.shape[-1] <= _BLAS_DEPTH:
        return np.matmul(a, b)

    def part(start: int) -> Array:
        stop_if_terminated()
        span = slice(start, start + _BLAS_DEPTH)
        return np.matmul(a[..., span], b[span] if b.ndim == 1 else b[..., span, :])

    total: Array = part(0).astype(FLOAT32 if a.shape[-1] <= _BLAS_DEPTH * _CHAIN else FLOAT64, copy=False)
    for start in range(_BLAS_DEPTH, a.shape[-1], _BLAS_DEPTH):
        total += part(start)
    return total.astype(FLOAT32, copy=False)


def accurate_einsum(equation: str, operands: Sequence[Array], optimize: Any) -> Array:
    """For float32 operands. An axis that only one has is summed first. What is then still long is done in float64."""
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    terms = [_labels(term, x.ndim) for term, x in zip(inputs.split(","), operands, strict=True)]
    uses = Counter(label for term in terms for label in term)

    def is_summed(label: _Label) -> bool:
        if isinstance(label, int):
            return bool(arrow) and "..." not in result
        return label not in result if arrow else uses[label] > 1

    shortened, sizes = [], dict.fromkeys(filter(is_summed, uses), 1)
    for term, x in zip(terms, operands, strict=True):
        own = tuple(axis for axis, label in enumerate(term) if label in sizes and uses[label] == 1)
        shortened.append(short := summed(x, own, FLOAT32, keepdims=True) if own else x)
        sizes |= {label: size for label, size in zip(term, short.shape, strict=True) if label in sizes and size != 1}
    if prod(sizes.values()) <= (_CHAIN if len(operands) == 1 else _BLAS_DEPTH):
        return np.einsum(equation, *shortened, optimize=optimize)
    return np.einsum(equation, *(x.astype(FLOAT64) for x in shortened), optimize=optimize).astype(FLOAT32)


def _labels(term: str, rank: int) -> list[_Label]:
    before, _, after = term.partition("...")
    return [*before, *range(len(before + after) - rank, 0), *after]
