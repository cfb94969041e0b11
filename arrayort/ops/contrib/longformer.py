"""Attention within a sliding window, plus a few global tokens. Its cost is linear in the sequence's length."""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.attention_steps import split_heads
from arrayort.ops.checks.multi_head import longformer_head_size
from arrayort.ops.contrib.domain import contrib, same_as_input
from arrayort.ops.contrib.heads import attend
from arrayort.ops.matmul import matmul
from arrayort.ops.operands import shapes
from arrayort.ops.precision import in_accumulator, widen


@contrib("LongformerAttention", infer=same_as_input)
@in_accumulator
def longformer_attention(
    xp: ArrayModule,
    x: Array,
    weight: Array,
    bias: Array,
    mask: Array,
    global_weight: Array,
    global_bias: Array,
    global_flags: Array,
    *,
    num_heads: int,
    window: int,
) -> Array:
    """`mask` is added to the scores of each key, and a token whose mask is negative gives zeros.

    Every token attends to the global ones. Those attend to all tokens, through projections of their own.
    """
    inputs = shapes(x, weight, bias, mask, global_weight, global_bias, global_flags)
    longformer_head_size(*inputs, heads=num_heads, window=window)
    if x.size == 0:
        return x
    hidden, is_global = x.shape[2], global_flags != 0
    if weight.ndim == 3:
        bias, global_bias = bias[: 3 * hidden], xp.concatenate([global_bias, bias[3 * hidden :]])
    # Each entry's global tokens, followed by others so that all entries have the same number.
    chosen = xp.argsort(~is_global, 1)[:, : int(is_global.sum(1).max())]
    y = _attend_locally(xp, _projections(xp, x, weight, bias), mask, is_global, chosen, num_heads, window)
    if chosen.size:
        places = (xp.arange(len(x))[:, None], chosen)
        query, key, value = _projections(xp, x, global_weight, global_bias)
        heads = [split_heads(part, num_heads) for part in (query[places], key, value)]
        y[places] = xp.where(is_global[places][..., None], attend(xp, *heads, mask[:, None, None]).output, y[places])
    return xp.where(mask[..., None] < 0, 0.0, y)


def _projections(xp: ArrayModule, x: Array, weight: Array, bias: Array) -> list[Array]:
    hidden = x.shape[2]
    matrices = weight if weight.ndim == 3 else weight.reshape(hidden, 3, hidden).swapaxes(0, 1)
    return [matmul(xp, x, widen(w)) + widen(b) for w, b in zip(matrices, bias.reshape(3, hidden), strict=True)]


def _attend_locally(
    xp: ArrayModule, projections: list[Array], mask: Array, is_global: Array, chosen: Array, heads: int, window: int
) -> Array:
    """Each run of `window` queries is one entry of a batch, whose keys are the three runs round it and `chosen`."""
    query, key, value = projections
    batch, length, hidden = query.shape
    runs, entries = length // window, xp.arange(batch)[:, None, None]
    offsets = xp.arange(-window, 2 * window)
    near = xp.broadcast_to(xp.arange(0, length, window)[:, None] + offsets, (batch, runs, 3 * window))
    sources = xp.concatenate([near % length, xp.broadcast_to(chosen[:, None], (batch, runs, chosen.shape[1]))], 2)

    def gathered(tokens: Array) -> Array:
        return tokens[entries, sources].reshape(batch * runs, sources.shape[2], *tokens.shape[2:])

    # A global token in the window counts only among the chosen ones.
    flags, exists = gathered(is_global)[:, None], ((near >= 0) & (near < length)).reshape(batch * runs, 1, 3 * window)
    in_window = xp.abs(offsets - xp.arange(window)[:, None]) <= window
    far = xp.broadcast_to(flags[..., 3 * window :], (batch * runs, window, chosen.shape[1]))
    visible = xp.concatenate([in_window & exists & ~flags[..., : 3 * window], far], 2)
    parts = (query.reshape(batch * runs, window, hidden), gathered(key), gathered(value))
    split = [split_heads(part, heads) for part in parts]
    return attend(xp, *split, gathered(mask)[:, None, None], visible=visible[:, None]).output.reshape(query.shape)
