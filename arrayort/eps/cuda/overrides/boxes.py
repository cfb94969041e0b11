"""RoiAlign and NonMaxSuppression, whose definitions read values in Python."""

from math import prod
from typing import Any

import numpy as np

from arrayort.array.dtypes import BOOL, FLOAT32, INT32, INT64
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.region import evaluate
from arrayort.compiler.session import Compiler
from arrayort.compiler.symbols import least
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cuda.geometry import WARP, Divisor, ceil_div
from arrayort.eps.cuda.overrides.operands import narrowed
from arrayort.eps.cuda.overrides.table import EAGER_OVERRIDES, overrides
from arrayort.eps.cuda.walks import walk
from arrayort.ops.checks.detection import check_finite_regions, checked_suppression
from arrayort.ops.non_max_suppression import non_max_suppression
from arrayort.ops.roi_pooling import Alignment, aligned_regions

_CHANNELS_LAST = (0, 2, 3, 1)
_BOXES_OF_A_WARP, _MOST_WARPS, _LISTING_THREADS = 128, 32, 128


def _refuse_coordinate(bits: int) -> None:
    check_finite_regions(float(np.uint32(bits).view(FLOAT32)))


@overrides(aligned_regions)
def _aligned_regions(xp: LazyModule, x: LazyArray, rois: LazyArray, batch_indices: LazyArray, how: Alignment) -> Any:
    if x.dtype != FLOAT32 or not x.size:
        return NotImplemented
    xp.check_positions("batch index", batch_indices, x.shape[0])
    image, shape = narrowed(x)[0].tensor(), (rois.shape[0], x.shape[1], *how.bins)
    regions = {"rois": rois.tensor(in_c_order=True), "batch_indices": batch_indices.tensor(in_c_order=True)}
    operation = xp.recorder.operation

    def finish(epilogue: Formula) -> Tensor:
        out = xp.recorder.empty(shape, epilogue.dtype, _CHANNELS_LAST)
        later, xp.recorder.operation = xp.recorder.operation, operation  # A refusal names this node.
        xp.recorder.each(
            *("roi_align", out.size, {}),
            refusal=_refuse_coordinate,
            x=image,
            strides=image.strides,
            y=walk(epilogue, out, all=_CHANNELS_LAST),
            **regions,
            **how._asdict() | {"bins": tuple(map(Divisor, how.bins))},
            images=x.shape[0],
            channels=Divisor(x.shape[1]),
            pixels=x.shape[2:],
        )
        xp.recorder.operation = later
        return out

    return xp.deferred("roi align", shape, FLOAT32, finish)


def _kept_boxes(xp: LazyModule, boxes: LazyArray, scores: LazyArray, *, limit: int, **settings: Any) -> Tensor:
    """For each class of each image: how many boxes are kept, and then those."""
    images, classes, size = scores.shape
    kept, threads = (
        xp.recorder.empty((images, classes, 1 + limit), INT32),
        WARP * least(ceil_div(size, _BOXES_OF_A_WARP), _MOST_WARPS),
    )
    tensors = {"boxes": boxes.tensor(in_c_order=True), "scores": scores.tensor(in_c_order=True), "kept": kept}
    sizes = {"classes": classes, "size": size, "limit": limit}
    alive = xp.recorder.empty(scores.shape, BOOL)
    xp.recorder.launch("suppress", images * classes, (threads, 1), {}, **tensors, alive=alive, **sizes, **settings)
    return kept


def _listed(xp: LazyModule, kept: LazyArray, *, count: int) -> Tensor:
    rows, (*lists, width) = xp.recorder.empty((count, 3), INT64), kept.shape
    grid = prod(lists), (_LISTING_THREADS, 1)
    xp.recorder.launch("list_kept", *grid, {}, kept=kept.tensor(), rows=rows, classes=lists[1], width=width)
    return rows


@overrides(non_max_suppression, EAGER_OVERRIDES)
def _non_max_suppression(
    compiler: Compiler, xp: Any, boxes: Any, scores: Any, *limits: Any, center_point_box: int = 0
) -> Any:
    most, overlap, score = (*limits, None, None, None)[:3]
    plan = checked_suppression(boxes.shape, scores.shape, most, overlap, score, center_point_box)
    if not (scores.size and plan.limit):
        return xp.empty((0, 3), INT64)
    settings = {
        "limit": min(plan.limit, scores.shape[2]),
        "overlap": float(plan.overlap),
        "is_centred": center_point_box,
    }
    settings |= {"has_threshold": plan.score is not None, "threshold": float(plan.score or 0)}
    kept = evaluate(compiler, _kept_boxes, [boxes, scores], settings)
    count = int(xp.to_host(kept)[..., 0].sum())  # It waits: the result's shape is data.
    return evaluate(compiler, _listed, [kept], {"count": count})
