"""Padded copies of hand kernels' operands."""

import numpy as np

from arrayort.array.checks import Shape
from arrayort.compiler.tensor import Tensor


def padded(x: Tensor, shape: Shape, before: Shape, fill: Tensor | None = None) -> Tensor:
    """A tensor of `shape` in C order that holds `x` from the index `before` on, and `fill` or zeros around it."""
    recorder = x.recorder
    out = rest = recorder.empty(shape, x.dtype)
    border = fill or recorder.constant(np.zeros((), x.dtype))
    for axis, (start, size) in enumerate(zip(before, x.shape, strict=True)):
        if size < shape[axis]:
            recorder.assign(rest.part(axis, 0, start), border)
            recorder.assign(rest.part(axis, start + size, shape[axis] - start - size), border)
            rest = rest.part(axis, start, size)
    recorder.assign(rest, x)
    return out
