"""ReduceMean, which is also how exporters write a global pool and the heart of an RMS normalisation."""

from collections.abc import Sequence
from math import prod

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.eps.cpu.kernels import rows
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.lowering.pooling import average
from arrayort.eps.cpu.lowering.registry import Lowering, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.reduction import reduced_axes, reduced_shape
from arrayort.ops.checks.windows import global_pool_windows


@lowers("ReduceMean")
def mean(node: Node) -> Lowering:
    require_dtype(node, [0])
    keepdims, noop = node.attributes.get("keepdims", 1), node.attributes.get("noop_with_empty_axes", 0)
    old_axes = node.attributes.get("axes")  # An input from opset 18 on.

    def emit(x: Tensor, axes: Sequence[int] | None = old_axes) -> Tensor:
        axes = reduced_axes(axes, x.ndim, noop)
        shape, count = reduced_shape(x.shape, axes, keepdims), prod(x.shape[axis] for axis in axes)
        if not x.size:
            return x.recorder.tensor(np.zeros(shape, FLOAT32))
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        moved = x.transpose([*kept, *(axis for axis in x.memory_order if axis in axes)])
        channels = x.shape[kept[-1]] if kept else 1
        if channels > 1 and x.strides[kept[-1]] == 1:  # Results that are neighbours in memory are summed side by side.
            lines = moved.reshape((prod(shape) // channels, channels, count))
            return average(lines, global_pool_windows(lines.shape), False, Epilogue()).reshape(shape)
        return rows.mean(moved.reshape((prod(shape), count))).reshape(shape)

    return Lowering("reduction", emit)
