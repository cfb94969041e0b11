"""NonMaxSuppression.

A *contest* is one class of one image. Its candidates are taken best first, a block at a time, and are compared only
with each other and with the boxes kept so far. So the candidates after the last kept box cost only their sorting. Many
contests advance together, which spreads the cost of each NumPy call.
"""

from math import isqrt

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.interruption import stop_if_terminated
from arrayort.ops.checks.detection import Suppression, checked_suppression
from arrayort.ops.registry import op

_CONTESTS_AT_ONCE = 128
_PAIRS_AT_ONCE = 2**16  # The overlaps of so many pairs of boxes stay in the cache.
_SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 128


@op("NonMaxSuppression", since=10, host=("limit", "iou_threshold", "score_threshold"), host_only=True)
@overridable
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
    if not (scores.size and plan.limit):
        return np.empty((0, 3), INT64)
    _, classes, box_count = scores.shape
    measures = _measures(boxes, center_point_box)
    candidates, bounds = _ranked(scores.reshape(-1, box_count), plan.score)
    places = kept_places(xp, measures, np.arange(len(bounds) - 1) // classes * box_count, candidates, bounds, plan)
    contests = bounds[1:].searchsorted(places, "right")
    return np.stack([*np.divmod(contests, classes), candidates[places]], 1, dtype=INT64)


@overridable
def kept_places(
    xp: ArrayModule, measures: Array, first_columns: Array, candidates: Array, bounds: Array, plan: Suppression
) -> Array:
    """The places in `candidates` of the boxes that are kept, in order. Each contest's lie between two `bounds`.

    For each contest, `first_columns` says where its image's boxes begin in `measures`.
    """
    starts, ends, kept = bounds[:-1], bounds[1:], [np.empty(0, INT64)]
    contests = np.flatnonzero(ends > starts)
    for first in range(0, contests.size, _CONTESTS_AT_ONCE):
        group = contests[first : first + _CONTESTS_AT_ONCE]
        kept += _kept(measures, first_columns[group], candidates, starts[group], ends[group], plan)
    return np.sort(np.concatenate(kept))


def _measures(boxes: Array, center_point_box: int) -> Array:
    """A column for each box of each image: its lower corner, its upper corner and its area."""
    first, second = np.ascontiguousarray(boxes.reshape(-1, 4).T).reshape(2, 2, -1)
    if center_point_box:
        low, high = first - second / 2, first + second / 2
    else:
        low, high = np.minimum(first, second), np.maximum(first, second)
    height, width = high - low
    return np.concatenate([low, high, (height * width)[None]])


def _ranked(scores: Array, threshold: float | None) -> tuple[Array, Array]:
    """The boxes that pass the threshold, row after row of `scores` and best first, and the bounds of the rows.

    Equal scores keep the order of their boxes, and NaN comes last.
    """
    passing = np.arange(scores.size) if threshold is None else np.flatnonzero(scores > threshold)
    row_starts = np.arange(0, scores.size + 1, scores.shape[1])
    bounds = passing.searchsorted(row_starts)
    # Sorting integers, with the score's rank above the box's number, is several times faster than a stable argsort.
    negated = 0 - scores.take(passing)  # Unlike a minus sign, this gives both zeros the same bits.
    bits = negated.view(np.int32)
    ranks = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    ranks[np.isnan(negated)] = 0x7FFFFFFF
    keys = ranks.astype(INT64)
    keys <<= 32
    keys += passing
    starts, ends = bounds[:-1], bounds[1:]
    keys -= row_starts[:-1].repeat(ends - starts)
    is_unsorted = ends - starts > 1
    for start, end in zip(starts[is_unsorted].tolist(), ends[is_unsorted].tolist(), strict=True):
        keys[start:end].sort()
    keys &= 0xFFFFFFFF
    return keys, bounds


def _kept(
    measures: Array, first_columns: Array, candidates: Array, starts: Array, ends: Array, plan: Suppression
) -> list[Array]:
    """As `kept_places`, for some of the contests, in pieces and in no order."""
    limit, kept = min(plan.limit, candidates.size), []
    counts = np.zeros(starts.size, INT64)
    # Each contest's kept boxes so far, with room for a block. The rest is NaN, which overlaps nothing.
    room = min(limit, int((ends - starts).max())) + _LARGEST_BLOCK
    winners = np.full((5, starts.size, room), np.nan, FLOAT32)
    while starts.size:
        stop_if_terminated()
        most = int(counts.max())
        size = _block_size(starts.size, most, limit - int(counts.min()), int((ends - starts).max()))
        places = starts[:, None] + np.arange(size)
        block = measures.take(candidates.take(places, mode="clip") + first_columns[:, None], 1)
        winners[:, :, most : most + size] = block
        overlaps = _overlaps(block, winners[:, :, : most + size], plan.overlap)
        winners[:, :, most : most + size] = np.nan
        is_kept = _survivors(overlaps[..., most:], (places < ends[:, None]) & ~overlaps[..., :most].any(2))
        totals = counts[:, None] + is_kept.cumsum(1)
        contest, member = (is_kept & (totals <= limit)).nonzero()
        kept.append(places[contest, member])
        winners[:, contest, totals[contest, member] - 1] = block[:, contest, member]
        starts, counts = starts + size, totals[:, -1]
        if not (is_open := (starts < ends) & (counts < limit)).all():
            first_columns, starts, ends, counts = (x[is_open] for x in (first_columns, starts, ends, counts))
            winners = winners[:, is_open]
    return kept


def _block_size(contests: int, kept: int, wanted: int, remaining: int) -> int:
    """As large as the cache allows, but not much larger than the number of boxes that are still wanted."""
    fitting = (isqrt(kept * kept + 4 * _PAIRS_AT_ONCE // contests) - kept) // 2  # Each meets the kept and the block.
    return min(max(min(fitting, 2 * wanted), _SMALLEST_BLOCK), _LARGEST_BLOCK, remaining)


def _overlaps(these: Array, those: Array, threshold: float) -> Array:
    """Whether intersection over union exceeds the threshold, as [contests, these, those]."""
    these, those = these[..., None], those[:, :, None]
    height, scratch = np.minimum(these[2], those[2]), np.maximum(these[0], those[0])
    height -= scratch
    width = np.minimum(these[3], those[3])
    width -= np.maximum(these[1], those[1], out=scratch)
    intersect = np.minimum(height, width, out=scratch) > 0
    shared, union = np.multiply(height, width, out=height), np.add(these[4], those[4], out=width)
    union -= shared
    shared /= union
    return intersect & (shared > threshold)


def _survivors(overlaps: Array, is_eligible: Array) -> Array:
    """The eligible boxes that no earlier survivor of their block overlaps. Each pass settles at least one more."""
    size = is_eligible.shape[1]
    pairs = np.flatnonzero(overlaps & np.tri(size, k=-1, dtype=bool) & is_eligible[:, None])
    later = pairs // size
    earlier = later // size * size + pairs % size
    survives = is_eligible.ravel()
    while True:
        revised = is_eligible.flatten()
        revised[later[survives[earlier]]] = False
        if np.array_equal(revised, survives):
            return survives.reshape(is_eligible.shape)
        survives = revised
