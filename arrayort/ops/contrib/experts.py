"""Mixtures of experts, with float or quantised weights, and a router for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf, prod
from typing import Any, NamedTuple

from arrayort import errors
from arrayort.array.dtypes import FLOAT32, UINT8
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.ops.activation import gelu, relu, sigmoid, softmax, swish
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.experts import (
    check_expert_layer,
    check_expert_scales,
    inner_size,
    routed_sizes,
    router_group_size,
)
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.domain import Attributes, Types, contrib, same_as_input, size
from arrayort.ops.contrib.packed_weights import unpacked
from arrayort.ops.expert_layers import ExpertLayer, float4_products, float_products, packed_products, through_experts
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import widen
from arrayort.ops.ranking import best_positions
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait

_ACTIVATIONS: dict[str, Callable[[ArrayModule, Array], Array]] = {
    "relu": relu,
    "relu2": lambda xp, x: relu(xp, x) * x,
    "gelu": lambda xp, x: gelu(xp, x, approximate="tanh"),
    "geglu": lambda xp, x: gelu(xp, x, approximate="tanh"),
    "silu": swish,
    "identity": lambda xp, x: x,
}
_INTERLEAVED = 1  # Of swiglu_fusion. With 2, the gates come first and then the values that they multiply.
_FLOAT4_BLOCKS = {"fp4": 32, "nvfp4": 16}  # By quant_type.


class WeightFormat(NamedTuple):
    bits: int
    block_size: int
    is_float: bool


@dataclass(frozen=True)
class Mixture:
    """The attributes that MoE and QMoE share. As on ONNX Runtime's CPU provider, `use_sparse_mixer` has no effect."""

    k: int
    activation_type: str
    activation_alpha: float
    activation_beta: float
    swiglu_fusion: int
    swiglu_limit: float
    limits_after_activation: bool
    normalizes: bool

    @property
    def is_gated(self) -> bool:
        return self.activation_type in ("swiglu", "geglu")

    def layer_sizes(self, experts: int, hidden: int, inner: int, has_fc3: bool) -> list[Shape]:
        """[experts, outputs, inputs] of fc1, fc2 and fc3."""
        if self.is_gated and has_fc3 == bool(self.swiglu_fusion):
            raise errors.InvalidArgument(f"{self.activation_type} needs either a swiglu_fusion of 1 or 2, or fc3")
        width = 2 * inner if self.is_gated and not has_fc3 else inner
        return [(experts, width, hidden), (experts, hidden, inner), (experts, inner, hidden)]

    def activated(self, xp: ArrayModule, gate: Array, value: Array | None) -> Array:
        """Of the results of fc1 and fc3."""
        if self.is_gated and value is None:
            half = gate.shape[-1] // 2
            is_interleaved = self.swiglu_fusion == _INTERLEAVED
            gate, value = (gate[..., ::2], gate[..., 1::2]) if is_interleaved else (gate[..., :half], gate[..., half:])
        if self.activation_type != "swiglu":
            gate = _ACTIVATIONS[self.activation_type](xp, gate)
            return gate if value is None else gate * value
        assert value is not None
        limit, alpha = self.swiglu_limit, self.activation_alpha
        if self.limits_after_activation:
            gate = xp.minimum(swish(xp, gate, alpha=alpha), limit)
        else:
            gate = swish(xp, xp.minimum(gate, limit), alpha=alpha)
        return gate * (value.clip(-limit, limit) + self.activation_beta)


def _mixture(
    k: int = 1,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: int = 0,
    swiglu_limit: float = inf,
    swiglu_limit_after_activation: int = 0,
    normalize_routing_weights: int = 0,
    use_sparse_mixer: int = 0,
) -> dict[str, Any]:
    check_choice("activation_type", activation_type, (*_ACTIVATIONS, "swiglu"))
    check_choice("swiglu_fusion", str(swiglu_fusion), ("0", "1", "2"))
    activation = activation_type, activation_alpha, activation_beta, swiglu_fusion, swiglu_limit
    return {"mixture": Mixture(k, *activation, bool(swiglu_limit_after_activation), bool(normalize_routing_weights))}


def _quantized_mixture(
    expert_weight_bits: int = 4,
    fc1_expert_weight_bits: int = 0,
    fc2_expert_weight_bits: int = 0,
    fc3_expert_weight_bits: int = 0,
    block_size: int = 0,
    quant_type: str = "int",
    weights_prepacked: int = -1,
    accuracy_level: int = 0,
    **shared: Any,
) -> dict[str, Any]:
    """Float32 meets every `accuracy_level`."""
    overrides = fc1_expert_weight_bits, fc2_expert_weight_bits, fc3_expert_weight_bits
    bits = tuple(own or expert_weight_bits for own in overrides)
    for width in bits:
        check_choice("expert_weight_bits", str(width), ("2", "3", "4", "8"))
    is_float4 = quant_type in _FLOAT4_BLOCKS
    if not (is_float4 or quant_type == "int") or is_float4 != (weights_prepacked == 1):
        raise errors.NotImplemented(
            f"quant_type {quant_type!r} with weights_prepacked {weights_prepacked} is a layout for CUDA kernels: "
            "'fp4' and 'nvfp4' need weights_prepacked 1, and 'int' needs 0 or -1"
        )
    formats = [
        WeightFormat(4, _FLOAT4_BLOCKS[quant_type], True) if is_float4 else WeightFormat(width, block_size, False)
        for width in bits
    ]
    return {**_mixture(**shared), "formats": formats}


