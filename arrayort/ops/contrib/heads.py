"""How the domain's attention operators mask and cache, on tensors of [batch, heads, sequence, head size]."""

from math import inf
from typing import NamedTuple

from arrayort.array.dtypes import INT32, accumulator
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.activation import softmax
from arrayort.ops.attention_steps import attended_heads, capped, head_scores, join_heads, weighted_values
from arrayort.ops.checks.multi_head import AttentionPlan, MaskForm
from arrayort.ops.precision import widen

MASK_FILTER_VALUE = -10000.0


class Attended(NamedTuple):
    """In the accumulator of the inputs."""

    output: Array  # [batch, queries, heads * head size]
    shown: tuple[Array, ...] = ()  # If asked for: the scores and the probabilities, as [batch, heads, queries, keys].


def score_scale(scale: float, head_size: int) -> float:
    """The attribute's 0 asks for the usual factor."""
    return scale or head_size**-0.5


def attend(
    xp: ArrayModule,
    query: Array,
    key: Array,
    value: Array,
    *biases: Array | None,
    visible: Array | None = None,
    scale: float = 0.0,
    softcap: float = 0.0,
    sink: Array | None = None,
    shows: bool = False,
) -> Attended:
    """A `sink` is one more score for each head, which takes probability but has no value."""

    def biased(scores: Array) -> Array:
        scores = capped(xp, scores, softcap)
        for bias in biases:
            if bias is not None:
                scores += widen(bias)
        return scores

    def masked(scores: Array) -> Array:
        return scores if visible is None else xp.where(visible, scores, -inf)

    scale = score_scale(scale, query.shape[3])
    if sink is None and not shows:
        y = attended_heads(xp, widen(query), widen(key), widen(value), scale, lambda scores: masked(biased(scores)))
        return Attended(join_heads(y))
    candidates = masked(scores := biased(head_scores(xp, query, key, scale)))
    if sink is not None:
        sinks = xp.broadcast_to(widen(sink)[:, None, None], (*scores.shape[:3], 1))
        candidates = xp.concatenate([candidates, sinks], 3)
    probabilities = softmax(xp, candidates)[..., : key.shape[2]]
    return Attended(join_heads(weighted_values(xp, probabilities, value)), (scores, probabilities))


def attend_with_mask(
    xp: ArrayModule,
    plan: AttentionPlan,
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    bias: Array | None,
    *,
    unidirectional: int,
    scale: float,
    mask_filter_value: float,
    shows: bool = False,
) -> Attended:
    """A masked key's score is lowered by `mask_filter_value`, so a query whose keys are all masked still attends."""
    check_size((plan.batch, plan.heads, plan.queries, plan.keys), query.dtype.itemsize)  # Before any mask is built.
    penalty = visible = None
    if mask is not None:
        penalty = xp.where(_unmasked(xp, mask, plan), 0.0, xp.full((), mask_filter_value, accumulator(query.dtype)))
    if unidirectional and plan.queries > 1:
        # As in ONNX Runtime, the last query sees all keys, even if they outnumber the queries.
        newest = xp.asarray([*range(plan.past, plan.past + plan.queries - 1), plan.keys], INT32)
        visible = xp.arange(plan.keys, dtype=INT32) <= newest[:, None]
    key, value = key[:, :, : plan.keys], value[:, :, : plan.keys]
    return attend(xp, query, key, value, bias, penalty, visible=visible, scale=scale, shows=shows)


def _unmasked(xp: ArrayModule, mask: Array, plan: AttentionPlan) -> Array:
    if plan.mask is MaskForm.KEYS:
        return mask[:, None, None] > 0
    if plan.mask is MaskForm.PAIRS:
        return mask[:, None] > 0
    if plan.mask is MaskForm.POSITIONS:
        return mask[:, :, plan.past : plan.past + plan.queries, : plan.keys] > 0
    positions, bounds = xp.arange(plan.keys), mask[:, None, None, None]
    before_end = positions < bounds[: plan.batch]
    return before_end & (positions >= bounds[plan.batch :]) if plan.mask is MaskForm.ENDS_AND_STARTS else before_end


def cached(xp: ArrayModule, plan: AttentionPlan, past: Array | None, new: Array) -> Array:
    """The present: `new` after the part of `past` that is in use, and then the rest of a shared buffer."""
    return new if past is None else xp.concatenate([past[:, :, : plan.past], new, past[:, :, plan.keys :]], 2)
