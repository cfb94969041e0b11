"""The Gelu family."""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.activation import gelu, swish
from arrayort.ops.checks.encoder_layers import check_bias_gelu
from arrayort.ops.contrib.domain import contrib, same_as_input
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import Kind


@contrib("Gelu", kind=Kind.ELEMENTWISE, infer=same_as_input)
def exact_gelu(xp: ArrayModule, x: Array) -> Array:
    return gelu(xp, x)


@contrib("QuickGelu", kind=Kind.ELEMENTWISE, infer=same_as_input)
def quick_gelu(xp: ArrayModule, x: Array, *, alpha: float = 1.702) -> Array:
    return swish(xp, x, alpha=alpha)


@contrib("BiasGelu", infer=same_as_input)
@in_accumulator
def bias_gelu(xp: ArrayModule, x: Array, bias: Array) -> Array:
    return gelu(xp, _biased(x, bias))


@contrib("FastGelu", infer=same_as_input)
@in_accumulator
def fast_gelu(xp: ArrayModule, x: Array, bias: Array | None = None) -> Array:
    return gelu(xp, x if bias is None else _biased(x, bias), approximate="tanh")


def _biased(x: Array, bias: Array) -> Array:
    check_bias_gelu(x.shape, bias.shape)
    return x + widen(bias)