def _chosen(xp: ArrayModule, scores: Array, k: int) -> Array:
    """Among equals the last wins, as in ONNX Runtime."""
    return scores.shape[1] - 1 - best_positions(xp, xp.flip(scores, 1), k, 1, True)


def _shares(xp: ArrayModule, logits: Array, chosen: Array, normalizes: bool) -> Array:
    if normalizes:
        return softmax(xp, xp.take_along_axis(logits, chosen, 1))
    return xp.take_along_axis(softmax(xp, logits), chosen, 1)


def _mixed(
    xp: ArrayModule, mixture: Mixture, x: Array, chosen: Array, shares: Array, layers: list[ExpertLayer], sizes: Shape
) -> Array:
    """`sizes` are those of fc1."""

    def network(tiles: Array, experts: Array) -> Array:
        value = layers[2](xp, tiles, experts) if len(layers) > 2 else None
        return layers[1](xp, mixture.activated(xp, layers[0](xp, tiles, experts), value), experts)

    if x.size == 0:
        return x
    results = through_experts(xp, network, widen(x).reshape(-1, x.shape[-1]), chosen, sizes[0], prod(sizes[1:]))
    return summed(results * shares[..., None], 1).reshape(x.shape).astype(x.dtype, copy=False)


@contrib("MoE", prepare=_mixture, infer=same_as_input, traits=Trait.JUMPS)
def mixture_of_experts(
    xp: ArrayModule,
    x: Array,
    router: Array,
    fc1: Array,
    fc1_bias: Array | None,
    fc2: Array,
    fc2_bias: Array | None = None,
    fc3: Array | None = None,
    fc3_bias: Array | None = None,
    *,
    mixture: Mixture,
) -> Array:
    """`router` holds logits, though the schema calls them probabilities."""
    _, hidden, experts = routed_sizes(x.shape, router.shape, mixture.k)
    sizes, layers = mixture.layer_sizes(experts, hidden, inner_size(fc2.shape, hidden), fc3 is not None), []
    for number, (weights, bias) in enumerate([(fc1, fc1_bias), (fc2, fc2_bias), (fc3, fc3_bias)]):
        if weights is not None:
            check_expert_layer(f"fc{number + 1}", weights.shape, shape_of(bias), sizes[number])
            layers.append(ExpertLayer(partial(float_products, weights=weights.reshape(sizes[number])), bias))
    chosen = _chosen(xp, logits := widen(router), mixture.k)
    shares = _shares(xp, logits, chosen, mixture.normalizes)
    return _mixed(xp, mixture, x, chosen, shares, layers, sizes[0])


def _quantized_layer(
    xp: ArrayModule, name: str, inputs: tuple[Any, ...], sizes: Shape, weight_format: WeightFormat
) -> ExpertLayer:
    (weights, scales, zero_points, factors, bias), (bits, block_size, is_float), rows = inputs, weight_format, sizes[:2]
    if scales is None:
        raise errors.InvalidArgument(f"{name}_scales must be given")
    check_expert_layer(name, weights.shape, shape_of(bias), sizes, bits)
    check_expert_scales(name, scales.shape, shape_of(zero_points), sizes, bits, block_size)
    blocks = prod(scales.shape[2:])
    weights, scales = weights.reshape(*rows, blocks, -1), scales.reshape(*rows, blocks)
    if is_float:
        if factors is None or zero_points is not None:
            raise errors.InvalidArgument(f"floats of 4 bits need {name}_global_scale, and have no zero points")
        check_layout(f"{name}_global_scale", factors.shape, sizes[:1])
        return ExpertLayer(partial(float4_products, packed=weights, scales=scales, factors=factors), bias)
    if bits == 3:
        zero_points = None  # The schema allows only the default.
    elif zero_points is not None:
        count = rows[1] if zero_points.ndim == 2 else blocks
        zero_points = unpacked(xp, zero_points, bits)[..., :count].reshape(*rows, blocks)
    return ExpertLayer(
        partial(packed_products, packed=weights, scales=scales, zero_points=zero_points, bits=bits), bias
    )


