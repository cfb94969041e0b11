"""RoiAlign and MaxRoiPool, which pool regions of interest into grids of one size."""

from collections import defaultdict
from functools import reduce
from math import prod
from operator import iadd
from typing import NamedTuple

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import summed
from arrayort.limits import check_size
from arrayort.ops.checks import Shape
from arrayort.ops.checks.detection import check_finite_regions, check_regions, check_roi_align
from arrayort.ops.operands import check_positions
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import op
from arrayort.ops.sampling import Tap, channels_last, weighted_corners
from arrayort.ops.traits import Trait

# Regions are sampled in batches of about this many elements, which stay in the cache.
_BATCH_ELEMENTS = 2**18


class Alignment(NamedTuple):
    bins: Shape
    half_pixel: bool
    averages: bool
    sampling_ratio: int
    spatial_scale: float


@op("RoiAlign", since=16, traits=Trait.LAYOUT_SENSITIVE)
@in_accumulator
def roi_align(
    xp: ArrayModule,
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    bins = output_height, output_width
    check_roi_align(
        x.shape, rois.shape, batch_indices.shape, bins, mode, coordinate_transformation_mode, sampling_ratio
    )
    half_pixel = coordinate_transformation_mode == "half_pixel"
    how = Alignment(bins, half_pixel, mode == "avg", sampling_ratio, float(spatial_scale))
    return aligned_regions(xp, x, rois, batch_indices, how)


@overridable
def aligned_regions(xp: ArrayModule, x: Array, rois: Array, batch_indices: Array, how: Alignment) -> Array:
    bins, half_pixel, averages, sampling_ratio, spatial_scale = how
    check_positions("batch index", batch_indices, len(x))
    corners = widen(rois)[:, [1, 0, 3, 2]] * spatial_scale - (0.5 if half_pixel else 0)
    starts, extents = corners[:, :2], corners[:, 2:] - corners[:, :2]
    _check_finite(xp, extents)
    bin_sizes = (extents if half_pixel else xp.maximum(extents, 1)) / xp.asarray(bins, x.dtype)
    # Regions with as many samples in each bin are pooled together.
    alike: dict[Shape, list[int]] = defaultdict(list)
    for region, (height, width) in enumerate(xp.to_host(xp.ceil(bin_sizes)).tolist()):
        if sampling_ratio or (height > 0 and width > 0):
            alike[sampling_ratio or int(height), sampling_ratio or int(width)].append(region)
    pixels, y = channels_last(x), xp.zeros((len(rois), *bins, x.shape[1]), x.dtype)
    for counts, regions in alike.items():
        check_size((*counts, *y.shape[1:]), x.dtype.itemsize)
        step = max(_BATCH_ELEMENTS // max(y[0].size * prod(counts), 1), 1)
        for first in range(0, len(regions), step):
            chosen = xp.asarray(regions[first : first + step])
            taps = [
                _bin_taps(xp, starts[chosen], bin_sizes[chosen], axis, bins[axis], counts[axis], x.shape[2 + axis])
                for axis in range(2)
            ]
            terms = weighted_corners(pixels, batch_indices[chosen].reshape(-1, 1, 1, 1, 1), taps)
            if averages:
                y[chosen] = summed(reduce(iadd, terms), (1, 2)) / prod(counts)
            else:  # The specification's cases take the greatest weighted corner, not the greatest sample.
                y[chosen] = reduce(xp.maximum, terms).max((1, 2))
    return y.transpose(0, 3, 1, 2)


@op("RoiAlign", since=10)
def roi_align_without_shift(
    xp: ArrayModule,
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    return roi_align(
        xp,
        *(x, rois, batch_indices),
        coordinate_transformation_mode="output_half_pixel",
        mode=mode,
        output_height=output_height,
        output_width=output_width,
        sampling_ratio=sampling_ratio,
        spatial_scale=spatial_scale,
    )


def _check_finite(xp: ArrayModule, rois: Array) -> None:
    if rois.size:
        check_finite_regions(float(xp.abs(widen(rois)).max()))


def _bin_taps(
    xp: ArrayModule, starts: Array, bin_sizes: Array, axis: int, bins: int, count: int, size: int
) -> list[Tap]:
    """One axis's taps, for points [regions, samples down, samples across, bins down, bins across]."""
    start, bin_size = starts[:, axis, None, None], bin_sizes[:, axis, None, None]
    samples = xp.arange(count, dtype=start.dtype)[:, None] + 0.5
    positions = start + xp.arange(bins, dtype=start.dtype) * bin_size + samples * bin_size / count
    positions = positions[:, None, :, None, :] if axis else positions[:, :, None, :, None]
    # Up to a pixel outside the image a sample takes the border's value, and beyond that it is zero.
    inside = (positions >= -1) & (positions <= size)
    positions = xp.where(inside, positions, 0).clip(0, size - 1)
    below = xp.floor(positions)
    rest, index = positions - below, below.astype(INT64)
    return [Tap(index, (1 - rest) * inside), Tap(xp.minimum(index + 1, size - 1), rest)]


@op("MaxRoiPool", since=1, host_only=True, traits=Trait.LAYOUT_SENSITIVE | Trait.JUMPS)
@in_accumulator
def max_roi_pool(xp: ArrayModule, x: Array, rois: Array, *, pooled_shape: Shape, spatial_scale: float = 1.0) -> Array:
    check_regions(x.shape, rois.shape, 5, pooled_shape)
    return region_maxima(xp, x, rois, tuple(pooled_shape), spatial_scale)


def rounded_corners(xp: ArrayModule, rois: Array, spatial_scale: float) -> Array:
    """Ties go away from zero."""
    scaled = widen(rois)[:, 1:] * spatial_scale
    return xp.where(scaled < 0, xp.ceil(scaled - 0.5), xp.floor(scaled + 0.5))


@overridable
def region_maxima(xp: ArrayModule, x: Array, rois: Array, bins: Shape, spatial_scale: float) -> Array:
    _check_finite(xp, rois)
    images = rois[:, 0].astype(INT64)
    check_positions("batch index", images, len(x))
    corners = rounded_corners(xp, rois, spatial_scale)
    y = xp.empty((len(rois), x.shape[1], *bins), x.dtype)
    for region, (left, top, right, bottom) in enumerate(corners):
        rows = _bin_maxima(x[images[region]].swapaxes(1, 2), top, bottom, bins[0])
        y[region] = _bin_maxima(rows.swapaxes(1, 2), left, right, bins[1])
    return np.where(y == -np.inf, 0, y)


def _bin_maxima(x: Array, first: Array, last: Array, bins: int) -> Array:
    """Splits part of the last axis into bins that are widened to whole pixels. An empty bin gives -inf."""
    edges = np.arange(bins + 1, dtype=x.dtype) * (np.maximum(last - first + 1, 1) / bins)
    starts, stops = (
        (first + whole).clip(0, x.shape[-1]).astype(INT64) for whole in (np.floor(edges[:-1]), np.ceil(edges[1:]))
    )
    return np.stack(
        [x[..., start:stop].max(-1, initial=-np.inf) for start, stop in zip(starts, stops, strict=True)], -1
    )
