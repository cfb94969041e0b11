"""GroupQueryAttention whose kernels read the sequences' lengths themselves, so that a step waits for nothing."""

from dataclasses import replace
from functools import partial
from typing import Any

from arrayort.array.checks import Shape, check_position
from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.compiler.formula import reading
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.terms import Known
from arrayort.compiler.untraceable import Untraceable
from arrayort.eps import Node
from arrayort.eps.cuda.geometry import Divisor
from arrayort.eps.cuda.overrides.attention import DEEPEST_HEAD, Lengths, attended_groups
from arrayort.eps.cuda.overrides.operands import FLOATS
from arrayort.eps.cuda.overrides.table import overrides
from arrayort.errors import InvalidArgument
from arrayort.ops.attention_steps import capped, join_heads
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.grouped_query import cache_capacity, cache_plan, grouped_head_size
from arrayort.ops.checks.rotary import check_rotary_tables
from arrayort.ops.contrib.grouped_query import group_query_attention, grouped_heads
from arrayort.ops.contrib.heads import score_scale
from arrayort.ops.normalization import rms_norm
from arrayort.ops.operands import shape_of, shapes

# The positions of the inputs that only the definition knows: position_ids, the bias, the sink, the scales of a
# quantised cache, and the queries' lengths. With one of those, the lengths are read on the host.
_OTHER_INPUTS = (9, 10, 11, 12, 13, 16)
_OTHER_ATTRIBUTES = {"sliding_window_cache": 0, "k_quant_type": "NONE", "v_quant_type": "NONE"}


def leave_lengths_on_the_gpu(node: Node) -> None:
    """If the kernels can run this node, it no longer asks for the values of its lengths."""
    if node.definition.function is not group_query_attention or len(node.outputs) > 3:
        return
    get = node.attributes.get
    is_plain = (
        all(get(name, usual) == usual for name, usual in _OTHER_ATTRIBUTES.items()) and get("smooth_softmax") != 1
    )
    if is_plain and not any(map(node.input, _OTHER_INPUTS)) and node.present_inputs[0].dtype in FLOATS:
        node.definition = replace(node.definition, read_inputs=frozenset())


def _refuse_length(key: Shape, past: Shape | None, total_length: int, angle_rows: int, last_position: int) -> None:
    plan = cache_plan(key[2], key, past, past, [last_position] * key[0], total_length)
    check_position("position", plan.starts[0] + key[2] - 1, angle_rows)


@overrides(group_query_attention)
def _group_query_attention(xp: Any, *inputs: Any, num_heads: int, kv_num_heads: int, **attributes: Any) -> Any:
    padded: list[Any] = [*inputs, *[None] * 10]
    query, key, value, past_key, past_value, last_positions, total_length, cos, sin, *others = padded
    if last_positions.term.known is Known.WHEN_RECORDED:
        return NotImplemented
    get, (q_norm_weight, k_norm_weight) = attributes.get, others[5:7]
    size = grouped_head_size(*shapes(query, key, value), heads=num_heads, kv_heads=kv_num_heads)
    q, k, v = grouped_heads(query, key, value, num_heads, kv_num_heads)
    if not k.size or size > DEEPEST_HEAD:
        raise Untraceable(f"the kernel for a cache needs new keys, and heads of at most {DEEPEST_HEAD}")
    for past in (past_key, past_value):
        if past is not None and past.dtype != query.dtype:
            raise InvalidArgument(f"the past is {past.dtype}, but the query is {query.dtype}")
    (batch, _, length, _), total_length = k.shape, scalar("total_sequence_length", total_length)
    key_shape, value_shape = shapes(past_key, past_value)
    capacity = cache_capacity(length, k.shape, key_shape, value_shape, last_positions.size, total_length)
    xp.used("attention")
    if q_norm_weight is not None:
        q = rms_norm(xp, q, q_norm_weight, epsilon=get("q_norm_epsilon") or get("qk_norm_epsilon", 1e-6))
    if k_norm_weight is not None:
        k = rms_norm(xp, k, k_norm_weight, epsilon=get("k_norm_epsilon") or get("qk_norm_epsilon", 1e-6))
    angles: dict[str, Any] = {"cos": None, "sin": None, "pairs": 0, "angle_rows": 0}
    if get("do_rotary"):
        check_rotary_tables(shape_of(cos), shape_of(sin), size)
        tables = {name: x.tensor(in_c_order=True) for name, x in (("cos", cos), ("sin", sin))}
        angles = {**tables, "pairs": cos.shape[1], "angle_rows": cos.shape[0]}

    stored, shape = 0 if past_key is None else past_key.shape[2], (batch, kv_num_heads, capacity, size)
    is_in_place = stored == capacity and all(_is_bound(xp, past) for past in (past_key, past_value))
    presents = [x.tensor() if is_in_place else xp.recorder.empty(shape, query.dtype) for x in (past_key, past_value)]
    ends = last_positions.reshape(batch).astype(INT32).tensor(in_c_order=True)
    turned, is_prompt = xp.recorder.empty(q.shape, query.dtype), total_length == length
    sources = {"query": q, "key": k, "value": v, "past_key": past_key, "past_value": past_value}
    tensors = {name: None if x is None else x.tensor() for name, x in sources.items()}
    new_count = q.size + k.size + v.size
    xp.recorder.each(
        *("append", new_count + (0 if is_in_place else 2 * presents[0].size), {"T": query.dtype}),
        refusal=partial(_refuse_length, k.shape, shape_of(past_key), total_length, angles["angle_rows"]),
        **tensors,
        **{f"{name}_strides": x.strides if x else (0,) * 4 for name, x in tensors.items()},
        **angles,
        turned_query=turned,
        present_key=presents[0],
        present_value=presents[1],
        last_positions=ends,
        new_count=new_count,
        all_heads=Divisor(num_heads + 2 * kv_num_heads),
        kv_heads=Divisor(kv_num_heads),
        length=Divisor(length),
        capacity=Divisor(capacity),
        size=Divisor(size),
        stored=stored,
        is_prompt=is_prompt,
        is_interleaved=bool(get("rotary_interleaved")),
    )
    scale, softcap = score_scale(get("scale", 0.0), size), get("softcap", 0.0)
    scoring = xp.as_epilogue(lambda x: capped(xp, x * scale, softcap), (batch, num_heads, length, capacity), FLOAT32)
    lengths = Lengths(ends, Divisor(num_heads), is_prompt, bool(get("causal", 1)), get("local_window_size", -1))
    y: Any = attended_groups(xp, [reading(x) for x in (turned, *presents)], scoring, lengths)
    return join_heads(y.astype(query.dtype, copy=False)), *map(xp.from_tensor, presents)


def _is_bound(xp: Any, past: LazyArray) -> bool:
    return xp.for_overwriting(past) is not None and past.tensor().is_in_c_order