@contrib("QMoE", weights=(2, 3, 5, 6, 8, 9), prepare=_quantized_mixture, infer=same_as_input, traits=Trait.JUMPS)
def quantized_mixture_of_experts(
    xp: ArrayModule,
    x: Array,
    router: Array,
    fc1: Array,
    fc1_scales: Array | None,
    fc1_bias: Array | None,
    fc2: Array,
    fc2_scales: Array | None = None,
    fc2_bias: Array | None = None,
    fc3: Array | None = None,
    fc3_scales: Array | None = None,
    fc3_bias: Array | None = None,
    fc1_zero_points: Array | None = None,
    fc2_zero_points: Array | None = None,
    fc3_zero_points: Array | None = None,
    router_weights: Array | None = None,
    fc1_factors: Array | None = None,
    fc2_factors: Array | None = None,
    *activation_scales: Array | None,
    mixture: Mixture,
    formats: list[WeightFormat],
) -> Array:
    """The activations stay floats, so their scales are not needed."""
    packed = fc1, fc2, fc3, fc1_zero_points, fc2_zero_points, fc3_zero_points
    if any(array is not None and array.dtype != UINT8 for array in packed):
        raise errors.NotImplemented("weights of float8 are a layout for CUDA kernels; these must be packed in uint8")
    _, hidden, experts = routed_sizes(x.shape, router.shape, mixture.k)
    check_layout("router_weights", shape_of(router_weights), router.shape)
    sizes = mixture.layer_sizes(experts, hidden, inner_size(fc2.shape, hidden, formats[1].bits), fc3 is not None)
    stored = [
        (fc1, fc1_scales, fc1_zero_points, fc1_factors, fc1_bias),
        (fc2, fc2_scales, fc2_zero_points, fc2_factors, fc2_bias),
        (fc3, fc3_scales, fc3_zero_points, None, fc3_bias),
    ]
    layers = [
        _quantized_layer(xp, f"fc{number + 1}", inputs, sizes[number], formats[number])
        for number, inputs in enumerate(stored)
        if inputs[0] is not None
    ]
    chosen = _chosen(xp, logits := widen(router), mixture.k)
    if router_weights is None:
        # As in ONNX Runtime, whose kernel for integers of 2, 4 and 8 bits always normalises these shares.
        heeds_attribute = any(each.is_float or each.bits == 3 for each in formats)
        shares = _shares(xp, logits, chosen, mixture.normalizes or not heeds_attribute)
    else:
        shares = xp.take_along_axis(widen(router_weights), chosen, 1)
        if mixture.normalizes:
            total = summed(shares, 1, keepdims=True)
            shares = shares / xp.where(total == 0, inf, total)
    return _mixed(xp, mixture, x, chosen, shares, layers, sizes[0])


def _infer_router(inputs: Types, attributes: Attributes) -> list[Type]:
    logits = inputs[0]
    shape = size(logits, 0) if len(logits.shape or ()) == 2 else None, size(inputs[1], 0)
    return [Type(logits.dtype, shape), Type(FLOAT32, shape), Type(FLOAT32, shape)]


def _is_among_best(xp: ArrayModule, scores: Array, count: int) -> Array:
    return (best_positions(xp, scores, count, 1, True)[..., None] == xp.arange(scores.shape[1])).any(1)


@contrib("MoEGroupRouter", infer=_infer_router, traits=Trait.JUMPS)
def group_router(
    xp: ArrayModule,
    logits: Array,
    expert_bias: Array,
    projection: Array | None = None,
    *,
    top_k: int,
    n_group: int = 1,
    topk_group: int = 1,
    group_topk: int = 2,
    router_sentinel: float = -1e4,
    output_count: int,
) -> tuple[Array, ...]:
    """The bias only decides which experts are chosen. The first output has the logarithms of their scores."""
    check_layout("expert_bias", expert_bias.shape, ("experts",))
    experts, dtype = len(expert_bias), logits.dtype
    if projection is not None:
        check_layout("logits", logits.shape, ("tokens", "width"))
        check_layout("projection_weight", projection.shape, (experts, logits.shape[1]))
        logits = xp.matmul(widen(logits), widen(projection).T)
    check_layout("logits", logits.shape, (*logits.shape[:-1], experts))
    group_size = router_group_size(experts, groups=n_group, kept_groups=topk_group, group_top=group_topk, top=top_k)
    tokens = prod(logits.shape[:-1])
    scores = sigmoid(xp, widen(logits)).reshape(tokens, experts)
    groups = (biased := scores + expert_bias).reshape(tokens, n_group, group_size)
    best = xp.take_along_axis(groups, best_positions(xp, groups, min(group_topk, group_size), 2, True), 2)
    candidates = xp.where(_is_among_best(xp, summed(best, 2), topk_group)[..., None], groups, -inf)
    is_chosen = _is_among_best(xp, candidates.reshape(tokens, experts), top_k)
    routed = xp.where(is_chosen, xp.log(xp.maximum(scores, 1e-20)), router_sentinel)
    return (routed.astype(dtype, copy=False), biased, scores)[:output_count]
