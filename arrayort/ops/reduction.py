"""The Reduce operators."""

from collections.abc import Callable, Sequence
from math import inf, prod
from typing import TypeAlias

from arrayort.array.dtypes import BOOL, FLOAT64, is_integer, limits
from arrayort.array.protocol import Array, ArrayModule, Axes, DType
from arrayort.array.sums import summed
from arrayort.ops.arithmetic import div
from arrayort.ops.checks.reduction import reduced_axes, reduced_shape
from arrayort.ops.precision import widen
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait

Reducer: TypeAlias = Callable[[ArrayModule, Array, Axes], Array]


def _reduction(op_type: str, *, axes_input_since: int = 18, traits: Trait = Trait.NONE) -> Callable[[Reducer], Reducer]:
    """Register a function that gets its input widened and its axes checked, and keeps the reduced axes."""

    def register(reducer: Reducer) -> Reducer:
        @op(op_type, since=axes_input_since, host=("axes",), traits=traits | Trait.REDUCES)
        def by_input(
            xp: ArrayModule,
            x: Array,
            axes: Sequence[int] | None = None,
            *,
            keepdims: int = 1,
            noop_with_empty_axes: int = 0,
        ) -> Array:
            axes = reduced_axes(axes, x.ndim, noop_with_empty_axes)
            reduced = reducer(xp, widen(x), axes).astype(x.dtype, copy=False)
            return reduced if keepdims else reduced.reshape(reduced_shape(x.shape, axes, keepdims))

        @op(op_type, since=1)
        def by_attribute(xp: ArrayModule, x: Array, *, axes: Sequence[int] = (), keepdims: int = 1) -> Array:
            return by_input(xp, x, axes, keepdims=keepdims)

        return reducer

    return register


def _real(x: Array) -> Array:
    """Roots and logarithms of integers are taken in float64, and truncated at the end."""
    return x.astype(FLOAT64) if is_integer(x.dtype) else x


def _extremes(dtype: DType) -> tuple[float, float]:
    if dtype == BOOL:
        return False, True
    return limits(dtype) if is_integer(dtype) else (-inf, inf)


@_reduction("ReduceSum", axes_input_since=13)
def sum_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    if x.size == 0:
        return xp.zeros(reduced_shape(x.shape, axes, keepdims=1), x.dtype)
    return summed(x, axes, x.dtype, keepdims=True)


@_reduction("ReduceProd", traits=Trait.STAYS_SMALL)
def product_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    if x.size == 0:
        return xp.full(reduced_shape(x.shape, axes, keepdims=1), 1, x.dtype)
    return x.prod(axes, dtype=x.dtype, keepdims=True)


@_reduction("ReduceMean")
def mean_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    if x.size == 0:  # The specification leaves the mean of nothing undefined. ONNX Runtime gives 0.
        return sum_over(xp, x, axes)
    count = prod(x.shape[axis] for axis in axes)
    total = summed(x, axes, keepdims=True)  # 64 bits wide for integers.
    return div(xp, total, xp.full((), count, total.dtype)) if is_integer(x.dtype) else total / count


@_reduction("ReduceMax")
def max_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    if x.size == 0:
        return xp.full(reduced_shape(x.shape, axes, keepdims=1), min(_extremes(x.dtype)), x.dtype)
    return x.max(axes, keepdims=True)


@_reduction("ReduceMin")
def min_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    if x.size == 0:
        return xp.full(reduced_shape(x.shape, axes, keepdims=1), max(_extremes(x.dtype)), x.dtype)
    return x.min(axes, keepdims=True)


@_reduction("ReduceSumSquare")
def sum_of_squares_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    return sum_over(xp, x * x, axes)


@_reduction("ReduceL1")
def l1_norm_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    return sum_over(xp, xp.abs(x), axes)


@_reduction("ReduceL2", traits=Trait.USES_FLOAT64_FOR_INTEGERS)
def l2_norm_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    return xp.sqrt(sum_of_squares_over(xp, _real(x), axes))


@_reduction("ReduceLogSum", traits=Trait.USES_FLOAT64_FOR_INTEGERS)
def log_sum_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    return xp.log(sum_over(xp, _real(x), axes))


@_reduction("ReduceLogSumExp", traits=Trait.USES_FLOAT64_FOR_INTEGERS)
def log_sum_exp_over(xp: ArrayModule, x: Array, axes: Axes) -> Array:
    x = _real(x)
    peak = max_over(xp, x, axes)
    shift = xp.where(xp.abs(peak) == inf, 0.0, peak)  # An infinite peak minus itself would be NaN.
    return log_sum_over(xp, xp.exp(x - shift), axes) + shift
