"""What the domain's operators share: their decorator, and inputs that are rows of features."""

from collections.abc import Callable
from functools import partial

from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.ops.checks.arguments import refusing_as
from arrayort.ops.checks.features import rows_shape
from arrayort.ops.registry import Dimension, Type, op

ml_op = partial(op, domain="ai.onnx.ml", since=1)

# Temporaries of this many elements stay in the cache, and still outweigh the cost of a call.
_BLOCK_ELEMENTS = 1 << 16


def as_rows(x: Array, features: int | None = None) -> Array:
    return x.reshape(rows_shape(x.shape, features))


def model_rows(x: Array, features: int) -> Array:
    """`as_rows` for a model's input, whose number of features is refused with another class."""
    rows = as_rows(x)
    with refusing_as(Fail):
        rows_shape(x.shape, features)
    return rows


def row_count(x: Type) -> Dimension:
    """The first size of `as_rows(x)`, as far as it is known at load."""
    if not x.shape:
        return None
    return 1 if len(x.shape) == 1 else x.shape[0]


def in_blocks(xp: ArrayModule, function: Callable[[Array], Array], rows: Array, width: int, *, least: int = 1) -> Array:
    """`function(rows)` in bounded memory, where its temporaries have `width` elements for each row."""
    step = max(_BLOCK_ELEMENTS // max(width, 1), least)
    if len(rows) <= step:
        return function(rows)
    return xp.concatenate([function(rows[start : start + step]) for start in range(0, len(rows), step)])
