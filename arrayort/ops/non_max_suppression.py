"""NonMaxSuppression. Each choice depends on those before it, so it loops over the boxes that it keeps."""

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.array.protocol import Array, ArrayModule
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks.detection import Suppression, checked_suppression
from arrayort.ops.registry import op


@op("NonMaxSuppression", since=10, host=("limit", "iou_threshold", "score_threshold"), host_only=True)
def non_max_suppression(
    xp: ArrayModule,
    boxes: Array,
    scores: Array,
    limit: int | None = None,
    iou_threshold: float | None = None,
    score_threshold: float | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    plan = checked_suppression(boxes.shape, scores.shape, limit, iou_threshold, score_threshold, center_point_box)
    first, second = boxes.transpose(2, 0, 1)[:2], boxes.transpose(2, 0, 1)[2:]
    if center_point_box:
        low, high = first - second / 2, first + second / 2
    else:
        low, high = np.minimum(first, second), np.maximum(first, second)
    measures = np.stack([*low, *high, (high - low).prod(0)], 1)
    selected = [
        (image, label, box)
        for image, label in np.ndindex(scores.shape[:2])
        for box in _kept(measures[image], scores[image, label], plan)
    ]
    return np.array(selected, INT64).reshape(len(selected), 3)


def _kept(measures: Array, scores: Array, plan: Suppression) -> list[int]:
    """`measures` has a column for each box: its lower corner, its upper corner and its area."""
    candidates = np.arange(scores.size) if plan.score is None else np.flatnonzero(scores > plan.score)
    candidates = candidates[np.argsort(-scores[candidates], kind="stable")]
    measures, kept = measures[:, candidates], list[int]()
    while candidates.size and len(kept) < plan.limit:
        stop_if_terminated()
        kept.append(candidates[0])
        best, rest = measures[:, :1], measures[:, 1:]
        height, width = np.maximum(np.minimum(best[2:4], rest[2:4]) - np.maximum(best[:2], rest[:2]), 0)
        shared = height * width
        # Two boxes without area give NaN, which suppresses nothing.
        survives = ~(shared / (best[4] + rest[4] - shared) > plan.overlap)
        candidates, measures = candidates[1:][survives], rest.compress(survives, 1)
    return kept
