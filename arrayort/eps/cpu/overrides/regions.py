"""RoiAlign and MaxRoiPool of float32, whose definitions read the regions in Python."""

from math import inf, nan, prod
from typing import Any

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.eps.cpu.kernels import regions
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.errors import Fail
from arrayort.limits import check_size, largest_tensor
from arrayort.ops.checks.detection import check_finite_regions
from arrayort.ops.roi_pooling import Alignment, aligned_regions, region_maxima, rounded_corners


def _refuse(value: int) -> None:
    if value < 0:
        check_finite_regions(nan if value == regions.NOT_A_NUMBER else inf)
    raise Fail(f"a region needs {value:,} samples in each bin, which is beyond the limit on a tensor's size")


def _check_finite(xp: LazyModule, x: LazyArray) -> None:
    xp.recorder.launch(regions.refuse_non_finite, 1, x.tensor(in_c_order=True), x.size, refusal=_refuse)


def _pooled(
    xp: LazyModule,
    kernel: Any,
    x: LazyArray,
    images: LazyArray,
    corners: LazyArray,
    bins: Shape,
    *arguments: int,
    **settings: Any,
) -> LazyArray:
    xp.check_positions("batch index", images, x.shape[0])
    check_size(shape := (images.size, *bins, x.shape[1]), FLOAT32.itemsize)
    pixels, numbers, boxes = (each.tensor(in_c_order=True) for each in (x.transpose(0, 2, 3, 1), images, corners))
    given = regions.Pooling(pixels, numbers, boxes, xp.recorder.empty(shape), x.shape[2:], tuple(bins), x.shape[1])
    xp.recorder.launch(kernel, images.size * bins[0], given, *arguments, **settings)
    xp.used("regions")
    return xp.from_tensor(given.out).transpose(0, 3, 1, 2)


@overrides(aligned_regions)
def _aligned_regions(xp: LazyModule, x: LazyArray, rois: LazyArray, batch_indices: LazyArray, how: Alignment) -> Any:
    if x.dtype != FLOAT32 or not x.size or not rois.size:
        return NotImplemented
    check_size((how.sampling_ratio, how.sampling_ratio, *how.bins, x.shape[1]), FLOAT32.itemsize)
    corners = rois.astype(FLOAT32) * how.spatial_scale - (0.5 if how.half_pixel else 0)
    _check_finite(xp, corners[:, 2:] - corners[:, :2])
    most_samples = largest_tensor() // (prod(how.bins) * x.shape[1] * FLOAT32.itemsize)  # The definition's bound.
    return _pooled(
        xp,
        regions.align,
        *(x, batch_indices.astype(INT64), corners, how.bins, how.sampling_ratio, most_samples),
        refusal=_refuse,
        half_pixel=how.half_pixel,
        averages=how.averages,
    )


@overrides(region_maxima)
def _region_maxima(xp: Any, x: Any, rois: Any, bins: Shape, spatial_scale: float) -> Any:
    if x.dtype != FLOAT32 or not x.size or not rois.size:
        return NotImplemented
    _check_finite(xp, rois.astype(FLOAT32))
    corners: Any = rounded_corners(xp, rois, spatial_scale)
    return _pooled(xp, regions.pool_maxima, x, rois[:, 0].astype(INT64), corners, bins)
