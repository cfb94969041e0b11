"""RotaryEmbedding, with its positions before its tables, and its form for images and video."""

from collections.abc import Sequence

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.attention_steps import join_heads, split_heads
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.rotary import position_streams, rotary_heads
from arrayort.ops.contrib.domain import contrib, same_as_input
from arrayort.ops.operands import shapes
from arrayort.ops.precision import widen
from arrayort.ops.rotary import rotated


def turned_heads(xp: ArrayModule, heads: Array, positions: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    """`positions` is [batch or 1, sequence]."""
    xp.check_positions("position", positions, len(cos))
    return rotated(xp, heads, cos[positions][:, None], sin[positions][:, None], interleaved=bool(interleaved))


@contrib("RotaryEmbedding", infer=same_as_input)
def rotary_embedding(
    xp: ArrayModule,
    x: Array,
    position_ids: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Array:
    """A single position is that of the first token. As in ONNX Runtime, `scale` has no effect."""
    heads, pairs = rotary_heads(*shapes(x, position_ids, cos, sin), heads=num_heads, rotary_size=rotary_embedding_dim)
    if x.size == 0:
        return x
    positions = position_ids if position_ids.ndim == 2 else position_ids + xp.arange(x.shape[-2])[None]
    y = turned_heads(
        xp, x if x.ndim == 4 else split_heads(x, heads), positions, cos[:, :pairs], sin[:, :pairs], interleaved
    )
    return y if x.ndim == 4 else join_heads(y)


@contrib("MRotaryEmbedding", infer=same_as_input)
def multimodal_rotary_embedding(
    xp: ArrayModule,
    x: Array,
    position_ids: Array,
    cos: Array,
    sin: Array,
    *,
    mrope_section: Sequence[int],
    mrope_layout: int = 0,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Array:
    """A token has a position in time, in height and in width. Each pair turns by one of the three."""
    heads, pairs = rotary_heads(x.shape, (), cos.shape, sin.shape, heads=num_heads, rotary_size=rotary_embedding_dim)
    check_layout("position_ids", position_ids.shape, (3, len(x), x.shape[-2]))
    streams = position_streams(mrope_section, mrope_layout, pairs)
    if x.size == 0:
        return x
    xp.check_positions("position", position_ids, len(cos))
    stream = xp.asarray(streams)

    def angles(table: Array) -> Array:
        time, height, width = (table[:, :pairs][position_ids[axis]] for axis in range(3))
        return widen(xp.where(stream == 0, time, xp.where(stream == 1, height, width)))[:, None] * scale

    cos, sin = angles(cos), angles(sin)
    y = rotated(xp, x if x.ndim == 4 else split_heads(x, heads), cos, sin, interleaved=bool(interleaved))
    return y if x.ndim == 4 else join_heads(y)
