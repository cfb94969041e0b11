"""The gates around the attention of hybrid language models."""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.errors import InvalidArgument
from arrayort.ops.activation import sigmoid, softplus, swish
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_as_input
from arrayort.ops.normalization import standardized
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import Type


def _two_like_input(inputs: Types, attributes: Attributes) -> list[Type]:
    return same_as_input(inputs, attributes) * 2


def _normalized(xp: ArrayModule, x: Array, scale: Array, epsilon: float) -> Array:
    """By the root mean square of the last axis."""
    return standardized(xp, widen(x), x.ndim - 1, epsilon, False)[0] * widen(scale)


@contrib("GatedAdd", light=True, infer=same_as_input)
def gated_add(xp: ArrayModule, x: Array, y: Array, gate: Array, gate_weight: Array | None = None) -> Array:
    """Each step rounds to the inputs' type, as separate nodes would."""
    check_layout("Y", y.shape, x.shape)
    check_layout("gate", gate.shape, (*x.shape[:-1], 1 if gate_weight is None else "width"))
    if gate_weight is not None:
        check_layout("gate_weight", gate_weight.shape, (gate.shape[-1], 1))
        gate = sigmoid(xp, xp.matmul(gate, gate_weight))
    return x + y * gate


@contrib("GatedRMSNorm", infer=same_as_input)
@in_accumulator
def gated_rms_norm(
    xp: ArrayModule, x: Array, scale: Array, gate: Array, *, activation: str = "silu", epsilon: float = 1e-5
) -> Array:
    """Each run of `len(scale)` elements is normalised by itself."""
    check_choice("activation", activation, ("silu", "swish", "sigmoid"))
    check_layout("scale", scale.shape, ("channels",))
    check_layout("gate", gate.shape, x.shape)
    if not x.ndim or not scale.size or x.shape[-1] % scale.size:
        raise InvalidArgument(f"X of shape {list(x.shape)} must end in a multiple of the {scale.size} scales")
    y = _normalized(xp, x.reshape(x.size // scale.size, scale.size), scale, epsilon).reshape(x.shape)
    return y * (sigmoid(xp, widen(gate)) if activation == "sigmoid" else swish(xp, widen(gate)))


@contrib("LinearAttentionGate", light=True, infer=_two_like_input)
def linear_attention_gate(
    xp: ArrayModule, a: Array, dt_bias: Array, decay_scale: Array, b: Array | None = None, *, output_count: int
) -> tuple[Array, ...]:
    check_layout("dt_bias", dt_bias.shape, a.shape[-1:])
    check_layout("decay_scale", decay_scale.shape, a.shape[-1:])
    check_layout("b", shape_of(b), a.shape)
    decay = (decay_scale * softplus(xp, widen(a) + dt_bias)).astype(a.dtype, copy=False)
    if output_count < 2:
        return (decay,)
    if b is None:
        raise InvalidArgument("the output beta needs the input b")
    return decay, sigmoid(xp, b)


@contrib("EngramGate", infer=_two_like_input)
def engram_gate(
    xp: ArrayModule,
    key: Array,
    query: Array,
    value: Array,
    key_scale: Array,
    query_scale: Array,
    output_scale: Array | None = None,
    *,
    epsilon: float = 1e-5,
    output_count: int,
) -> tuple[Array, ...]:
    check_layout("key", key.shape, ("batch", "sequence", "connections", "hidden"))
    check_layout("query", query.shape, key.shape)
    check_layout("value", value.shape, (*key.shape[:2], key.shape[3]))
    for name, scale in (("key", key_scale), ("query", query_scale), ("conv", output_scale)):
        check_layout(f"{name}_norm_scale", shape_of(scale), key.shape[2:])
    products = _normalized(xp, key, key_scale, epsilon) * _normalized(xp, query, query_scale, epsilon)
    match = summed(products, 3, keepdims=True) / max(key.shape[3], 1) ** 0.5
    y = sigmoid(xp, xp.sign(match) * xp.sqrt(xp.maximum(xp.abs(match), 1e-6))) * widen(value)[:, :, None]
    if output_count < 2:
        return (y.astype(key.dtype, copy=False),)
    if output_scale is None:
        raise InvalidArgument("the output gated_value_normed needs the input conv_norm_scale")
    return y.astype(key.dtype, copy=False), _normalized(xp, y, output_scale, epsilon).astype(key.dtype, copy=False)
