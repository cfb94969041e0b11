"""Activation functions: the elementwise ones, and the softmax family."""

from collections.abc import Callable
from math import pi, prod, sqrt

from arrayort.array.dtypes import UINT64, is_integer
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.errors import InvalidArgument
from arrayort.ops.checks.arguments import check_choice, refusing_as, whole
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.elementwise import elementwise
from arrayort.ops.operands import along
from arrayort.ops.precision import in_accumulator
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@elementwise("Relu", since=6)
def relu(xp: ArrayModule, x: Array) -> Array:
    return xp.maximum(x, 0)


@elementwise("PRelu", since=7)
def prelu(xp: ArrayModule, x: Array, slope: Array | float) -> Array:
    return xp.where(x < 0, x * slope, x)


@elementwise("LeakyRelu", since=6)
@in_accumulator
def leaky_relu(xp: ArrayModule, x: Array, *, alpha: float = 0.01) -> Array:
    if 0 < alpha <= 1:
        return xp.maximum(x, x * alpha)  # Several times faster than a selection on mixed signs.
    return prelu(xp, x, alpha)


@elementwise("ThresholdedRelu", since=10, traits=Trait.JUMPS)
@in_accumulator
def thresholded_relu(xp: ArrayModule, x: Array, *, alpha: float = 1.0) -> Array:
    return xp.where(x > alpha, x, 0.0)


@elementwise("Elu", since=6)
@in_accumulator
def elu(xp: ArrayModule, x: Array, *, alpha: float = 1.0) -> Array:
    return xp.where(x < 0, alpha * (xp.exp(x) - 1.0), x)


@elementwise("Selu", since=6)
@in_accumulator
def selu(xp: ArrayModule, x: Array, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Array:
    return gamma * elu(xp, x, alpha=alpha)


@elementwise("Celu", since=12)
@in_accumulator
def celu(xp: ArrayModule, x: Array, *, alpha: float = 1.0) -> Array:
    return xp.where(x < 0, alpha * (xp.exp(x / alpha) - 1.0), x)


@elementwise("Sigmoid", since=6)
@in_accumulator
def sigmoid(xp: ArrayModule, x: Array) -> Array:
    return 1.0 / (1.0 + xp.exp(-x))


@elementwise("HardSigmoid", since=6)
@in_accumulator
def hard_sigmoid(xp: ArrayModule, x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return xp.minimum(xp.maximum(alpha * x + beta, 0.0), 1.0)


@elementwise("Swish", since=24)
@in_accumulator
def swish(xp: ArrayModule, x: Array, *, alpha: float = 1.0) -> Array:
    return x / (1.0 + xp.exp(-alpha * x))


@elementwise("HardSwish", since=14)
@in_accumulator
def hard_swish(xp: ArrayModule, x: Array) -> Array:
    return x * hard_sigmoid(xp, x, alpha=1 / 6)


@elementwise("Softplus", since=1)
@in_accumulator
def softplus(xp: ArrayModule, x: Array) -> Array:
    # log(1 + exp(x)), with an exponent that cannot overflow.
    return xp.maximum(x, 0.0) + xp.log1p(xp.exp(-xp.abs(x)))


@elementwise("Softsign", since=1)
@in_accumulator
def softsign(xp: ArrayModule, x: Array) -> Array:
    return x / (1.0 + xp.abs(x))


@elementwise("Mish", since=18)
@in_accumulator
def mish(xp: ArrayModule, x: Array) -> Array:
    return x * xp.tanh(softplus(xp, x))


@elementwise("Gelu", since=20)
@in_accumulator
def gelu(xp: ArrayModule, x: Array, *, approximate: str = "none") -> Array:
    with refusing_as(InvalidArgument):
        check_choice("approximate", approximate, ("none", "tanh"))
    return gaussian_gated(xp, x, approximate)


@overridable
def gaussian_gated(xp: ArrayModule, x: Array, approximate: str) -> Array:
    """Gelu. `approximate` is "none" or "tanh"."""
    if approximate == "tanh":
        return 0.5 * x * (1.0 + xp.tanh(sqrt(2 / pi) * x * (1.0 + 0.044715 * x * x)))
    return 0.5 * x * (1.0 + xp.erf(x * sqrt(0.5)))


@elementwise("Shrink", since=9, traits=Trait.JUMPS)
@in_accumulator
def shrink(xp: ArrayModule, x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    # The specification casts both attributes to the input's type, which keeps integers out of floating point.
    offset: Array | float = bias
    limit = lambd
    if is_integer(x.dtype):
        offset, limit = xp.asarray(whole("bias", bias) % 2**64, UINT64).astype(x.dtype), whole("lambd", lambd)
    return xp.where(x < -limit, x + offset, xp.where(x > limit, x - offset, 0))


@op("Softmax", since=13)
@in_accumulator
def softmax(xp: ArrayModule, x: Array, *, axis: int = -1) -> Array:
    axis = checked_axis(axis, x.ndim)
    return softmax_along(xp, x, axis) if x.size else x


@overridable
def softmax_along(xp: ArrayModule, x: Array, axis: int) -> Array:
    """Softmax. `x` is not empty."""
    weights = xp.exp(x - x.max(axis, keepdims=True))
    weights /= summed(weights, axis, keepdims=True)
    return weights


@op("LogSoftmax", since=13)
@in_accumulator
def log_softmax(xp: ArrayModule, x: Array, *, axis: int = -1) -> Array:
    axis = checked_axis(axis, x.ndim)
    if x.size == 0:
        return x
    return log_softmax_along(xp, x, axis)


@overridable
def log_softmax_along(xp: ArrayModule, x: Array, axis: int) -> Array:
    """LogSoftmax. `x` is not empty."""
    shifted = x - x.max(axis, keepdims=True)
    # One peak's weight of 1 stays out of the sum, where it would swamp weights that are tiny.
    is_peak = shifted == 0
    tied_peaks = summed(is_peak, axis, x.dtype, keepdims=True) - 1
    shifted -= xp.log1p(summed(xp.exp(shifted) - is_peak, axis, keepdims=True) + tied_peaks)
    return shifted


@op("Hardmax", since=13, traits=Trait.JUMPS)
def hardmax(xp: ArrayModule, x: Array, *, axis: int = -1) -> Array:
    axis = checked_axis(axis, x.ndim)
    if x.size == 0:
        return x
    positions = along(xp.arange(x.shape[axis]), axis, x.ndim)
    return (positions == x.argmax(axis, keepdims=True)).astype(x.dtype)


def _define_flattened(op_type: str, along_last_axis: Callable[[ArrayModule, Array], Array]) -> None:
    @op(op_type, since=1)
    def flattened(xp: ArrayModule, x: Array, *, axis: int = 1) -> Array:
        """Before opset 13, all axes from `axis` on form one distribution."""
        axis = checked_axis(axis, x.ndim)
        return along_last_axis(xp, x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:]))).reshape(x.shape)


_define_flattened("Softmax", softmax)
_define_flattened("LogSoftmax", log_softmax)
_define_flattened("Hardmax", hardmax)
