"""Softmax and the layer normalisations of float32. Each kernel makes all its passes over a row while it is cached."""

from collections.abc import Callable
from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import rows
from arrayort.eps.cpu.kernels.epilogue import reshaped
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.activation import log_softmax_along, softmax_along
from arrayort.ops.normalization import standardized, statistics_of

# Many short rows are left to the generated kernels, which are quicker as they take such rows side by side.
_SHORTEST_ROW, _MANY_ROWS = 8, 2048


def _are_many_and_short(x: LazyArray, length: int) -> bool:
    return length < _SHORTEST_ROW and x.size >= _MANY_ROWS * length


@overrides(log_softmax_along)
def _log_softmax_along(xp: LazyModule, x: LazyArray, axis: int) -> Any:
    return _softmax_along(xp, x, axis, rows.log_softmax)


@overrides(softmax_along)
def _softmax_along(xp: LazyModule, x: LazyArray, axis: int, of_rows: Callable[[Tensor], Tensor] = rows.softmax) -> Any:
    if x.dtype != FLOAT32 or _are_many_and_short(x, length := x.shape[axis]):
        return NotImplemented
    if (scores := x.tensor()).strides[axis] != 1 and length > 1 and x.size > length:
        return NotImplemented
    xp.used("softmax")
    order = [*[other for other in scores.memory_order if other != axis], axis]
    moved = scores.transpose(order)
    y = of_rows(moved.reshape((x.size // length, length))).reshape(moved.shape)
    return xp.from_tensor(y.transpose([order.index(at) for at in range(x.ndim)]))


@overrides(standardized)
def _standardized(xp: Any, x: LazyArray, axis: int, epsilon: float, centred: bool) -> Any:
    if x.dtype != FLOAT32 or _are_many_and_short(x, length := prod(x.shape[axis:])):
        return NotImplemented
    matrix = x.reshape(prod(x.shape[:axis]), length).tensor()

    def finish(epilogue: Formula) -> Tensor:
        epilogue = reshaped(epilogue, (1, *matrix.shape))
        return rows.layer_norm(matrix, float(epsilon), epilogue, centred=centred).reshape(x.shape)

    y = xp.deferred("layer norm", x.shape, FLOAT32, finish)
    return y, lambda: statistics_of(xp, xp.from_tensor(matrix).reshape(x.shape), axis, epsilon, centred)[1:]
