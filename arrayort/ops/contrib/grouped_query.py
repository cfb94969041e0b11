"""The attention of decoders: shared key heads, a cache with a length for each sequence, and rotary positions."""

from functools import partial
from typing import Any

from arrayort import errors
from arrayort.array.dtypes import FLOAT32, INT8, INT32, INT64, UINT8
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import InvalidArgument, InvalidGraph
from arrayort.ops.attention_steps import split_heads
from arrayort.ops.checks.arguments import check_choice, scalar
from arrayort.ops.checks.grouped_query import CachePlan, cache_plan, grouped_head_size, window_plan
from arrayort.ops.checks.layouts import check_count, check_layout
from arrayort.ops.checks.multi_head import check_attention_bias
from arrayort.ops.checks.rotary import check_rotary_tables
from arrayort.ops.contrib.cache_storage import PASTS_AND_PRESENTS, Quantizer, appended, slid
from arrayort.ops.contrib.domain import Attributes, Types, contrib, given, size
from arrayort.ops.contrib.heads import attend
from arrayort.ops.normalization import rms_norm
from arrayort.ops.operands import shape_of, shapes
from arrayort.ops.registry import Type
from arrayort.ops.rotary import rotated
from arrayort.ops.traits import Trait


def infer_grouped(inputs: Types, attributes: Attributes) -> list[Type]:
    query, heads, kv_heads = inputs[0], attributes["num_heads"], attributes["kv_num_heads"]
    if min(heads, kv_heads) < 1:
        raise InvalidGraph(f"num_heads {heads} and kv_num_heads {kv_heads} must be positive")
    dtype, batch, length, hidden = query.dtype, size(query, 0), size(query, 1), size(query, 2)
    head_size = hidden // (heads if given(inputs, 1) else heads + 2 * kv_heads) if isinstance(hidden, int) else None
    present = Type(dtype, (batch, kv_heads, None, head_size))
    if attributes.get("k_quant_type", "NONE") != "NONE":
        is_packed = attributes.get("kv_cache_bit_width") == 4
        present = Type(UINT8 if is_packed else INT8, (batch, kv_heads, None, None if is_packed else head_size))
    output = Type(dtype, (batch, length, head_size and heads * head_size))
    return [output, present, present, Type(dtype, (batch, heads, length, None))]


