"""The attention of decoders: shared key heads, a cache with a length for each sequence, and rotary positions."""

from itertools import groupby
from typing import Any

from arrayort import errors
from arrayort.array.dtypes import INT32, INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import InvalidGraph
from arrayort.ops.attention_steps import split_heads
from arrayort.ops.checks.arguments import check_choice, scalar
from arrayort.ops.checks.grouped_query import CachePlan, cache_plan, grouped_head_size
from arrayort.ops.checks.layouts import check_count, check_layout
from arrayort.ops.checks.multi_head import check_attention_bias
from arrayort.ops.checks.rotary import check_rotary_tables
from arrayort.ops.contrib.domain import Attributes, Types, contrib, given, size
from arrayort.ops.contrib.heads import attend
from arrayort.ops.contrib.rotary import turned_heads
from arrayort.ops.normalization import rms_norm
from arrayort.ops.operands import shape_of, shapes
from arrayort.ops.registry import Type


def _infer_grouped(inputs: Types, attributes: Attributes) -> list[Type]:
    query, heads, kv_heads = inputs[0], attributes["num_heads"], attributes["kv_num_heads"]
    if min(heads, kv_heads) < 1:
        raise InvalidGraph(f"num_heads {heads} and kv_num_heads {kv_heads} must be positive")
    dtype, batch, length, hidden = query.dtype, size(query, 0), size(query, 1), size(query, 2)
    head_size = hidden // (heads if given(inputs, 1) else heads + 2 * kv_heads) if isinstance(hidden, int) else None
    present = Type(dtype, (batch, kv_heads, None, head_size))
    output = Type(dtype, (batch, length, head_size and heads * head_size))
    return [output, present, present, Type(dtype, (batch, heads, length, None))]


@contrib("GroupQueryAttention", host=("total_length",), reads=("last_positions", "query_lengths"), infer=_infer_grouped)
def group_query_attention(
    xp: ArrayModule,
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    last_positions: Array,
    total_length: int,
    cos: Array | None = None,
    sin: Array | None = None,
    position_ids: Array | None = None,
    attention_bias: Array | None = None,
    head_sink: Array | None = None,
    k_scale: Array | None = None,
    v_scale: Array | None = None,
    q_norm_weight: Array | None = None,
    k_norm_weight: Array | None = None,
    query_lengths: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    output_count: int,
) -> tuple[Array, ...]:
    if sliding_window_cache or {k_quant_type, v_quant_type} != {"NONE"}:
        raise errors.NotImplemented("the cache must hold floats for all positions, and not be quantised or a window")
    head_size = grouped_head_size(*shapes(query, key, value), heads=num_heads, kv_heads=kv_num_heads)
    q, k, v = _grouped_heads(query, key, value, num_heads, kv_num_heads)
    (batch, length, _), total_length = query.shape, scalar("total_sequence_length", total_length)
    lengths = None if query_lengths is None else _listed(xp, query_lengths)
    plan = cache_plan(
        length, k.shape, shape_of(past_key), shape_of(past_value), _listed(xp, last_positions), total_length, lengths
    )
    positions = xp.asarray([range(start, start + length) for start in plan.starts], INT64).reshape(batch, length)

    if q_norm_weight is not None:
        q = rms_norm(xp, q, q_norm_weight, epsilon=q_norm_epsilon or qk_norm_epsilon)
    if k_norm_weight is not None:
        k = rms_norm(xp, k, k_norm_weight, epsilon=k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        check_rotary_tables(shape_of(cos), shape_of(sin), head_size)
        assert cos is not None and sin is not None
        turns = _rotary_positions(xp, plan, positions, position_ids)
        q, k = (turned_heads(xp, x, turns, cos, sin, rotary_interleaved) if x.size else x for x in (q, k))
    presents = [_stored(xp, plan, past_key, k), _stored(xp, plan, past_value, v)]

    keys = max(plan.ends, default=0)
    if attention_bias is not None:
        check_attention_bias(attention_bias.shape, batch, num_heads, length, max([keys, *attention_bias.shape[3:]]))
        attention_bias = attention_bias[..., :keys]
    check_layout("head_sink", shape_of(head_sink), (num_heads,))
    sink = xp.zeros((num_heads,), query.dtype) if head_sink is None and smooth_softmax == 1 else head_sink
    visible = _visible(xp, plan, positions, keys, bool(causal), local_window_size)
    k, v = (present[:, :, :keys] for present in presents)
    scoring: dict[str, Any] = {"visible": visible, "scale": scale, "softcap": softcap, "sink": sink}
    y, shown = attend(xp, q, k, v, attention_bias, shows=output_count > 3, **scoring)
    results = (y.astype(query.dtype, copy=False), *presents)
    if output_count < 4:
        return results
    check_choice("qk_output, with a fourth output,", str(qk_output), ("1", "2"))
    weights, chosen = xp.zeros((batch, num_heads, length, max(total_length, keys)), query.dtype), shown[qk_output - 1]
    weights[..., :keys] = xp.where(visible, chosen, 0.0) if qk_output == 1 and visible is not None else chosen
    return *results, weights


def _listed(xp: ArrayModule, lengths: Array) -> list[int]:
    """Exporters give lengths as a vector or as a column."""
    return xp.to_host(lengths).ravel().tolist()


def _grouped_heads(query: Array, key: Array | None, value: Array | None, heads: int, kv_heads: int) -> list[Array]:
    if key is not None and value is not None:
        return [split_heads(query, heads), split_heads(key, kv_heads), split_heads(value, kv_heads)]
    packed = split_heads(query, heads + 2 * kv_heads)
    return [packed[:, :heads], packed[:, heads:-kv_heads], packed[:, -kv_heads:]]


def _rotary_positions(xp: ArrayModule, plan: CachePlan, positions: Array, position_ids: Array | None) -> Array:
    if position_ids is None:
        return positions
    check_count("position_ids", position_ids.shape, positions.size, *[1] * plan.is_prompt)
    return (
        positions + position_ids.reshape(())
        if position_ids.size < positions.size
        else position_ids.reshape(positions.shape)
    )


def _stored(xp: ArrayModule, plan: CachePlan, past: Array | None, new: Array) -> Array:
    """The present, with zeros after each sequence's new positions. Neighbours of one length are copied together."""
    (batch, heads, length, head_size), first = new.shape, 0
    present = xp.empty((batch, heads, plan.capacity, head_size), new.dtype)
    for start, run in groupby(plan.starts if length else plan.ends):
        entries = slice(first, first := first + len(list(run)))
        if start:
            present[entries, :, :start] = 0 if past is None else past[entries, :, :start]
        present[entries, :, start : start + length] = new[entries, :, : plan.capacity - start]
        if start + length < plan.capacity:
            present[entries, :, start + length :] = 0
    return present


def _visible(xp: ArrayModule, plan: CachePlan, positions: Array, keys: int, causal: bool, window: int) -> Array | None:
    """Which keys each query sees, as [batch, 1, queries or 1, keys], or None for all. A window has the query in it."""
    if min(plan.ends, default=0) == keys and (positions.shape[1] == 1 or not causal) and not 0 < window < keys:
        return None
    newest = xp.asarray(plan.ends, INT64)[:, None] - 1
    if causal:
        newest = xp.minimum(positions, newest)  # Padding sees what the last token does.
    ages = newest.astype(INT32)[:, None, :, None] - xp.arange(keys, dtype=INT32)
    return (ages >= 0) & (ages < window) if window > 0 else ages >= 0
