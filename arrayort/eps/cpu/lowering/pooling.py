"""Pools over one or two spatial axes."""

from collections.abc import Callable
from functools import cache, partial
from math import prod

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT8, UINT8, limits
from arrayort.array.protocol import DType
from arrayort.eps.cpu.kernels.elementwise import apply
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.kernels.windows import per_channel
from arrayort.eps.cpu.lowering.registry import (
    Declined,
    Lowering,
    Unfinished,
    lowers,
    require_dtype,
    require_one_output,
)
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks import Shape
from arrayort.ops.checks.windows import Windows, global_pool_windows, pool_windows, window_counts
from arrayort.ops.expression import Expression, record

_DIVIDE = record(lambda xp, total, count: total / count, FLOAT32, FLOAT32)


@cache
def _through_floats(dtype: DType) -> tuple[Expression, Expression]:
    """There and back. A window that holds only padding gives the lowest value."""
    widen = record(lambda xp, x: x.astype(FLOAT32), dtype)
    return widen, record(lambda xp, x: xp.maximum(x, limits(dtype)[0]).astype(dtype), FLOAT32)


def average(x: Tensor, windows: Windows, include_pad: bool, epilogue: Epilogue) -> Tensor:
    counts = [window_counts(windows, x.shape[2:], axis, include_pad) for axis in range(x.ndim - 2)]
    divisors = np.asarray(prod(np.ix_(*counts)), FLOAT32)
    divisors = np.tile(divisors, (x.shape[0], 1, *[1] * len(counts)))  # So that they are one line of pixels.
    return per_channel(x, windows, "sum", None, epilogue.after(_DIVIDE, x.recorder.tensor(divisors)))


@lowers("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
def pool(node: Node) -> Lowering:
    require_dtype(node, [0], [FLOAT32, INT8, UINT8] if node.op_type == "MaxPool" else [FLOAT32])
    require_one_output(node)
    if node.present_inputs[0].rank not in (3, 4):
        raise Declined("native pools need one or two spatial axes")
    attributes, averages = dict(node.attributes), "Average" in node.op_type
    include_pad = bool(attributes.pop("count_include_pad", 0))
    attributes.pop("storage_order", None)
    is_global = node.op_type.startswith("Global")
    checked_windows: Callable[[Shape], Windows] = (
        global_pool_windows if is_global else partial(pool_windows, **attributes)
    )

    def emit(x: Tensor) -> Unfinished:
        windows = checked_windows(x.shape)

        def finish(epilogue: Epilogue) -> Tensor:
            if averages:
                return average(x, windows, include_pad, epilogue)
            if x.dtype == FLOAT32:
                return per_channel(x, windows, "max", None, epilogue, fixed_window=not is_global)
            widen, narrow = _through_floats(x.dtype)
            return per_channel(apply(widen, x.shape, x), windows, "max", None, epilogue.after(narrow))

        return Unfinished((*x.shape[:2], *windows.output), finish)

    return Lowering("pool", emit, takes_epilogue=True)
