"""Gather and Resize. Results keep their inputs' memory order, so channels-last data moves a pixel at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from arrayort.eps.cpu.native.kernels.resampling import resampled
from arrayort.eps.cpu.native.lowering.registry import Declined, Lowering, lowers, require_dtype
from arrayort.eps.cpu.native.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.limits import check_size
from arrayort.ops.checks.indices import check_index_range, gather_shape
from arrayort.ops.checks.resize import resized_axes
from arrayort.ops.dtypes import FLOAT32, INT32, INT64
from arrayort.ops.host import HOST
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


@lowers("Resize")
def resize(node: Node) -> Lowering:
    require_dtype(node, [0])
    get = node.attributes.get
    if node.opset < _FIRST_RESIZE_WITH_MODES or get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Declined(f"the native Resize does not crop, and starts at opset {_FIRST_RESIZE_WITH_MODES}")
    sampling = Sampling(**{name: value for name, value in node.attributes.items() if name in Sampling._fields})

    def emit(
        x: Tensor, roi: Any = None, scales: Sequence[float] | None = None, sizes: Sequence[int] | None = None
    ) -> Tensor:
        sampling.check()
        resized = resized_axes(x.shape, None, scales, sizes, get("axes"), get("keep_aspect_ratio_policy", "stretch"))
        new_sizes = {r.axis: r.new_size for r in resized}
        shape = tuple(new_sizes.get(axis, size) for axis, size in enumerate(x.shape))
        if 0 in shape:
            return x.recorder.empty(shape)
        check_size(shape, FLOAT32.itemsize)
        # Axes that shrink go first. Of those that grow, the slowest in memory has the longest lines, and goes last.
        for r in sorted(resized, key=lambda r: (min(r.scale, 1), abs(x.strides[r.axis]))):
            taps = sampling.taps(HOST, r, sampling.positions(HOST, r, FLOAT32))
            x = resampled(x, r.axis, *(x.recorder.tensor(np.ascontiguousarray(t)) for t in taps if t is not None))
        return x

    return Lowering("resize", emit)
