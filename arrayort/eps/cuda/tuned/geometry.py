"""How arrays lie in memory: the axes that a kernel walks, and how much it can move at once. Strides are in bytes."""

from math import gcd
from typing import Any

from arrayort.eps import DataLayout
from arrayort.ops.checks import Shape

MOST_AXES = 8  # As in common.cuh.
WIDEST = 16  # The bytes of the widest load or store.


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    own = (0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True))
    return (*[0] * (len(target) - len(shape)), *own)


def merged(shape: Shape, *strides: Shape) -> list[Shape]:
    """The fewest axes, at least one, that walk all operands alike, innermost first: the sizes, then the strides."""
    axes: list[list[int]] = []
    for size, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if axes and all(step == inner * axes[-1][0] for step, inner in zip(steps, axes[-1][1:], strict=True)):
            axes[-1][0] *= size
        elif size != 1:
            axes.append([size, *steps])
    return list(zip(*axes or [[1, *[0] * len(strides)]], strict=True))


def word_size(run: int, *arrays: Any) -> int:
    """The most bytes that move at once, for runs of `run` bytes in these contiguous arrays, of which some are None."""
    return gcd(WIDEST, run, *[x.data.ptr for x in arrays if x is not None])


def vector_size(run: int, x: Any, *others: Any) -> int:
    """As `word_size`, but in elements of `x`, and either all that fit or one, so that a kernel has two variants."""
    return WIDEST // x.itemsize if word_size(run * x.itemsize, x, *others) == WIDEST else 1


def channels_first(shape: Shape, layout: DataLayout) -> Shape:
    """A shape as the specification and the checks have it."""
    return (shape[0], shape[-1], *shape[1:-1]) if layout is DataLayout.NHWC else shape


def in_layout(shape: Shape, layout: DataLayout) -> Shape:
    """The inverse of `channels_first`."""
    return (shape[0], *shape[2:], shape[1]) if layout is DataLayout.NHWC else shape


def planes_and_inner(channels: int, layout: DataLayout) -> tuple[int, int]:
    """Kernels see an image as [planes, *spatial, inner], which covers both layouts."""
    return (1, channels) if layout is DataLayout.NHWC else (channels, 1)
