"""ConvTranspose of float32: a product gives each pixel's patch, and the patches are added where they overlap."""

from itertools import product
from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.formula import no_epilogue
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.overrides.convolution import by_group, window_view
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.checks.windows import Windows
from arrayort.ops.convolution import transposed_convolution


def _by_tap(xp: LazyModule, w: LazyArray) -> Tensor:
    """Filters with one input channel for each group, as [*taps, groups, C]."""
    return w.transpose(*range(2, w.ndim), 0, 1).tensor(in_c_order=True)


def _panels(xp: LazyModule, w: LazyArray, *, groups: int) -> Tensor:
    return pack(w.tensor().moveaxis(1, -1).reshape((groups, len(w) // groups, prod(w.shape[1:]))))


def _patches(xp: LazyModule, x: LazyArray, w: LazyArray, groups: int) -> LazyArray:
    """Each input pixel's contribution to the output, as [groups, N, *positions, *taps, C]."""
    (batch, _, *sizes), rank = x.shape, x.ndim - 2
    pixels = by_group(x.tensor().moveaxis(1, -1).with_dense_lines(), groups)
    if len(w) == groups:  # Nothing is summed, so the patches are never stored.
        filters = xp.from_tensor(xp.prepared(_by_tap, w).moveaxis(-2, 0))
        spread = xp.from_tensor(pixels).reshape(groups, batch, *sizes, *[1] * (rank + 1))
        return spread * filters.reshape(groups, *[1] * (rank + 1), *filters.shape[1:])
    out = xp.recorder.empty((groups, batch * prod(sizes), prod(w.shape[1:])))
    multiply(Rows(pixels, 1, rank + 1), xp.prepared(_panels, w, groups=groups), out, no_epilogue(out.shape, FLOAT32))
    return xp.from_tensor(out).reshape(groups, batch, *sizes, *w.shape[2:], w.shape[1])


@overrides(transposed_convolution)
def _transposed_convolution(
    xp: LazyModule, x: LazyArray, w: LazyArray, bias: LazyArray | None, windows: Windows, groups: int
) -> Any:
    if x.dtype != FLOAT32:
        return NotImplemented
    xp.used("convolution")
    (batch, _, *sizes), rank, patches = x.shape, x.ndim - 2, _patches(xp, x, w, groups)
    kept = [slice(begin, begin + size) for begin, size in zip(windows.pads_begin, windows.output, strict=True)]
    uncropped = [max(windows.reach(axis, size), kept[axis].stop) for axis, size in enumerate(sizes)]
    out = xp.recorder.empty((batch, *uncropped, groups * w.shape[1]))
    xp.assign(out, xp.zeros((), FLOAT32) if bias is None else bias)
    targets = window_view(by_group(out, groups), windows, tuple(sizes))
    # Taps that span less than a stride never write the same pixel, so each such set of taps is one launch.
    apart = list(map(ceil_div, windows.strides, windows.dilations))
    for firsts in product(*map(range, [0] * rank, windows.kernel, apart)):
        taps = (*[slice(None)] * (2 + rank), *(slice(first, first + n) for first, n in zip(firsts, apart, strict=True)))
        xp.assign(targets[taps], xp.from_tensor(targets[taps]) + patches[taps])
    return xp.from_tensor(out[(slice(None), *kept)].moveaxis(-1, 1))
