import numpy as np
import pytest

from arrayort.errors import Fail, InvalidArgument
from tests.ops.expectations import check_gives, check_refused, ints
from tests.ops.one_node import check, integers, run
from tests.support import floats

IMAGES = floats(2, 3, 9, 11)
# Some lie partly or wholly outside the images.
REGIONS = np.concatenate([floats(30, 2), floats(30, 2) + np.abs(floats(30, 2, seed=1))], 1) * 8 + 4
OWNERS = integers(30, low=0, high=1)
BOXES, SCORES = floats(2, 40, 4).round(1), floats(2, 3, 40).round(1)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize(
    "version", [{"opset": 10}, {"opset": 16}, {"opset": 16, "coordinate_transformation_mode": "output_half_pixel"}]
)
def test_roi_align(version, sampling_ratio, mode):
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.6, "sampling_ratio": sampling_ratio}
    check("RoiAlign", IMAGES, REGIONS, OWNERS, mode=mode, atol=1e-5, **options, **version)


def test_roi_align_of_many_regions_and_of_none():
    check(
        "RoiAlign", floats(2, 64, 9, 11), REGIONS, OWNERS, output_height=7, output_width=7, sampling_ratio=2, atol=2e-5
    )
    check("RoiAlign", IMAGES, REGIONS[:0], OWNERS[:0])


def test_an_inverted_region_has_no_samples():
    check_gives(np.zeros((1, 3, 1, 1), np.float32), "RoiAlign", IMAGES, np.float32([[6, 6, 2, 2]]), ints([0]))


@pytest.mark.parametrize("pooled_shape", [[1, 1], [2, 3], [7, 7]])
@pytest.mark.parametrize("spatial_scale", [1.0, 0.5])
def test_max_roi_pool(pooled_shape, spatial_scale):
    rois = np.concatenate([OWNERS[:, None], REGIONS.round()], 1, dtype=np.float32)
    check("MaxRoiPool", IMAGES, rois, pooled_shape=pooled_shape, spatial_scale=spatial_scale)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    "thresholds",
    [(), (5,), (-1, 0.5), (2**63 - 1, 0.31), (7, 1.0), (100, 0.21, 0.5), (3, None, 9.0)],
    ids=str,
)
def test_non_max_suppression(thresholds, center_point_box):
    inputs = [None if x is None else np.array([x], np.int64 if isinstance(x, int) else np.float32) for x in thresholds]
    check("NonMaxSuppression", BOXES, SCORES, *inputs, center_point_box=center_point_box)


def test_an_overlap_equal_to_the_threshold_is_kept():
    boxes, scores = np.float32([[[0, 0, 1, 2], [0, 0, 1, 1]]]), np.float32([[[2, 1]]])
    assert run("NonMaxSuppression", boxes, scores, ints(9), np.float32(0.5))[0].tolist() == [[0, 0, 0], [0, 0, 1]]


def test_no_boxes():
    check("NonMaxSuppression", BOXES[:, :0], SCORES[:, :, :0], ints([5]))


def test_refusals():
    check_refused(InvalidArgument, "batch index 2 is outside [0, 2)", "RoiAlign", IMAGES, REGIONS, OWNERS + 1)
    check_refused(InvalidArgument, "rois must have shape [regions, 4]", "RoiAlign", IMAGES, REGIONS[:, :3], OWNERS)
    check_refused(InvalidArgument, "batch_indices must have shape [30]", "RoiAlign", IMAGES, REGIONS, OWNERS[:2])
    check_refused(Fail, "iou_threshold is 1.5", "NonMaxSuppression", BOXES, SCORES, ints(1), np.float32(1.5))
    check_refused(Fail, "scores must have shape [2, classes, 40]", "NonMaxSuppression", BOXES, SCORES[:1], ints(1))
    check_refused(Fail, "boxes must have shape", "NonMaxSuppression", BOXES[..., :3], SCORES, ints(1))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_regions_must_be_finite(value):
    check_refused(InvalidArgument, "must be finite", "RoiAlign", IMAGES, np.float32([[0, 0, value, 1]]), ints([0]))
    rois = np.float32([[0, 0, 0, value, 1]])
    check_refused(InvalidArgument, "must be finite", "MaxRoiPool", IMAGES, rois, pooled_shape=[1, 1])


def one_by_one(boxes, scores, limit, overlap, threshold):
    """NonMaxSuppression as its specification reads, for corners in order."""
    areas, selected = (boxes[..., 2:] - boxes[..., :2]).prod(-1), []
    for image, label in np.ndindex(scores.shape[:2]):
        kept, own = [], scores[image, label]
        for box in np.argsort(-own, kind="stable"):
            if len(kept) == limit or (threshold is not None and not own[box] > threshold):
                continue
            this, others = boxes[image, box], boxes[image, kept]
            shared = (np.minimum(this[2:], others[:, 2:]) - np.maximum(this[:2], others[:, :2])).clip(0).prod(1)
            with np.errstate(invalid="ignore"):
                if not (shared / (areas[image, box] + areas[image, kept] - shared) > overlap).any():
                    kept.append(box)
        selected += [[image, label, box] for box in kept]
    return selected


@pytest.mark.parametrize(("images", "classes", "count"), [(1, 1, 700), (2, 3, 300), (2, 70, 40)])
@pytest.mark.parametrize(("limit", "overlap", "threshold"), [(1000, 0.3, None), (21, 0.0, -1.0), (150, 0.6, 3.5)])
def test_suppression_over_many_blocks_with_ties_and_odd_values(images, classes, count, limit, overlap, threshold):
    rng = np.random.default_rng(count)
    low = rng.integers(0, 40, (images, count, 2))
    boxes = np.concatenate([low, low + rng.integers(0, 12, low.shape)], 2, dtype=np.float32)
    boxes[:, 5, 1] = np.nan
    scores = rng.choice(np.float32([*range(-4, 5), -0.0, np.nan, np.inf, -np.inf]), (images, classes, count))
    scores[:, 1:2] = -2
    thresholds = [None if x is None else np.float32(x) for x in (overlap, threshold)]
    (actual,) = run("NonMaxSuppression", boxes, scores, ints(limit), *thresholds)
    assert actual.tolist() == one_by_one(boxes, scores, limit, overlap, threshold)


def test_a_suppressed_box_suppresses_nothing():
    chain = np.float32([[[0, start, 1, start + 2] for start in range(300)]])
    (actual,) = run("NonMaxSuppression", chain, -chain[None, :, :, 1], ints(300), np.float32(0.3))
    assert actual[:, 2].tolist() == list(range(0, 300, 2))
