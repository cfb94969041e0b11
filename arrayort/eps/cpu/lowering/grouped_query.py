"""GroupQueryAttention. The lengths of the cache are known while recording, so the operator's own checks see them."""

from functools import cache
from itertools import groupby
from math import inf, prod
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.eps.cpu.kernels import rows
from arrayort.eps.cpu.kernels.elementwise import assign
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.kernels.rotary import rotate_into
from arrayort.eps.cpu.kernels.single_query import attend_any
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, lowers, require_dtype
from arrayort.eps.cpu.lowering.rotary import as_heads
from arrayort.eps.cpu.recorder import Recorder
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.attention_steps import capped
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.grouped_query import CachePlan, cache_plan, grouped_head_size
from arrayort.ops.checks.layouts import check_count
from arrayort.ops.checks.multi_head import check_attention_bias
from arrayort.ops.checks.normalization import checked_layer_norm
from arrayort.ops.checks.rotary import check_rotary_tables
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.contrib.heads import score_scale
from arrayort.ops.expression import Expression, record
from arrayort.ops.operands import shape_of

_LAST_POSITIONS, _POSITION_IDS, _BIAS, _SINK, _QUERY_NORM, _KEY_NORM, _QUERY_LENGTHS = 5, 9, 10, 11, 14, 15, 16
_PLAIN = {"sliding_window_cache": 0, "k_quant_type": "NONE", "v_quant_type": "NONE"}
_ZERO = np.zeros((), FLOAT32)
_MULTIPLY = record(lambda xp, x, scale: x * scale, FLOAT32, FLOAT32)
# Positions are float32, which holds them exactly up to 16 million.
_WITHIN = record(
    lambda xp, score, key, oldest, newest: xp.where((key >= oldest) & (key <= newest), score, -inf), *[FLOAT32] * 4
)


@cache
def scaling(scale: float, softcap: float = 0) -> Expression:
    return record(lambda xp, score: capped(xp, score * scale, softcap), FLOAT32)


