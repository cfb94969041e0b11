"""The shapes of rotary position embeddings."""

from collections.abc import Sequence

from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.multi_head import checked_head_size


def rotary_heads_shape(
    x: Shape, cos: Shape, sin: Shape, position_ids: Shape | None, num_heads: int, rotary_dim: int
) -> Shape:
    """RotaryEmbedding's input as [batch, length, heads, head size]. A `rotary_dim` of 0 stands for the whole head.

    The positions, or the tables that come without them, may be shared by the whole batch.
    """
    if len(x) == 4:
        batch, heads, length, size = x
    elif len(x) == 3 and num_heads > 0 and x[2] % num_heads == 0:
        batch, heads, length, size = x[0], num_heads, x[1], x[2] // num_heads
    else:
        raise InvalidArgument(f"X of shape {list(x)} needs rank 4, or rank 3 and a multiple of {num_heads} heads")
    turned = checked_rotary_size(rotary_dim, size)
    if cos != sin or len(cos) != (3 if position_ids is None else 2) or cos[-1] != turned // 2:
        rows = "batch, length" if position_ids is None else "positions"
        raise InvalidArgument(f"the caches must have shape [{rows}, {turned // 2}], not {list(cos)} and {list(sin)}")
    tokens = cos[:2] if position_ids is None else position_ids
    if tokens not in ((batch, length), (1, length)):
        raise InvalidArgument(f"there are angles for {list(tokens)} tokens, but X has {[batch, length]}")
    return batch, length, heads, size


def check_rotary_tables(cos: Shape | None, sin: Shape | None, head_size: int) -> None:
    """The tables have a row for each position, and a column for each pair of a head's elements that turns."""
    if cos is None or sin is None:
        raise InvalidArgument("rotary embedding needs the inputs cos_cache and sin_cache")
    check_layout("cos_cache", cos, ("positions", "pairs"))
    check_layout("sin_cache", sin, cos)
    if not 0 < 2 * cos[1] <= head_size:
        raise InvalidArgument(f"tables of shape {list(cos)} cannot turn heads of size {head_size}")


def rotary_heads(x: Shape, position_ids: Shape, cos: Shape, sin: Shape, *, heads: int, rotary_size: int) -> Shape:
    """For com.microsoft: the number of heads, and of pairs that turn in each. Attributes of 0 follow from shapes."""
    check_layout("input", x, ("batch", "sequence", "hidden"), ("batch", "heads", "sequence", "head size"))
    check_layout("position_ids", position_ids, (), (1,), (x[0], x[-2]))
    check_layout("cos_cache", cos, ("positions", "pairs"))
    if len(x) == 4:
        heads, size = x[1], x[3]
    elif rotary_size:
        size = checked_head_size("the input", x[2], heads)
    else:
        size = 2 * cos[1]
        heads = x[2] // max(size, 1)
        check_layout("input", x, (*x[:2], heads * size))
    check_rotary_tables(cos, sin, size)
    return heads, checked_rotary_size(rotary_size, 2 * cos[1]) // 2


def checked_rotary_size(requested: int, largest: int) -> int:
    """How many of a head's elements turn. A request for 0 is one for all."""
    turned = requested or largest
    if turned % 2 or not 0 <= turned <= largest:
        raise InvalidArgument(f"the rotary size must be even and at most {largest}, but is {turned}")
    return turned


def position_streams(sections: Sequence[int], layout: int, pairs: int) -> list[int]:
    """For MRotaryEmbedding: which of a token's three positions turns each pair. Layout 1 has the three take turns."""
    check_choice("mrope_layout", str(layout), ("0", "1"))
    if len(sections) != 3 or min(sections) < 0 or sum(sections) != pairs:
        raise InvalidArgument(f"mrope_section {list(sections)} must be three counts that add up to {pairs}")
    if layout == 0:
        return [stream for stream, count in enumerate(sections) for _ in range(count)]
    return [pair % 3 if pair // 3 < sections[pair % 3] else 0 for pair in range(pairs)]
