"""Enlarging by whole factors."""

from typing import Any

from arrayort.array.checks import Shape
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.resize import enlarged


@overrides(enlarged)
def _enlarged(xp: LazyModule, x: LazyArray, factors: Shape) -> Any:
    """Broadcasts where a gather would pick single elements. A gather of whole lines is better, as it fuses."""
    if factors[-1] == 1 or not x.tensor().is_in_c_order:
        return NotImplemented
    pairs = list(zip(x.shape, factors, strict=True))
    spread = x.reshape([n for size, factor in pairs for n in ((size, 1) if factor > 1 else (size,))])
    spread = xp.broadcast_to(spread, [n for size, factor in pairs for n in ((size, factor) if factor > 1 else (size,))])
    return spread.reshape([size * factor for size, factor in pairs])
