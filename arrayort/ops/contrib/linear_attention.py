"""Attention whose memory is a state of fixed size: LinearAttention, and GatedDeltaNet with its gates built in."""

from collections.abc import Sequence
from math import prod

from arrayort.array.dtypes import FLOAT32, accumulator
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.errors import InvalidArgument
from arrayort.limits import check_size
from arrayort.ops.activation import sigmoid, softplus
from arrayort.ops.attention_steps import join_heads, split_heads
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.carried_state import (
    check_capture,
    check_kept_steps,
    check_shared_heads,
    rule_terms,
    sequence_spans,
)
from arrayort.ops.checks.layouts import check_count, check_layout, check_together
from arrayort.ops.checks.multi_head import checked_head_size
from arrayort.ops.contrib.delta_rule import Tokens, recurred
from arrayort.ops.contrib.domain import Attributes, Types, contrib, given, size
from arrayort.ops.contrib.heads import score_scale
from arrayort.ops.contrib.kept_steps import captured, last_states
from arrayort.ops.operands import shape_of, shapes
from arrayort.ops.precision import widen
from arrayort.ops.registry import Type


def _infer_linear(inputs: Types, attributes: Attributes) -> list[Type]:
    query, state = inputs[0], (None,) * (5 if attributes.get("state_window") else 4)
    return [Type(query.dtype, (size(query, 0), size(query, 1), None)), Type((given(inputs, 3) or query).dtype, state)]