def _normalised(x: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    if weight is None:
        return x
    matrix = x.reshape((prod(x.shape[:-1]), x.shape[checked_layer_norm(x.shape, weight.shape, None, -1)]))
    scaled = Epilogue((_MULTIPLY,), (weight.broadcast_to(x.shape).reshape((1, *matrix.shape)),))
    return rows.layer_norm(matrix, epsilon, scaled, centred=False).reshape(x.shape)


def _present(plan: CachePlan, past: Tensor | None, new: Tensor) -> Tensor:
    """With zeros after each sequence's new positions. Neighbours of one length are copied together."""
    recorder, (batch, heads, length, size), first = new.recorder, new.shape, 0
    present = recorder.empty((batch, heads, plan.capacity, size))
    for start, run in groupby(plan.starts if length else plan.ends):
        entries = slice(first, first := first + len(list(run)))
        if past is not None:
            assign(present[entries, :, :start], past[entries, :, :start])
        assign(present[entries, :, start : start + length], new[entries, :, : plan.capacity - start])
        if start + length < plan.capacity:
            assign(present[entries, :, start + length :], recorder.tensor(_ZERO))
    return present


def _masking(recorder: Recorder, plan: CachePlan, length: int, causal: bool, window: int) -> Epilogue:
    """For scores of [batch, key heads, group, queries, keys]."""
    keys = max(plan.ends)
    if min(plan.ends) == keys and (length == 1 or not causal) and not 0 < window < keys:
        return Epilogue()
    newest = np.array(plan.ends, FLOAT32).reshape(-1, 1, 1, 1, 1) - 1
    if causal:  # Padding sees what the last token does.
        newest = np.minimum(np.reshape(plan.starts, newest.shape) + np.arange(length)[:, None], newest).astype(FLOAT32)
    oldest = newest - (window - 1 if window > 0 else keys)
    return Epilogue((_WITHIN,), tuple(map(recorder.tensor, (np.arange(keys, dtype=FLOAT32), oldest, newest))))


def _turned(
    heads: list[Tensor], plan: CachePlan, ids: Tensor | None, cos: Tensor | None, sin: Tensor | None, interleaved: bool
) -> list[Tensor]:
    recorder, (batch, _, length, size) = heads[0].recorder, heads[0].shape
    check_rotary_tables(shape_of(cos), shape_of(sin), size)
    assert cos is not None and sin is not None
    if ids is None:
        ids, counting = recorder.tensor(np.array(plan.starts, INT64)[:, None]), True
    else:
        check_count("position_ids", ids.shape, batch * length, *[1] * plan.is_prompt)
        counting = ids.size < batch * length
        ids = ids.reshape(() if counting else (batch, length))
    form = {"interleaved": interleaved, "counting": counting}
    return [rotate_into(recorder.empty(x.shape), x, ids, cos, sin, **form) for x in heads]


@lowers("GroupQueryAttention", domain=CONTRIB_DOMAIN)
def group_query_attention(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2, 3, 4, 7, 8, _BIAS, _QUERY_NORM, _KEY_NORM])
    require_dtype(node, [_POSITION_IDS], [INT64])
    get = node.attributes.get
    if node.input(_SINK) or node.input(_QUERY_LENGTHS) or get("smooth_softmax") == 1 or len(node.outputs) > 3:
        raise Declined("the native GroupQueryAttention takes no sink or query lengths, and gives no scores")
    if any(get(name, plain) != plain for name, plain in _PLAIN.items()):
        raise Declined("the native GroupQueryAttention needs a cache of floats for all positions")
    heads, kv_heads = get("num_heads", 0), get("kv_num_heads", 0)

    def emit(
        query: Tensor,
        key: Tensor | None,
        value: Tensor | None,
        past_key: Tensor | None,
        past_value: Tensor | None,
        last_positions: Any,
        total_length: Any,
        cos: Tensor | None = None,
        sin: Tensor | None = None,
        position_ids: Tensor | None = None,
        bias: Tensor | None = None,
        *others: Tensor | None,
    ) -> list[Tensor]:
        size = grouped_head_size(query.shape, shape_of(key), shape_of(value), heads=heads, kv_heads=kv_heads)
        if key is not None and value is not None:
            q, k, v = as_heads(query, heads), as_heads(key, kv_heads), as_heads(value, kv_heads)
        else:
            joined = as_heads(query, heads + 2 * kv_heads)
            q, k, v = joined[:, :heads], joined[:, heads:-kv_heads], joined[:, -kv_heads:]
        recorder, (batch, length, _) = query.recorder, query.shape
        lengths = np.ravel(last_positions).tolist(), scalar("total_sequence_length", total_length)
        plan = cache_plan(length, k.shape, shape_of(past_key), shape_of(past_value), *lengths)
        query_weight, key_weight = (*others[_QUERY_NORM - _SINK :], None, None)[:2]
        q = _normalised(q, query_weight, get("q_norm_epsilon") or get("qk_norm_epsilon", 1e-6))
        k = _normalised(k, key_weight, get("k_norm_epsilon") or get("qk_norm_epsilon", 1e-6))
        if get("do_rotary"):
            q, k = _turned([q, k], plan, position_ids, cos, sin, bool(get("rotary_interleaved")))
        out, presents = (
            recorder.empty((batch, length, heads * size)),
            [_present(plan, past_key, k), _present(plan, past_value, v)],
        )
        if not out.size:
            return [out, *presents]

        def grouped(x: Tensor) -> Tensor:
            """The heads that share a key head get an axis of their own."""
            groups = min(kv_heads, x.shape[1])
            return x.reshape((x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))

        keys = max(plan.ends)
        scoring = _masking(recorder, plan, length, bool(get("causal", 1)), get("local_window_size", -1))
        if bias is not None:
            check_attention_bias(bias.shape, batch, heads, length, max(keys, *bias.shape[3:]))
            scoring = scoring.after_adding(grouped(bias[:, :, :, :keys]))
        scoring = scoring.after(scaling(score_scale(get("scale", 0.0), size), get("softcap", 0.0)))
        k, v = (grouped(present[:, :, :keys]) for present in presents)
        attend_any(grouped(q), k.moveaxis(-1, -2), v, grouped(as_heads(out, heads)), scoring, False)
        return [out, *presents]

    return Lowering("attention", emit, on_host=(_LAST_POSITIONS,))
