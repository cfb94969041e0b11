"""Broadcasting."""

from arrayort.array.checks import broadcast_shapes as broadcast_shapes
from arrayort.array.checks import broadcasts_to as broadcasts_to
from arrayort.errors import Fail
from arrayort.ops.checks import Shape


def legacy_aligned(a: Shape, b: Shape, broadcast: int, axis: int | None) -> Shape:
    """The shape in which `b` broadcasts to `a` before opset 7: from `axis` on, or else against the last axes."""
    aligned = b if axis is None else b + (1,) * (len(a[axis:]) - len(b))
    if not (broadcasts_to(aligned, a) if broadcast else a == b):
        raise Fail(f"shape {list(b)} does not fit {list(a)} with broadcast={broadcast} and axis={axis}")
    return aligned
