"""The windows of convolutions and pools, as windows.cuh takes them."""

from typing import Any

from arrayort.eps import Node
from arrayort.eps.cuda.tuned.rules import Declined
from arrayort.ops.checks import Shape
from arrayort.ops.checks.windows import Windows


def require_spatial_axes(node: Node, rank: int | None) -> int:
    """The rank of the node's input."""
    if rank is None or not 3 <= rank <= 5:
        raise Declined(f"the tuned {node.op_type} needs 1 to 3 spatial axes that are known at load")
    return rank


def in_three_axes(values: Shape, filler: int) -> Shape:
    return (*[filler] * (3 - len(values)), *values)


def windows_argument(windows: Windows, input_sizes: Shape, inner: int) -> tuple[Any, ...]:
    sizes = windows.output, input_sizes, windows.kernel, windows.strides, windows.dilations
    return inner, *[in_three_axes(values, 1) for values in sizes], in_three_axes(windows.pads_begin, 0)
