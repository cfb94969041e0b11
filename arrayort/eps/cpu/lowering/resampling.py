"""Gather and Resize. Results keep their inputs' memory order, so channels-last data moves a pixel at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32, INT64
from arrayort.array.host import HOST
from arrayort.eps.cpu.kernels.resampling import resampled
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.limits import check_size
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.indices import check_index_range, gather_shape
from arrayort.ops.checks.resize import ResizedAxis, check_enlarging, resized_axes
from arrayort.ops.resize import Sampling

_FIRST_RESIZE_WITH_MODES = 11


@lowers("Gather")
def gather(node: Node) -> Lowering:
    require_dtype(node, [0])
    require_dtype(node, [1], [INT32, INT64])
    given_axis, constant = node.attributes.get("axis", 0), node.present_inputs[1].constant

    def select(x: Tensor, index: int) -> Tensor:
        axis, shape = gather_shape(x.shape, (), given_axis)
        check_index_range(index, index, x.shape[axis])
        return x[(*[slice(None)] * axis, slice(index, index + 1 or None))].reshape(shape)

    def emit(x: Tensor, indices: Tensor) -> Tensor:
        axis, shape = gather_shape(x.shape, indices.shape, given_axis)
        return resampled(x, axis, indices.reshape((1, indices.size)).with_dense_lines()).reshape(shape)

    if constant is not None and constant.ndim == 0:
        return Lowering("view", select, on_host=(1,))
    return Lowering("gather", emit)


def _resized(x: Tensor, axes: Sequence[ResizedAxis], sampling_of: Callable[[ResizedAxis], Sampling]) -> Tensor:
    new_sizes = {r.axis: r.new_size for r in axes}
    shape = tuple(new_sizes.get(axis, size) for axis, size in enumerate(x.shape))
    if 0 in shape:
        return x.recorder.empty(shape)
    check_size(shape, FLOAT32.itemsize)
    # Axes that shrink go first. Of those that grow, the slowest in memory has the longest lines, and goes last.
    for r in sorted(axes, key=lambda r: (min(r.scale, 1), abs(x.strides[r.axis]))):
        taps = sampling_of(r).taps(HOST, r, sampling_of(r).positions(HOST, r, FLOAT32))
        x = resampled(x, r.axis, *(x.recorder.tensor(np.ascontiguousarray(t)) for t in taps if t is not None))
    return x


@lowers("Resize", "Upsample")
def resize(node: Node) -> Lowering:
    require_dtype(node, [0])
    get, only_enlarges = node.attributes.get, node.op_type == "Upsample"
    if get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Declined("the native Resize does not crop")
    sampling = Sampling(**{name: value for name, value in node.attributes.items() if name in Sampling._fields})
    old_scales = get("scales")  # An input from opset 9 on.

    def emit(x: Tensor, roi: Any = None, scales: Any = None, sizes: Any = None) -> Tensor:
        sampling.check()
        axes = resized_axes(x.shape, None, scales, sizes, get("axes"), get("keep_aspect_ratio_policy", "stretch"))
        return _resized(x, axes, lambda r: sampling)

    def emit_from_origin(x: Tensor, scales: Any = old_scales) -> Tensor:
        if only_enlarges:
            check_enlarging(scales)
        check_choice("mode", sampling.mode, ("nearest", "linear"))
        axes = resized_axes(x.shape, None, scales, None, None, "stretch")
        return _resized(x, axes, lambda r: Sampling(sampling.mode, "asymmetric", "ceil" if r.scale < 1 else "floor"))

    return Lowering("resize", emit_from_origin if only_enlarges or node.opset < _FIRST_RESIZE_WITH_MODES else emit)
