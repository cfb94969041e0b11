"""Shapes of attention."""

from arrayort.array.checks import cached_by_shapes
from arrayort.errors import Fail
from arrayort.ops.checks import Shape
from arrayort.ops.checks.broadcast import broadcast_shapes


@cached_by_shapes
def attention_scores_shape(query: Shape, key_t: Shape, value: Shape, bias: Shape | None, keep: Shape | None) -> Shape:
    """The scores' [..., L, S] after the masks, with the value's batch axes among its leading ones.

    Masks broadcast both ways, so L or S may be larger than a 1 in the query or the key.
    """
    if min(len(query), len(key_t), len(value)) < 2:
        raise Fail(f"query {list(query)}, key {list(key_t)} and value {list(value)} need at least 2 axes each")
    if query[-1] != key_t[-2]:
        raise Fail(f"cannot multiply query {list(query)} by transposed key {list(key_t)}")
    product = (*broadcast_shapes(query[:-2], key_t[:-2]), query[-2], key_t[-1])
    scores = broadcast_shapes(product, *(mask for mask in (keep, bias) if mask is not None))
    if scores[-1] != value[-2]:
        raise Fail(f"cannot multiply scores {list(scores)} by value {list(value)}")
    return (*broadcast_shapes(scores[:-2], value[:-2]), *scores[-2:])