@contrib("LinearAttention", infer=_infer_linear)
def linear_attention(
    xp: ArrayModule,
    query: Array,
    key: Array,
    value: Array,
    past: Array | None = None,
    decay: Array | None = None,
    beta: Array | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    state_window: int = 0,
    chunk_size: int = 64,
) -> tuple[Array, Array]:
    """Each value head has a state. There may be fewer key heads, and more or fewer query heads."""
    decays, corrects = rule_terms(update_rule, *shapes(decay, beta))
    check_kept_steps("state_window", state_window)
    check_layout("query", query.shape, ("batch", "sequence", "hidden"))
    (batch, length, _), heads = query.shape, kv_num_heads
    check_layout("key", key.shape, (batch, length, "hidden"))
    check_layout("value", value.shape, (batch, length, "hidden"))
    key_size = checked_head_size("the query", query.shape[2], q_num_heads)
    value_size, key_heads = checked_head_size("the value", value.shape[2], heads), key.shape[2] // max(key_size, 1)
    check_layout("key", key.shape, (batch, length, key_heads * key_size))
    check_shared_heads("key", key_heads, heads)
    check_shared_heads("query", *sorted((q_num_heads, heads)))
    state_shape = (batch, heads, key_size, value_size)
    check_layout("past_state", shape_of(past), (state_window, *state_shape) if state_window else state_shape)
    check_layout("decay", shape_of(decay), (batch, length, heads), (batch, length, heads * key_size))
    check_layout("beta", shape_of(beta), (batch, length, heads), (batch, length, 1))
    check_size(state_shape, FLOAT32.itemsize)

    def by_state(x: Array, count: int) -> Array:
        """[batch, states, heads that share a state, tokens, size]"""
        split = split_heads(widen(x), count)
        split = split.repeat(heads // count, 1) if count < heads else split
        return split.reshape(batch, heads, max(count // heads, 1), *split.shape[2:])

    tokens = Tokens(
        by_state(query, q_num_heads),
        by_state(key, key_heads),
        by_state(value, heads),
        by_state(decay, heads) if decays and decay is not None else None,
        by_state(beta, beta.shape[2]) if corrects and beta is not None else None,
    )
    state = xp.zeros(state_shape, query.dtype) if past is None else past[-1] if state_window else past
    y, _, states = recurred(xp, tokens, state.astype(accumulator(query.dtype), copy=False)[:, :, None], state_window)
    y = join_heads(y.reshape(batch, max(q_num_heads, heads), length, value_size)) * score_scale(scale, key_size)
    present = last_states(xp, [each[:, :, 0] for each in states], state_window)
    return y.astype(query.dtype, copy=False), present.astype(state.dtype, copy=False)


def _infer_delta_net(inputs: Types, attributes: Attributes) -> list[Type]:
    query, value = inputs[0], given(inputs, 2)
    shape = value.shape if value else query.shape and (*query.shape[:-1], None, None)
    return [Type(query.dtype, shape), Type(FLOAT32, (None,) * 4), Type(FLOAT32, (None, None))]


def _unpacked_heads(packed: Array, state: Array | None) -> list[Array]:
    """The query, the key and the value. Only the state tells their sizes."""
    if state is None:
        raise InvalidArgument("a query that also holds the key and the value needs initial_state")
    check_layout("query", packed.shape, ("tokens", "hidden"), ("batch", "sequence", "hidden"))
    (_, heads, value_size, key_size), leading = state.shape, packed.shape[:-1]
    key_heads = max(packed.shape[-1] - heads * value_size, 0) // max(2 * key_size, 1)
    width = key_heads * key_size
    check_layout("query", packed.shape, (*leading, 2 * width + heads * value_size))
    query, key = (packed[..., at : at + width].reshape(*leading, key_heads, key_size) for at in (0, width))
    return [query, key, packed[..., 2 * width :].reshape(*leading, heads, value_size)]


def _activated_decay(
    xp: ArrayModule, decay: Array, a_log: Array | None, dt_bias: Array | None, activation: str, lower_bound: float
) -> Array:
    """`decay` is [tokens, heads, 1 or key size]."""
    if activation == "none":
        return decay
    if a_log is None or dt_bias is None:
        raise InvalidArgument(f"gate_activation {activation!r} needs the inputs a_log and dt_bias")
    heads = decay.shape[1]
    check_layout("a_log", a_log.shape, (heads,))
    check_count("dt_bias", dt_bias.shape, heads, heads * decay.shape[2])
    rate, biased = xp.exp(a_log)[:, None], decay + dt_bias.reshape(heads, -1)
    if activation in ("sigmoid", "kda"):
        return lower_bound * sigmoid(xp, rate * biased)
    return -rate * softplus(xp, biased)


@contrib("GatedDeltaNet", host=("offsets",), infer=_infer_delta_net)
def gated_delta_net(
    xp: ArrayModule,
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    offsets: Sequence[int] | None = None,
    decay: Array | None = None,
    beta: Array | None = None,
    past: Array | None = None,
    a_log: Array | None = None,
    dt_bias: Array | None = None,
    capture_counts: Array | None = None,
    is_capturing: Array | None = None,
    *,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    gate_activation: str = "none",
    gate_lower_bound: float = -5.0,
    beta_activation: str = "none",
    qk_l2_norm: int = 0,
    state_update_capacity: int = 0,
    chunk_size: int = 64,
) -> tuple[Array, Array, Array]:
    """The inputs are [tokens, heads, size] or [batch, sequence, heads, size]. The state has its values' axis first."""
    decays, corrects = rule_terms(update_rule, *shapes(decay, beta))
    check_choice("gate_activation", gate_activation, ("none", "softplus", "qwen", "sigmoid", "kda"))
    check_choice("beta_activation", beta_activation, ("none", "sigmoid"))
    check_together(key=shape_of(key), value=shape_of(value))
    check_layout("initial_state", shape_of(past), ("batch", "heads", "value size", "key size"))
    if key is None or value is None:
        query, key, value = _unpacked_heads(query, past)
    check_layout("query", query.shape, ("tokens", "heads", "size"), ("batch", "sequence", "heads", "size"))
    *leading, key_heads, key_size = query.shape
    check_layout("key", key.shape, query.shape)
    check_layout("value", value.shape, (*leading, "heads", "size"))
    count, (heads, value_size) = prod(leading), value.shape[-2:]
    check_shared_heads("key", key_heads, heads)
    check_layout("decay", shape_of(decay), (*leading, heads), (*leading, heads, key_size))
    check_layout("beta", shape_of(beta), (*leading, heads))
    spans = sequence_spans(_even_offsets(leading, past) if offsets is None else offsets, count)
    state_shape = (len(spans), heads, value_size, key_size)
    check_layout("initial_state", shape_of(past), state_shape)
    check_capture(state_update_capacity, shape_of(capture_counts), len(spans))
    check_count("state_update_active", shape_of(is_capturing), 1)
    check_size(state_shape, FLOAT32.itemsize)

    q, k, v = (widen(x).reshape(count, *x.shape[-2:]) for x in (query, key, value))
    if qk_l2_norm:
        epsilon = 1e-6 if gate_activation in ("sigmoid", "kda") else 1e-12  # As in ONNX Runtime.
        q, k = (x / xp.sqrt(summed(x * x, 2, keepdims=True) + epsilon) for x in (q, k))
    logs: Array | None = None
    rates: Array | None = None
    if decays and decay is not None:
        logs = widen(decay).reshape(count, heads, key_size if decay.ndim == key.ndim else 1)
        logs = _activated_decay(xp, logs, a_log, dt_bias, gate_activation, gate_lower_bound)
    if corrects and beta is not None:
        rates = widen(beta).reshape(count, heads, 1)
        rates = sigmoid(xp, rates) if beta_activation == "sigmoid" else rates
    tokens = Tokens(
        q.repeat(heads // key_heads, 1).swapaxes(0, 1),
        k.repeat(heads // key_heads, 1).swapaxes(0, 1),
        v.swapaxes(0, 1),
        None if logs is None else logs.swapaxes(0, 1),
        None if rates is None else rates.swapaxes(0, 1),
    )
    states = (xp.zeros(state_shape, FLOAT32) if past is None else past).swapaxes(2, 3)
    results = [recurred(xp, tokens.part(span.start, span.stop), s) for span, s in zip(spans, states, strict=True)]
    y = xp.concatenate([result.output.swapaxes(0, 1) for result in results]) * score_scale(scale, key_size)
    present = xp.stack([result.states[-1].swapaxes(1, 2) for result in results])

    updates: Array = xp.zeros((len(spans), 0), FLOAT32)
    if capture_counts is not None:
        counts = capture_counts if is_capturing is None else capture_counts * (is_capturing.reshape(1) != 0)
        factors = xp.full((count, heads, 1), 1, FLOAT32) if logs is None else xp.exp(logs)
        writes = xp.concatenate([result.writes.swapaxes(0, 1) for result in results])
        fields = [x.reshape(count, prod(x.shape[1:])) for x in (factors, k, writes)]
        kept = [captured(xp, [x[span] for span in spans], counts, state_update_capacity) for x in fields]
        updates = xp.concatenate([x.reshape(len(spans), prod(x.shape[1:])) for x in kept], 1)
    return y.reshape(value.shape).astype(value.dtype, copy=False), present, updates


def _even_offsets(leading: Sequence[int], past: Array | None) -> list[int]:
    """Without cu_seqlens, the sequences are equally long."""
    if len(leading) == 1 and past is None:
        raise InvalidArgument("packed tokens need cu_seqlens or initial_state, to tell how many sequences there are")
    batch = len(past) if len(leading) == 1 and past is not None else leading[0]
    if not batch or prod(leading) % batch:
        raise InvalidArgument(f"{prod(leading)} tokens do not make {batch} sequences of one length")
    return [number * (prod(leading) // batch) for number in range(batch + 1)]
