"""Rotary position embeddings."""

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.rotary import rotary_heads_shape
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import op


@in_accumulator
def rotated(xp: ArrayModule, x: Array, cos: Array, sin: Array, *, interleaved: bool) -> Array:
    """Turns n pairs at the start of the last axis by angles [..., n] that broadcast against the other axes.

    A pair is two neighbours if `interleaved`, and otherwise two elements n apart.
    """
    pairs, cos, sin = cos.shape[-1], widen(cos), widen(sin)
    leading, axis = x.shape[:-1], -1 if interleaved else -2
    paired = x[..., : 2 * pairs].reshape(*leading, *((pairs, 2) if interleaved else (2, pairs)))
    cos, sin = (table[..., None] if interleaved else table[..., None, :] for table in (cos, sin))
    signs = xp.asarray([-1, 1] if interleaved else [[-1], [1]], x.dtype)
    y = (cos * paired + sin * signs * xp.flip(paired, axis)).reshape(*leading, 2 * pairs)
    return xp.concatenate([y, x[..., 2 * pairs :]], -1) if 2 * pairs < x.shape[-1] else y


@op("RotaryEmbedding", since=23)
def rotary_embedding(
    xp: ArrayModule,
    x: Array,
    cos: Array,
    sin: Array,
    position_ids: Array | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Array:
    shape = rotary_heads_shape(x.shape, cos.shape, sin.shape, shape_of(position_ids), num_heads, rotary_embedding_dim)
    if position_ids is not None:
        xp.check_positions("position", position_ids, len(cos))
        cos, sin = cos[position_ids], sin[position_ids]
    if x.ndim == 4:
        return rotated(xp, x, cos[:, None], sin[:, None], interleaved=bool(interleaved))
    y = rotated(xp, x.reshape(shape), cos[:, :, None], sin[:, :, None], interleaved=bool(interleaved))
    return y.reshape(x.shape)
