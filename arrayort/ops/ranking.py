"""The positions of the largest and smallest elements. Among equals, the first wins unless an attribute says so."""

from arrayort.array.dtypes import INT64
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.reduction import checked_search_axis, checked_top_count
from arrayort.ops.precision import widen
from arrayort.ops.registry import op


def _define_search(op_type: str, method: str) -> None:
    @op(op_type, since=1)
    def search(xp: ArrayModule, x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        axis = checked_search_axis(axis, x.shape)
        if select_last_index:
            return x.shape[axis] - 1 - search(xp, xp.flip(x, axis), axis=axis, keepdims=keepdims)
        return getattr(x, method)(axis, keepdims=bool(keepdims)).astype(INT64, copy=False)


_define_search("ArgMax", "argmax")
_define_search("ArgMin", "argmin")


@op("TopK", since=10, host=("k",))
def top_k(
    xp: ArrayModule, x: Array, k: int | list[int], *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    """The results are always sorted, which `sorted=0` permits."""
    axis = checked_axis(axis, x.ndim)
    k = checked_top_count(scalar("k", k), x.shape[axis])
    indices = best_positions(xp, x, k, axis, bool(largest))
    return xp.take_along_axis(x, indices, axis), indices


@overridable
def best_positions(xp: ArrayModule, x: Array, count: int, axis: int, largest: bool) -> Array:
    """The int64 positions of the `count` largest or smallest elements, best first. Among equals the first wins."""
    if largest:
        # Ascending over the reversed axis and read backwards: equals keep their order and NaN comes first.
        order = x.shape[axis] - 1 - xp.flip(xp.argsort(xp.flip(widen(x), axis), axis, kind="stable"), axis)
    else:
        order = xp.argsort(widen(x), axis, kind="stable")
    return order[(*(slice(None),) * axis, slice(count))].astype(INT64)


@op("TopK", since=1)
def top_k_by_attribute(xp: ArrayModule, x: Array, *, k: int, axis: int = -1) -> tuple[Array, Array]:
    return top_k(xp, x, k, axis=axis)
