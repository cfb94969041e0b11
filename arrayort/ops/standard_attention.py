"""The default domain's Attention, and TensorScatter, which updates a cache outside it."""

from collections.abc import Mapping, Sequence
from math import inf, prod, sqrt
from typing import Any

from arrayort.array.dtypes import BOOL, FLOAT32, INT64, accumulator, from_onnx
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.errors import Fail
from arrayort.limits import check_size
from arrayort.ops.activation import softmax
from arrayort.ops.attention_steps import capped, head_scores, join_heads, split_heads, weighted_values
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.standard_attention import (
    check_heads,
    check_masks,
    checked_cache_axis,
    checked_window,
    heads_shape,
)
from arrayort.ops.operands import shapes
from arrayort.ops.padding import pad
from arrayort.ops.registry import FUSED_DOMAIN, Type, op
from arrayort.ops.traits import Trait


def _attention_types(inputs: Sequence[Type], attributes: Mapping[str, Any]) -> list[Type]:
    """onnx infers nothing unless it knows the sizes, and later rewrites need the rank."""
    q, k, v = inputs[:3]
    result = Type(q.dtype, q.shape and (*q.shape[:-1], None))
    return [result, *(Type(x.dtype, (None,) * 4) for x in (k, v, q))]


@op("Attention", since=23, infer=_attention_types, traits=Trait.MULTIPLIES)
def attention(
    xp: ArrayModule,
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    valid_lengths: Array | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    if not 0 <= qk_matmul_output_mode <= 3:
        raise Fail(f"qk_matmul_output_mode must be 0, 1, 2 or 3, not {qk_matmul_output_mode}")
    query, key, value = _heads("Q", q, q_num_heads), _heads("K", k, kv_num_heads), _heads("V", v, kv_num_heads)
    check_heads(*shapes(query, key, value, past_key, past_value))
    past = 0
    if past_key is not None:
        if valid_lengths is not None:
            raise Fail("nonpad_kv_seqlen cannot be given with past_key")
        past, key, value = past_key.shape[2], xp.concatenate([past_key, key], 2), xp.concatenate([past_value, value], 2)
    bias = attention_bias(
        xp,
        *(query.shape, key.shape, mask, valid_lengths, past, accumulator(q.dtype)),
        is_causal=is_causal,
        left_window_size=left_window_size,
        right_window_size=right_window_size,
    )
    bias = bias.reshape(len(bias), prod(bias.shape[1:3]), *bias.shape[3:])
    scores = head_scores(xp, query, key, 1 / sqrt(query.shape[3]) if scale is None else scale)
    bounded = capped(xp, scores, softcap)
    biased = bounded + bias
    weights = softmax(xp, biased.astype(from_onnx(softmax_precision), copy=False) if softmax_precision else biased)
    blind = (bias == -inf).all(-1, keepdims=True)
    y = xp.where(blind, 0.0, weighted_values(xp, weights.astype(scores.dtype, copy=False), value))
    results = ((join_heads(y) if q.ndim == 3 else y).astype(q.dtype, copy=False), key, value)
    if output_count < 4:
        return results[:output_count]
    shown = (scores, bounded, biased, xp.where(blind, 0.0, weights))[qk_matmul_output_mode]
    return *results, shown.astype(q.dtype, copy=False)


def _bias_type(inputs: Sequence[Type | None], attributes: Mapping[str, Any]) -> list[Type]:
    return [Type(FLOAT32, (None,) * 5)]


@op("AttentionBias", since=1, domain=FUSED_DOMAIN, host=("query_shape", "key_shape", "past"), infer=_bias_type)
def attention_bias(
    xp: ArrayModule,
    query_shape: Sequence[int],
    key_shape: Sequence[int],
    mask: Array | None = None,
    valid_lengths: Array | None = None,
    past: int | None = None,
    dtype: DType = FLOAT32,
    *,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> Array:
    """All of Attention's masks as one term, which broadcasts to [batch, key heads, heads in a group, queries, keys]."""
    (batch, heads, queries, _), (_, key_heads, keys, _) = query_shape, key_shape
    check_masks((batch, heads, queries, keys), *shapes(mask, valid_lengths))
    window = checked_window(is_causal, left_window_size, right_window_size)
    bias = xp.zeros((1, 1, 1, keys), dtype)
    if mask is not None:
        bias = mask.reshape((1,) * (4 - mask.ndim) + mask.shape)
        bias = xp.where(bias, dtype.type(0), -inf) if mask.dtype == BOOL else bias.astype(dtype, copy=False)
        bias = pad(xp, bias, [0, keys - mask.shape[-1]], -inf, [3])
    key_positions, positions = xp.arange(keys), xp.arange(queries)[:, None] + scalar("past", past or 0)
    if valid_lengths is not None:
        ends = valid_lengths.reshape(batch, 1, 1, 1)
        bias, positions = xp.where(key_positions < ends, bias, -inf), positions + ends - queries
    if window.before is not None or window.after is not None:
        check_size((*positions.shape[:-1], keys), positions.dtype.itemsize)
    if window.before is not None:
        bias = xp.where(positions - key_positions <= window.before, bias, -inf)
    if window.after is not None:
        bias = xp.where(key_positions - positions <= window.after, bias, -inf)
    groups = (1, 1) if bias.shape[1] == 1 else (key_heads, heads // key_heads)
    return bias.reshape(bias.shape[0], *groups, *bias.shape[2:])


@op("TensorScatter", since=24, host=("write_indices",))
def tensor_scatter(
    xp: ArrayModule,
    cache: Array,
    update: Array,
    write_indices: Sequence[int] | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Array:
    starts = [0] * sum(cache.shape[:1]) if write_indices is None else write_indices
    axis = checked_cache_axis(cache.shape, update.shape, starts, axis, mode)
    positions = (xp.asarray(starts, INT64)[:, None] + xp.arange(update.shape[axis])) % max(cache.shape[axis], 1)
    y = cache.copy().swapaxes(1, axis)
    y[xp.arange(len(cache))[:, None], positions] = update.swapaxes(1, axis)
    return y.swapaxes(1, axis)


def _heads(name: str, x: Array, count: int | None) -> Array:
    _, heads, _, _ = heads_shape(name, x.shape, count)
    return x if x.ndim == 4 else split_heads(x, heads)
