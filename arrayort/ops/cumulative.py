"""Running sums and products."""

from collections.abc import Callable

from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import running_sums
from arrayort.ops.checks.axes import checked_axis, cumulative_axis
from arrayort.ops.checks.reduction import reduced_shape
from arrayort.ops.precision import in_accumulator
from arrayort.ops.registry import op


def _define(op_type: str, running: Callable[[Array, int], Array], *, identity: int, since: int) -> None:
    @op(op_type, since=since, host=("axis",))
    @in_accumulator
    def cumulative(xp: ArrayModule, x: Array, axis: int | list[int], *, exclusive: int = 0, reverse: int = 0) -> Array:
        axis = cumulative_axis(axis, x.ndim)
        leading = (slice(None),) * axis
        direction = (*leading, slice(None, None, -1 if reverse else 1))
        x = x[direction]
        if exclusive:
            start = xp.full(reduced_shape(x.shape, [axis], keepdims=1), identity, x.dtype)
            x = xp.concatenate([start, x], axis)[(*leading, slice(-1))]
        return running(x, axis)[direction]


_define("CumSum", running_sums, identity=0, since=11)
_define("CumProd", lambda x, axis: x.cumprod(axis, x.dtype), identity=1, since=26)


@op("LogCumSumExp", since=29)
@in_accumulator
def log_cumulative_sum_exp(xp: ArrayModule, x: Array, *, axis: int = 0) -> Array:
    """Each pass doubles the length of the prefixes. One shift by the maximum would lose the early, small ones."""
    axis = checked_axis(axis, x.ndim)
    y, span = x.swapaxes(0, axis).copy(), 1
    while span < len(y):
        y[span:] = xp.logaddexp(y[span:], y[:-span])
        span *= 2
    return y.swapaxes(0, axis)
