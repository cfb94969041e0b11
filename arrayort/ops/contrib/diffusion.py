"""What ONNX Runtime's optimiser fuses in diffusion models, for its CUDA provider."""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.activation import gelu, swish
from arrayort.ops.checks.diffusion import check_bias_add, check_group_norm, checked_half_width, skip_shape
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_as_input
from arrayort.ops.contrib.forwarding import to_channels_first, to_channels_last
from arrayort.ops.normalization import group_norm
from arrayort.ops.operands import along, shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import Type


@contrib("GroupNorm", infer=same_as_input)
@in_accumulator
def activated_group_norm(
    xp: ArrayModule,
    x: Array,
    gamma: Array,
    beta: Array,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Array:
    """An `activation` of 1 is SiLU."""
    check_group_norm(x.shape, activation)
    y = group_norm(xp, to_channels_first(x) if channels_last else x, gamma, beta, num_groups=groups, epsilon=epsilon)
    y = swish(xp, y) if activation else y
    return to_channels_last(y) if channels_last else y


@contrib("SkipGroupNorm", infer=lambda inputs, attributes: same_as_input(inputs, attributes) * 2)
def skip_group_norm(
    xp: ArrayModule,
    x: Array,
    gamma: Array,
    beta: Array,
    skip: Array,
    bias: Array | None = None,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> tuple[Array, Array]:
    """The second result is the sum that was normalised."""
    check_group_norm(x.shape, activation)
    axis = x.ndim - 1 if channels_last else 1
    total = widen(x) + widen(skip).reshape(skip_shape(x.shape, skip.shape, shape_of(bias), axis))
    if bias is not None:
        total += along(widen(bias), axis, x.ndim)
    y = activated_group_norm(
        xp, total, gamma, beta, groups=groups, activation=activation, channels_last=channels_last, epsilon=epsilon
    )
    return y.astype(x.dtype, copy=False), total.astype(x.dtype, copy=False)


def _infer_halved(inputs: Types, attributes: Attributes) -> list[Type]:
    dtype, shape = inputs[0]
    return [Type(dtype, shape and (*shape[:-1], shape[-1] // 2 if isinstance(shape[-1], int) else None))]


@contrib("BiasSplitGelu", infer=_infer_halved, light=True)
@in_accumulator
def bias_split_gelu(xp: ArrayModule, x: Array, bias: Array) -> Array:
    half = checked_half_width(x.shape, bias.shape)
    return (x[..., :half] + widen(bias[:half])) * gelu(xp, x[..., half:] + widen(bias[half:]))


@contrib("BiasAdd", infer=same_as_input, light=True)
@in_accumulator
def bias_add(xp: ArrayModule, x: Array, bias: Array, skip: Array) -> Array:
    check_bias_add(x.shape, bias.shape, skip.shape)
    return x + widen(bias) + widen(skip)
