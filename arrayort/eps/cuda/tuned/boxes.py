"""RoiAlign and NonMaxSuppression."""

from functools import partial
from typing import Any

import numpy as np

from arrayort.array.dtypes import BOOL, FLOAT32, INT32, INT64
from arrayort.eps import Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import dense
from arrayort.eps.cuda.tuned.geometry import channels_first, in_layout, planes_and_inner, vector_size
from arrayort.eps.cuda.tuned.rules import Tuning, Unsuited, shared_dtype, tunes
from arrayort.ops.checks.detection import check_finite_regions, check_roi_align, checked_suppression
from arrayort.ops.checks.indices import check_position


def _refuse_coordinate(bits: int, size: int) -> None:
    check_finite_regions(float(np.uint32(bits).view(FLOAT32)))


@tunes("RoiAlign", any_layout=True)
def roi_align(node: Node) -> Tuning:
    dtype, layout, get = shared_dtype(node, range(2)), node.layout, node.attributes.get
    shared_dtype(node, [2], [INT64])
    bins, mode, ratio = (get("output_height", 1), get("output_width", 1)), get("mode", "avg"), get("sampling_ratio", 0)
    transformation = get("coordinate_transformation_mode", "half_pixel" if node.opset >= 16 else "output_half_pixel")
    sampling = ratio, get("spatial_scale", 1.0), transformation == "half_pixel", mode == "avg"

    def run(launch: Launcher, x: Any, rois: Any, batch_indices: Any) -> Any:
        shape = channels_first(x.shape, layout)
        check_roi_align(shape, rois.shape, batch_indices.shape, bins, mode, transformation, ratio)
        if shape[1] == 0:
            raise Unsuited  # No thread would check the regions.
        inputs = [dense(launch, array) for array in (x, rois, batch_indices)]
        y = launch.empty(in_layout((len(rois), shape[1], *bins), layout), dtype)
        planes, inner = planes_and_inner(shape[1], layout)
        vector, pooling = vector_size(inner, inputs[0]), (planes, bins, inner, shape[0], shape[2:], *sampling)
        packs = y.size // vector
        launch.each(program("roi_align", T=dtype, VECTOR=vector), packs, *inputs, y, *launch.faults, packs, pooling)
        return y

    return Tuning("roi align kernel", run, [partial(check_position, "batch index"), _refuse_coordinate])


@tunes("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tuning:
    shared_dtype(node, range(2), [FLOAT32])
    is_centred = node.attributes.get("center_point_box", 0)

    def run(launch: Launcher, boxes: Any, scores: Any, *thresholds: Any) -> Any:
        most, overlap, score = (*thresholds, None, None, None)[:3]
        plan = checked_suppression(boxes.shape, scores.shape, most, overlap, score, is_centred)
        images, classes, size = scores.shape
        lists, limit = images * classes, min(plan.limit, size)
        if lists * limit == 0:
            return launch.empty((0, 3), INT64)
        kept, counts = launch.empty((lists, limit), INT32), launch.empty((lists,), INT32)
        pointers = dense(launch, boxes), dense(launch, scores), launch.empty(scores.shape, BOOL), kept, counts
        scalars = classes, size, limit, plan.overlap, plan.score is not None, plan.score or 0.0, is_centred
        launch(program("suppress"), lists, (32 * min(-(-size // 128), 32),), *pointers, *scalars)
        rows = launch.empty((int(launch.gpu.xp.to_host(counts).sum()), 3), INT64)  # It waits: the shape is data.
        launch(program("list_kept"), lists, (128,), kept, counts, rows, classes, limit)
        return rows

    return Tuning("suppression kernel", run)
