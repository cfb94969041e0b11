"""The kernels for regions, and the routines that run inside NonMaxSuppression, DynamicTimeWarping and Unique."""

import numpy as np
import pytest

from arrayort import errors
from arrayort.eps.cpu.overrides import sequential
from tests.eps.cpu.harness import VARIANTS, assert_native_matches, model_of
from tests.support import assert_same, floats, node, session


def scattered_regions(rng, count, side):
    """Some lie partly or wholly outside the image, and some are upside down."""
    return rng.uniform(-0.3 * side, 1.3 * side, (count, 4)).astype(np.float32)


def aligning(**attributes):
    return node("RoiAlign", ["x", "rois", "images"], ["y"], output_height=3, output_width=2, **attributes)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("ratio", "shift"), [(0, "half_pixel"), (0, "output_half_pixel"), (2, "half_pixel")])
def test_roi_align(mode, ratio, shift):
    rng = np.random.default_rng(0)
    regions = {"rois": scattered_regions(rng, 30, 22), "images": rng.integers(0, 2, 30)}
    align = aligning(mode=mode, sampling_ratio=ratio, coordinate_transformation_mode=shift, spatial_scale=0.5)
    assert_native_matches([align], {"x": floats(2, 83, 9, 11)}, regions, kernel="regions")


def test_max_roi_pool():
    rng = np.random.default_rng(0)
    rois = np.hstack([rng.integers(0, 2, (30, 1)), scattered_regions(rng, 30, 22).round()], dtype=np.float32)
    pool = node("MaxRoiPool", ["x", "rois"], ["y"], pooled_shape=[3, 2], spatial_scale=0.5)
    assert_native_matches([pool], {"x": floats(2, 83, 9, 11)}, {"rois": rois}, kernel="regions")


@pytest.mark.parametrize(
    ("corner", "image", "error", "message"),
    [
        (np.nan, 0, errors.InvalidArgument, "one is nan"),
        (np.inf, 0, errors.InvalidArgument, "one is inf"),
        (1e30, 0, errors.Fail, "samples in each bin"),
        (3, 1, errors.InvalidArgument, "batch index"),
    ],
)
def test_a_bad_region_is_refused(corner, image, error, message):
    feeds = {"x": floats(1, 3, 5, 5), "rois": np.float32([[0, 0, corner, corner]]), "images": np.int64([image])}
    with pytest.raises(error, match=message):
        session(model_of([aligning()], feeds)).run(None, feeds)


def assert_routine_matches(monkeypatch, nodes, feeds, weights=None):
    monkeypatch.setattr(sequential, "_STEPS_AT_ONCE", 100)  # The routine must go on from where it stopped.
    model = model_of(nodes, feeds, weights)
    native, oracle = session(model), session(model, native=False)
    for variant in VARIANTS:
        varied = {name: variant(x) for name, x in feeds.items()}
        assert_same(native.run(None, varied), oracle.run(None, varied), 0, 0)


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize("limit", [3, 1000])
def test_non_max_suppression(monkeypatch, limit):
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 20, (2, 3, 150)).astype(np.float32)
    scores[0, 0] = scores[1, 1] = 0
    feeds = {"boxes": rng.integers(0, 12, (2, 150, 4)).astype(np.float32), "scores": scores}
    settings = {"limit": np.int64([limit]), "overlap": np.float32([0.5]), "least": np.float32([2])}
    assert_routine_matches(monkeypatch, [node("NonMaxSuppression", [*feeds, *settings], ["y"])], feeds, settings)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (23, 31)])
def test_dynamic_time_warping_with_ties(monkeypatch, shape):
    feeds = {"costs": np.random.default_rng(0).integers(-2, 3, shape).astype(np.float32)}
    assert_routine_matches(monkeypatch, [node("DynamicTimeWarping", ["costs"], ["y"], domain="com.microsoft")], feeds)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, np.int64])
@pytest.mark.parametrize("ascending", [0, 1])
def test_unique_of_many_numbers(monkeypatch, dtype, ascending):
    x = np.random.default_rng(0).integers(-200, 200, 1000).astype(dtype)
    if x.dtype.kind == "f":
        x[[3, 50, 70, 900]] = np.nan, -0.0, -np.nan, 0.0
    unique = node("Unique", ["x"], ["y", "firsts", "inverse", "counts"], sorted=ascending)
    assert_routine_matches(monkeypatch, [unique], {"x": x})
    y, firsts, inverse, counts = session(model_of([unique], {"x": x})).run(None, {"x": x})
    np.testing.assert_array_equal(y[inverse], x)
    order = np.arange(y.size) if ascending else y.argsort()
    assert_same([y[order], firsts[order], counts[order]], np.unique(x, return_index=True, return_counts=True), 0, 0)
