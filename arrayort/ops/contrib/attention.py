"""Attention and QAttention, which project their own input, and MultiHeadAttention, which is given the projections."""

from collections.abc import Sequence
from typing import Any

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.ops.attention_steps import split_heads
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.multi_head import AttentionPlan, attention_plan, check_stackable, multi_head_plan
from arrayort.ops.checks.quantization import check_single
from arrayort.ops.checks.rotary import checked_rotary_size
from arrayort.ops.contrib.domain import Attributes, Types, contrib, given, size
from arrayort.ops.contrib.heads import MASK_FILTER_VALUE, attend_with_mask, cached
from arrayort.ops.contrib.integer import matmul_integer_to_float
from arrayort.ops.matmul import matmul
from arrayort.ops.operands import shapes
from arrayort.ops.precision import widen
from arrayort.ops.registry import Type
from arrayort.ops.rotary import rotated
from arrayort.ops.traits import Trait

_ROTARY_BASE = 10000.0


def _self_attention_types(dtype: DType | None, inputs: Types, attributes: Attributes) -> list[Type]:
    x, columns = inputs[0], size(inputs[1], 1)
    hidden = (attributes.get("qkv_hidden_sizes") or [columns // 3 if isinstance(columns, int) else None])[-1]
    present = (2, size(x, 0), attributes.get("num_heads"), None, None)
    return [Type(dtype, (size(x, 0), size(x, 1), hidden)), Type(dtype, present)]


@contrib(
    "Attention",
    host=("past_length",),
    infer=lambda inputs, attributes: _self_attention_types(inputs[0].dtype, inputs, attributes),
    traits=Trait.MULTIPLIES,
)
def attention(
    xp: ArrayModule,
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    attention_bias: Array | None = None,
    past_length: int | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] | None = None,
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    output_count: int,
) -> tuple[Array, ...]:
    plan = attention_plan(
        *shapes(x, weights, bias, mask, past, attention_bias),
        heads=num_heads,
        qkv_hidden_sizes=qkv_hidden_sizes,
        shares_buffer=bool(past_present_share_buffer),
        past_length=scalar("past_sequence_length", past_length),
    )
    projected = matmul(xp, widen(x), widen(weights))
    if bias is not None:
        projected += widen(bias)
    turned = checked_rotary_size(rotary_embedding_dim, plan.head_size) if do_rotary else 0
    scoring = {"unidirectional": unidirectional, "scale": scale, "mask_filter_value": mask_filter_value}
    results = _self_attention(xp, plan, projected, mask, past, attention_bias, turned, output_count, **scoring)
    return tuple(y.astype(x.dtype, copy=False) for y in results)


@contrib("QAttention", infer=lambda inputs, attributes: _self_attention_types(inputs[2].dtype, inputs, attributes))
def quantized_attention(
    xp: ArrayModule,
    x: Array,
    weights: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    mask: Array | None = None,
    x_zero_point: Array | None = None,
    weight_zero_point: Array | None = None,
    past: Array | None = None,
    *,
    num_heads: int,
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    output_count: int,
) -> tuple[Array, ...]:
    inputs = shapes(x, weights, bias, mask, past)
    plan = attention_plan(*inputs, heads=num_heads, shares_buffer=bool(past_present_share_buffer))
    check_single(input_scale=x_scale.shape)
    projected = matmul_integer_to_float(
        xp, x, weights, widen(x_scale), weight_scale, x_zero_point, weight_zero_point, bias
    )
    turned = checked_rotary_size(0, plan.head_size) if do_rotary else 0
    scoring = {"unidirectional": unidirectional, "scale": scale, "mask_filter_value": mask_filter_value}
    results = _self_attention(xp, plan, projected, mask, past, None, turned, output_count, **scoring)
    return tuple(y.astype(bias.dtype, copy=False) for y in results)


def _self_attention(
    xp: ArrayModule,
    plan: AttentionPlan,
    projected: Array,
    mask: Array | None,
    past: Array | None,
    bias: Array | None,
    turned: int,
    output_count: int,
    **scoring: Any,
) -> tuple[Array, ...]:
    """The first `turned` elements of each query and key head are rotated by their position, as in GPT-NeoX."""
    query, key, value = (split_heads(part, plan.heads) for part in _thirds(projected, plan))
    if turned:
        frequencies = _ROTARY_BASE ** (xp.arange(0, turned, 2, dtype=FLOAT32) / -turned)
        angles = xp.arange(plan.past, plan.keys, dtype=FLOAT32)[:, None] * frequencies
        query, key = (rotated(xp, part, xp.cos(angles), xp.sin(angles), interleaved=False) for part in (query, key))
    if past is not None:
        key, value = cached(xp, plan, widen(past[0]), key), cached(xp, plan, widen(past[1]), value)
    y = attend_with_mask(xp, plan, query, key, value, mask, bias, **scoring).output
    if output_count == 1:
        return (y,)
    check_stackable(plan.head_size, plan.value_head_size)
    return y, xp.concatenate([key, value]).reshape(plan.present_shape)


def _thirds(merged: Array, plan: AttentionPlan) -> tuple[Array, Array, Array]:
    """The query's, the key's and the value's part of the last axis."""
    hidden = plan.heads * plan.head_size
    return merged[..., :hidden], merged[..., hidden : 2 * hidden], merged[..., 2 * hidden :]


def _infer_multi_head(inputs: Types, attributes: Attributes) -> list[Type]:
    query, value, heads = inputs[0], given(inputs, 2), attributes.get("num_heads")
    dtype, batch, length = query.dtype, size(query, 0), size(query, 1)
    hidden = size(value, 2) if value is not None and len(value.shape or ()) == 3 else None
    present = Type(dtype, (batch, heads, None, None))
    return [Type(dtype, (batch, length, hidden)), present, present, Type(dtype, (batch, heads, length, None))]


@contrib("MultiHeadAttention", host=("past_length",), infer=_infer_multi_head, traits=Trait.MULTIPLIES)
def multi_head_attention(
    xp: ArrayModule,
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    past_length: int | None = None,
    cache_indirection: Array | None = None,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = MASK_FILTER_VALUE,
    output_count: int,
) -> tuple[Array, ...]:
    plan = multi_head_plan(
        *shapes(query, key, value, bias, mask, attention_bias, past_key, past_value, cache_indirection),
        heads=num_heads,
        past_length=scalar("past_sequence_length", past_length),
    )
    parts = _unpacked_heads(query, key, value, num_heads)
    if bias is not None:
        # Keys and values that are already split into heads come from a cache, and include their bias.
        for position, third in enumerate(_thirds(bias, plan)[: 1 if key is not None and key.ndim == 4 else 3]):
            parts[position] = parts[position] + split_heads(third[None, None], num_heads)
    presents = [cached(xp, plan, past_key, parts[1]), cached(xp, plan, past_value, parts[2])]
    keys, values = (x if cache_indirection is None else _of_beams(xp, plan, x, cache_indirection) for x in presents)
    scoring: dict[str, Any] = {"unidirectional": unidirectional, "scale": scale, "mask_filter_value": mask_filter_value}
    y, shown = attend_with_mask(
        xp, plan, parts[0], keys, values, mask, attention_bias, shows=output_count > 3, **scoring
    )
    return tuple(x.astype(query.dtype, copy=False) for x in (y, *presents, *shown)[:output_count])


def _unpacked_heads(query: Array, key: Array | None, value: Array | None, heads: int) -> list[Array]:
    if key is None:
        return list(query.transpose(3, 0, 2, 1, 4))
    if value is None:
        return [split_heads(query, heads), *key.transpose(3, 0, 2, 1, 4)]
    return [x if x.ndim == 4 else split_heads(x, heads) for x in (query, key, value)]


def _of_beams(xp: ArrayModule, plan: AttentionPlan, present: Array, indirection: Array) -> Array:
    """Beam search leaves the cache in place, and says which beam holds each past position."""
    batch, beams, _ = indirection.shape
    chosen = indirection[..., : plan.past]
    xp.check_indices(chosen, beams)
    sources = (chosen % beams + xp.arange(batch)[:, None, None] * beams).reshape(plan.batch, 1, plan.past, 1)
    return xp.concatenate([xp.take_along_axis(present[:, :, : plan.past], sources, 0), present[:, :, plan.past :]], 2)