@contrib(
    "GroupQueryAttention",
    host=("total_length",),
    reads=("last_positions", "query_lengths"),
    appends=PASTS_AND_PRESENTS,
    infer=infer_grouped,
    traits=Trait.MULTIPLIES,
)
@overridable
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
    head_size = grouped_head_size(*shapes(query, key, value), heads=num_heads, kv_heads=kv_num_heads)
    q, k, v = grouped_heads(query, key, value, num_heads, kv_num_heads)
    (batch, length, _), total_length = query.shape, scalar("total_sequence_length", total_length)
    bits = _cache_bits(k_quant_type, v_quant_type, kv_cache_bit_width, query, past_key, past_value)
    stored_shape = (*k.shape[:3], head_size // 2 if bits == 4 else head_size)
    lengths = listed(xp, last_positions), total_length, None if query_lengths is None else listed(xp, query_lengths)
    if sliding_window_cache:
        if output_count > 3 or k.shape[2] != length:
            raise errors.NotImplemented("with sliding_window_cache, each query needs a key and there is no output_qk")
        plan = window_plan(local_window_size, stored_shape, shape_of(past_key), shape_of(past_value), *lengths)
    else:
        plan = cache_plan(length, stored_shape, shape_of(past_key), shape_of(past_value), *lengths)
    positions = query_positions(xp, plan, length)

    if q_norm_weight is not None:
        q = rms_norm(xp, q, q_norm_weight, epsilon=q_norm_epsilon or qk_norm_epsilon)
    if k_norm_weight is not None:
        k = rms_norm(xp, k, k_norm_weight, epsilon=k_norm_epsilon or qk_norm_epsilon)
    if do_rotary:
        check_rotary_tables(shape_of(cos), shape_of(sin), head_size)
        assert cos is not None and sin is not None
        cos, sin = _angles(xp, plan, positions, position_ids, cos, sin)
        turned = partial(rotated, xp, cos=cos, sin=sin, interleaved=bool(rotary_interleaved))
        if key is None and q_norm_weight is None and k_norm_weight is None:  # Side by side, they turn in one step.
            both = turned(split_heads(query, num_heads + 2 * kv_num_heads)[:, :-kv_num_heads])
            q, k = both[:, :num_heads], both[:, num_heads:]
        else:
            q, k = (turned(x) if x.size else x for x in (q, k))
    keys = max(plan.ends, default=0)

    def cached(name: str, past: Array | None, new: Array, quant_type: str, scale: Array | None) -> tuple[Array, Array]:
        """The present, and the floats that the queries read."""
        quantizer = _quantizer(name, scale, quant_type, bits, kv_num_heads, head_size) if bits else None
        cache = appended(xp, plan, past, quantizer.encoded(xp, new) if quantizer else new)
        present = slid(xp, plan, cache, past.shape[2]) if sliding_window_cache and past is not None else cache
        return present, quantizer.decoded(xp, cache[:, :, :keys]) if quantizer else cache[:, :, :keys]

    present_key, k = cached("k_scale", past_key, k, k_quant_type, k_scale)
    present_value, v = cached("v_scale", past_value, v, v_quant_type, v_scale)
    if attention_bias is not None:
        attention_bias = _bias_of_cached_keys(xp, plan, attention_bias, num_heads, length)
    check_layout("head_sink", shape_of(head_sink), (num_heads,))
    sink = xp.zeros((num_heads,), query.dtype) if head_sink is None and smooth_softmax == 1 else head_sink
    visible = visible_keys(xp, plan, positions, keys, bool(causal), local_window_size)
    scoring: dict[str, Any] = {"visible": visible, "scale": scale, "softcap": softcap, "sink": sink}
    y, shown = attend(xp, q, k, v, attention_bias, shows=output_count > 3, **scoring)
    results = (y.astype(query.dtype, copy=False), present_key, present_value)
    if output_count < 4:
        return results
    check_choice("qk_output, with a fourth output,", str(qk_output), ("1", "2"))
    weights, chosen = xp.zeros((batch, num_heads, length, max(total_length, keys)), query.dtype), shown[qk_output - 1]
    weights[..., :keys] = xp.where(visible, chosen, 0.0) if qk_output == 1 and visible is not None else chosen
    return *results, weights


def listed(xp: ArrayModule, lengths: Array) -> list[int]:
    """Exporters give lengths as a vector or as a column."""
    return xp.to_host(lengths).ravel().tolist()


def grouped_heads(query: Array, key: Array | None, value: Array | None, heads: int, kv_heads: int) -> list[Array]:
    if key is not None and value is not None:
        return [split_heads(query, heads), split_heads(key, kv_heads), split_heads(value, kv_heads)]
    packed = split_heads(query, heads + 2 * kv_heads)
    return [packed[:, :heads], packed[:, heads:-kv_heads], packed[:, -kv_heads:]]


def query_positions(xp: ArrayModule, plan: CachePlan, length: int) -> Array:
    """The queries' rows in the cache, as [batch, length]."""
    return xp.asarray(plan.starts, INT64)[:, None] + xp.arange(length, dtype=INT64)


def _cache_bits(k_quant_type: str, v_quant_type: str, bits: int, query: Array, *pasts: Array | None) -> int:
    """0 for a cache of floats."""
    for name, quant_type in (("k_quant_type", k_quant_type), ("v_quant_type", v_quant_type)):
        check_choice(name, quant_type, ("NONE", "PER_TENSOR", "PER_CHANNEL"))
    if (k_quant_type == "NONE") != (v_quant_type == "NONE"):
        raise InvalidArgument(f"both caches or neither must be quantised, not {k_quant_type} and {v_quant_type}")
    if k_quant_type == "NONE":
        bits = 0
    else:
        check_choice("kv_cache_bit_width of a quantised cache", str(bits), ("4", "8"))
    dtype = {0: query.dtype, 4: UINT8, 8: INT8}[bits]
    for past in pasts:
        if past is not None and past.dtype != dtype:
            raise InvalidArgument(f"the past is {past.dtype}, but k_quant_type and kv_cache_bit_width ask for {dtype}")
    return bits


def _quantizer(name: str, scale: Array | None, quant_type: str, bits: int, heads: int, head_size: int) -> Quantizer:
    if scale is None:
        raise InvalidArgument(f"a quantised cache needs the input {name}")
    if bits == 4 and head_size % 2:
        raise InvalidArgument(f"a cache of 4 bits needs an even head size, not {head_size}")
    shape = (heads, 1, head_size) if quant_type == "PER_CHANNEL" else (1, 1, 1)
    check_count(name, scale.shape, shape[0] * shape[2])
    return Quantizer(scale.astype(FLOAT32, copy=False).reshape(shape), bits)


def _bias_of_cached_keys(xp: ArrayModule, plan: CachePlan, bias: Array, heads: int, length: int) -> Array:
    """The bias has a column for each position of the text, also for those that a window has left behind."""
    keys, dropped = max(plan.ends, default=0), plan.dropped or (0,) * len(plan.ends)
    longest = max([*map(sum, zip(dropped, plan.ends, strict=True)), *bias.shape[3:]], default=0)
    check_attention_bias(bias.shape, len(plan.ends), heads, length, longest)
    if not any(dropped):
        return bias[..., :keys]
    columns = xp.minimum(xp.asarray(dropped, INT64)[:, None] + xp.arange(keys), longest - 1)
    return xp.take_along_axis(bias, columns[:, None, None], 3)


def _angles(
    xp: ArrayModule, plan: CachePlan, positions: Array, position_ids: Array | None, cos: Array, sin: Array
) -> tuple[Array, Array]:
    """The tables' rows for the queries. A decoder is traced anew for each token, and a slice traces quickest."""
    if (
        position_ids is None
        and plan.starts
        and all(start == plan.starts[0] for start in plan.starts[1:])
        and not any(plan.dropped)
    ):
        rows = slice(plan.starts[0], plan.starts[0] + positions.shape[1])
        if rows.stop <= len(cos):
            return cos[rows], sin[rows]
    turns = _rotary_positions(xp, plan, positions, position_ids)
    xp.check_positions("position", turns, len(cos))
    return cos[turns][:, None], sin[turns][:, None]


def _rotary_positions(xp: ArrayModule, plan: CachePlan, positions: Array, position_ids: Array | None) -> Array:
    if position_ids is None:
        return positions + xp.asarray(plan.dropped, INT64)[:, None] if any(plan.dropped) else positions
    check_count("position_ids", position_ids.shape, positions.size, *[1] * plan.is_prompt)
    return (
        positions + position_ids.reshape(())
        if position_ids.size < positions.size
        else position_ids.reshape(positions.shape)
    )


def visible_keys(
    xp: ArrayModule, plan: CachePlan, positions: Array, keys: int, causal: bool, window: int
) -> Array | None:
    """Which keys each query sees, as [batch, 1, queries or 1, keys], or None for all. A window has the query in it."""
    if min(plan.ends, default=0) == keys and (positions.shape[1] == 1 or not causal) and not 0 < window < keys:
        return None
    newest = xp.asarray(plan.ends, INT64)[:, None] - 1
    if causal:
        newest = xp.minimum(positions, newest)  # Padding sees what the last token does.
    ages = newest.astype(INT32)[:, None, :, None] - xp.arange(keys, dtype=INT32)
    return (ages >= 0) & (ages < window) if window > 0 else ages >= 0
