"""Copies between arrays of any strides."""

from functools import lru_cache
from math import gcd, prod
from typing import Any

from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import Program, program
from arrayort.eps.cuda.tuned.geometry import MOST_AXES, WIDEST, broadcast_strides, merged
from arrayort.ops.checks import Shape

_TILE, _LINES = 32, 8  # As in transposing_copy.cu.
_THREADS = 256


@lru_cache(maxsize=4096)
def _plan(
    shape: Shape, target: Shape, source_shape: Shape, source: Shape, itemsize: int, alignment: int
) -> tuple[Program, int, tuple[int, ...], tuple[Any, ...]] | None:
    """The program, blocks, threads and arguments by value, from both arrays' strides. None for too many axes."""
    # With an axis for the bytes of an element, the innermost is a run of bytes that is contiguous on both sides.
    sizes, reads, writes = merged(
        (*shape, itemsize), (*broadcast_strides(source_shape, source, shape), 1), (*target, 1)
    )
    if (reads[0], writes[0]) != (1, 1):
        sizes, reads, writes = (1, *sizes), (1, *reads), (1, *writes)
    word = gcd(alignment, sizes[0], *reads[1:], *writes[1:])
    sizes, reads, writes = merged((*sizes[:0:-1], sizes[0] // word), (*reads[:0:-1], word), (*writes[:0:-1], word))
    if len(sizes) > MOST_AXES:
        return None
    rows = reads.index(word) if word in reads else 0
    if rows and writes[0] == word and min(sizes[0], sizes[rows]) >= _LINES:
        order = [0, rows, *(axis for axis in range(1, len(sizes)) if axis != rows)]
        sizes, reads, writes = (tuple(values[axis] for axis in order) for values in (sizes, reads, writes))
        tiles = (*(-(-size // _TILE) for size in sizes[:2]), *sizes[2:])
        arguments = (len(tiles), tiles), reads, writes, *sizes[:2]
        return program("transposing_copy", BYTES=word), prod(tiles), (_TILE, _LINES), arguments
    count = prod(sizes)
    blocks = -(-count // _THREADS)
    return program("strided_copy", BYTES=word), blocks, (_THREADS,), (count, (len(sizes), sizes), reads, writes)


def copy(launch: Launcher, source: Any, target: Any) -> Any:
    """Broadcasts `source` into `target`, which it returns."""
    if target.size == 0:
        return target
    alignment = gcd(WIDEST, source.data.ptr, target.data.ptr)
    if plan := _plan(target.shape, target.strides, source.shape, source.strides, source.itemsize, alignment):
        launch(*plan[:3], source, target, *plan[3])
    else:
        stretched = launch.gpu.xp.broadcast_to(source, target.shape)
        for index in range(len(target)):
            copy(launch, stretched[index], target[index])
    return target


def dense(launch: Launcher, x: Any) -> Any:
    """`x` itself if it is contiguous or None, and else a copy that is contiguous."""
    return x if x is None or x.flags.c_contiguous else copy(launch, x, launch.empty(x.shape, x.dtype))


def aligned(launch: Launcher, x: Any) -> Any:
    """As `dense`, and at an address where the widest load can start."""
    return dense(launch, x) if x.data.ptr % WIDEST == 0 else copy(launch, x, launch.empty(x.shape, x.dtype))
