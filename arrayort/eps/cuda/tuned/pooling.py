"""Maximum and average pools."""

from math import prod
from typing import Any

from arrayort.eps import Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import dense
from arrayort.eps.cuda.tuned.geometry import channels_first, in_layout, planes_and_inner, vector_size
from arrayort.eps.cuda.tuned.rules import Declined, Tuning, shared_dtype, tunes
from arrayort.eps.cuda.tuned.windows import in_three_axes, require_spatial_axes, windows_argument
from arrayort.ops.checks.windows import counted_span, global_pool_windows, pool_windows


@tunes("MaxPool", "AveragePool", any_layout=True)
def pool(node: Node) -> Tuning:
    dtype, layout, averages = shared_dtype(node, [0]), node.layout, node.op_type == "AveragePool"
    require_spatial_axes(node, len(node.attributes.get("kernel_shape", ())) + 2)
    if len(node.outputs) > 1:
        raise Declined("the tuned MaxPool gives no indices")
    attributes = dict(node.attributes)
    include_pad = bool(attributes.pop("count_include_pad", 0))
    attributes.pop("storage_order", None)

    def run(launch: Launcher, x: Any) -> Any:
        shape = channels_first(x.shape, layout)
        windows, inner = pool_windows(shape, **attributes), planes_and_inner(shape[1], layout)[1]
        x, y = dense(launch, x), launch.empty(in_layout((*shape[:2], *windows.output), layout), dtype)
        spans = (counted_span(windows, shape[2:], axis, include_pad) for axis in range(x.ndim - 2))
        low, high = zip(*spans, strict=True)
        vector, counted = vector_size(inner, x), (in_three_axes(low, 0), in_three_axes(high, 1))
        scalars = y.size // vector, windows_argument(windows, shape[2:], inner), averages, counted
        launch.each(program("pool", T=dtype, VECTOR=vector), y.size // vector, x, y, *scalars)
        return y

    return Tuning("pool kernel", run)


@tunes("GlobalMaxPool", "GlobalAveragePool", any_layout=True)
def global_pool(node: Node) -> Tuning:
    dtype, layout, averages = shared_dtype(node, [0]), node.layout, node.op_type == "GlobalAveragePool"

    def run(launch: Launcher, x: Any) -> Any:
        shape = channels_first(x.shape, layout)
        windows, (planes, inner) = global_pool_windows(shape), planes_and_inner(shape[1], layout)
        y, positions = launch.empty(in_layout((*shape[:2], *windows.output), layout), dtype), prod(windows.kernel)
        lanes = min(1 << (inner - 1).bit_length(), 32)
        per_plane, warps = -(-inner // lanes), min(-(-positions * lanes // 256), 32)  # Eight positions to a thread.
        arguments = dense(launch, x), y, positions, inner, lanes, per_plane, averages
        launch(program("global_pool", T=dtype), shape[0] * planes * per_plane, (32 * warps,), *arguments)
        return y

    return Tuning("pool kernel", run)
