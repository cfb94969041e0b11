"""Pools of float32 over one or two spatial axes, where a pixel's channels lie together."""

from functools import partial
from typing import Any

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.eps.cpu.kernels.windows import per_channel
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.checks.windows import Windows
from arrayort.ops.pooling import Pooling, pooled


@overrides(pooled)
def _pooled(xp: LazyModule, x: LazyArray, windows: Windows, pooling: Pooling) -> Any:
    if x.dtype != FLOAT32 or x.ndim > 4 or x.shape[1] == 1 or (image := x.tensor()).strides[1] != 1:
        return NotImplemented
    slide = partial(per_channel, image, windows, pooling, None)
    return xp.deferred("pool", (*x.shape[:2], *windows.output), FLOAT32, slide)
