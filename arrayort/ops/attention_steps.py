"""The steps that all attention operators with heads share, on tensors of [batch, heads, sequence, head size].

Neighbouring query heads share a key head if there are fewer of those. Such a group is stacked as the rows of one
product, so keys and values are never repeated. Products are in the accumulator of their inputs.
"""

from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule, Unary
from arrayort.ops.activation import softmax
from arrayort.ops.precision import widen


def split_heads(x: Array, heads: int) -> Array:
    """From [batch, sequence, hidden]."""
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def head_scores(xp: ArrayModule, query: Array, key: Array, scale: float) -> Array:
    """A fresh [batch, heads, queries, keys]."""
    return _grouped_product(xp, widen(query) * scale, widen(key).swapaxes(2, 3))


def capped(xp: ArrayModule, scores: Array, softcap: float) -> Array:
    """Squashed to within `softcap` of 0, if that is positive."""
    return softcap * xp.tanh(scores / softcap) if softcap > 0 else scores


def weighted_values(xp: ArrayModule, weights: Array, value: Array) -> Array:
    """[batch, heads, queries, value head size]"""
    return _grouped_product(xp, weights, value.astype(weights.dtype, copy=False))


@overridable
def attended_heads(xp: ArrayModule, query: Array, key: Array, value: Array, scale: float, scoring: Unary) -> Array:
    """Attention over [batch, heads, length, size], where several query heads may share a head of `key` and `value`.

    `scoring` is elementwise, and may write to the scaled scores.
    """
    return weighted_values(xp, softmax(xp, scoring(head_scores(xp, query, key, scale))), value)


def _grouped_product(xp: ArrayModule, rows: Array, shared: Array) -> Array:
    (batch, heads, queries, depth), (_, groups, _, columns) = rows.shape, shared.shape
    stacked = rows.reshape(batch, groups, heads // groups * queries, depth)
    return xp.matmul(stacked, shared).reshape(batch, heads, queries, columns)
