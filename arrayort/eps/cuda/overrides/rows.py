"""Softmax and the layer normalisations, which read a row once. What leads to the row is computed as it is read."""

from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.symbols import least
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cuda.geometry import WARP, ceil_div
from arrayort.eps.cuda.overrides.operands import formula_of
from arrayort.eps.cuda.overrides.table import overrides
from arrayort.eps.cuda.walks import by_line
from arrayort.ops.activation import softmax_along
from arrayort.ops.normalization import standardized, statistics_of

_SOFTMAX, _CENTRED, _UNCENTRED = range(3)  # As in rows.cu.
_VECTOR, _HELD, _MOST_THREADS = 4, 4, 512
_ROWS_OF_A_BLOCK = 4  # Where a row takes only one warp.
_WIDEST_ROW = 2**30


def _by_rows(xp: LazyModule, kernel: str, x: LazyArray, axis: int, kind: int, epsilon: float = 0.0) -> LazyArray:
    """A row is all the axes from `axis` on. It gets just enough warps to hold it in registers."""
    shape = (*x.shape[:axis], width := prod(x.shape[axis:]))
    rows, source = prod(shape[:-1]), x.reshape(shape).copy()

    def finish(epilogue: Formula) -> Tensor:
        out = xp.recorder.empty(shape, epilogue.dtype)
        threads = least(ceil_div(width, WARP * _VECTOR * _HELD) * WARP, _MOST_THREADS)
        together = 1 + (_ROWS_OF_A_BLOCK - 1) * (WARP // threads)
        variant = {"KIND": kind, "VECTOR": _VECTOR, "HELD": _HELD, "MOST_THREADS": _MOST_THREADS}
        walks = {"x": by_line(formula_of(source)), "y": by_line(epilogue.reshape(shape), out)}
        grid = ceil_div(rows, together), (threads, together)
        xp.recorder.launch("rows", *grid, variant, **walks, rows=rows, width=width, epsilon=float(epsilon))
        return out.reshape(x.shape)

    return xp.deferred(kernel, x.shape, FLOAT32, finish)


@overrides(softmax_along)
def _softmax_along(xp: LazyModule, x: LazyArray, axis: int) -> Any:
    if x.dtype != FLOAT32 or axis not in (-1, x.ndim - 1) or x.shape[-1] > _WIDEST_ROW:
        return NotImplemented
    return _by_rows(xp, "softmax", x, x.ndim - 1, _SOFTMAX)


@overrides(standardized)
def _standardized(xp: Any, x: LazyArray, axis: int, epsilon: float, centred: bool) -> Any:
    if x.dtype != FLOAT32 or not 0 < prod(x.shape[axis:]) <= _WIDEST_ROW:
        return NotImplemented
    y, source = _by_rows(xp, "layer norm", x, axis, _CENTRED if centred else _UNCENTRED, epsilon), x.copy()
    return y, lambda: statistics_of(xp, source, axis, epsilon, centred)[1:]  # type: ignore[arg-type]
