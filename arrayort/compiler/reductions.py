"""Reductions, scans and selections of terms, with NumPy's rules for their types."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from arrayort.array.checks import Shape
from arrayort.array.dtypes import BOOL, INT64, UINT8, UINT64, accumulator
from arrayort.array.protocol import Array, DType
from arrayort.compiler.formula import Formula
from arrayort.compiler.fusion import fused
from arrayort.compiler.maps import cast
from arrayort.compiler.recorder import Fold
from arrayort.compiler.tensor import Tensor
from arrayort.compiler.terms import Deferred, Leaf, Term, broadcast, reshaped
from arrayort.compiler.trace import Trace
from arrayort.compiler.untraceable import Untraceable

_OF_NOTHING = {"add": 0, "multiply": 1}
_ON_TRUTH_VALUES: dict[Fold, Fold] = {"add": "maximum", "multiply": "minimum"}
_LONGEST_SEARCH = 2**31 - 1  # Kernels count positions in 32 bits.


def total_type(dtype: DType) -> DType:
    """The dtype in which NumPy sums or multiplies elements of `dtype` by default."""
    return UINT64 if dtype.kind == "u" else INT64 if dtype.kind in "bi" else dtype


def _widened(trace: Trace, x: Term) -> Term:
    """Casts booleans and 16-bit floats to wider types, since reduction kernels take neither."""
    return cast(trace, x, UINT8 if x.dtype == BOOL else accumulator(x.dtype))


def reduced(trace: Trace, fold: Fold, x: Term, axes: int | Sequence[int] | None, keepdims: bool) -> Term:
    """The result has the dtype of `x`, except that argmax and argmin give int64."""
    rank, is_search = len(x.shape), fold.startswith("arg")
    over: Shape = tuple(range(rank)) if axes is None else normalize_axis_tuple(axes, rank)
    shape = tuple([1 if axis in over else size for axis, size in enumerate(x.shape)])
    if is_search and len(over) != 1:
        result = reshaped(reduced(trace, fold, reshaped(x, (x.size,)), 0, True), shape)
    elif not over:
        result = x
    elif not all(x.shape[axis] for axis in over):
        if fold not in _OF_NOTHING:
            raise ValueError(f"an empty axis has no {fold}")
        result = broadcast(cast(trace, _OF_NOTHING[fold], x.dtype), shape)
    elif is_search and x.shape[over[0]] > _LONGEST_SEARCH:
        raise Untraceable("its axis is too long")
    else:
        wide = _widened(trace, x)
        fold = _ON_TRUTH_VALUES.get(fold, fold) if x.dtype == BOOL else fold
        result = _reduction(trace, fold, wide, over, shape)
        result = result if is_search else cast(trace, result, x.dtype)
    result = result if keepdims else reshaped(result, tuple([n for axis, n in enumerate(shape) if axis not in over]))
    if is_search:
        trace.checked.append((result, prod([x.shape[axis] for axis in over])))
    return result


def _reduction(trace: Trace, fold: Fold, x: Term, axes: Shape, shape: Shape) -> Term:
    def on_numpy(array: Array) -> Array:
        if fold.startswith("arg"):
            return getattr(array, fold)(axes[0], keepdims=True).astype(INT64)
        exact = np.float64 if array.dtype.kind == "f" else array.dtype
        return getattr(np, fold).reduce(array, axes, exact, keepdims=True).astype(array.dtype)

    def finish(epilogue: Formula) -> Tensor:
        return trace.recorder.reduce(fold, fused(trace.recorder, x).formula(), axes, epilogue)

    if (known := trace.folded(on_numpy, [x])) is not None:
        return known
    trace.kernels.append("reduction")
    return trace.bounded(Deferred(shape, INT64 if fold.startswith("arg") else x.dtype, finish, [x]))


def scanned(trace: Trace, fold: Fold, x: Term, axis: int | None) -> Term:
    if axis is None:
        x, axis = reshaped(x, (x.size,)), 0
    fold = _ON_TRUTH_VALUES[fold] if x.dtype == BOOL else fold
    formula = fused(trace.recorder, _widened(trace, x)).formula()
    trace.kernels.append("scan")
    trace.count_operation()
    return cast(trace, Leaf(trace.recorder.scan(fold, formula, normalize_axis_index(axis, len(x.shape)))), x.dtype)


def best_positions(trace: Trace, x: Term, count: int, axis: int, largest: bool) -> Term:
    """The positions of the `count` best elements, best first. Among equal elements the earlier comes first."""
    axis = normalize_axis_index(axis, len(x.shape))
    if x.shape[axis] > _LONGEST_SEARCH:
        raise Untraceable("its axis is too long")
    trace.kernels.append("selection")
    trace.count_operation()
    rows = trace.stored(_widened(trace, x)).moveaxis(axis, -1)
    positions = Leaf(trace.recorder.select(rows, count, largest).moveaxis(-1, axis))
    trace.checked.append((positions, x.shape[axis]))
    return positions
