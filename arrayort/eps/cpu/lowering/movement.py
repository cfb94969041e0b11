"""Views, Concat and Pad. Results keep their inputs' memory order, so channels-last data stays so."""

from typing import Any

from arrayort.array.dtypes import BOOL, FLOAT32, INT8, UINT8
from arrayort.eps.cpu.kernels.elementwise import assign, common_order, padded
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.concat import concat_shape
from arrayort.ops.checks.pads import pad_widths
from arrayort.ops.registry import Kind


@lowers(Kind.VIEW)
def view(node: Node) -> Lowering:
    require_dtype(node, [0], [FLOAT32, BOOL, INT8, UINT8])
    definition = node.definition.with_attributes(node.attributes, len(node.outputs))
    return Lowering("view", lambda x, *arguments: definition(x.recorder, x, *arguments))


@lowers("Concat")
def concat(node: Node) -> Lowering:
    require_dtype(node, range(len(node.inputs)))
    given_axis = node.attributes["axis"]

    def emit(*parts: Tensor) -> Tensor:
        axis, shape = concat_shape([part.shape for part in parts], given_axis)
        largest = max(parts, key=lambda part: part.size)
        out, start = largest.recorder.empty(shape, order=common_order(largest.shape, [largest])), 0
        for part in parts:
            if part.size:
                assign(out[(*[slice(None)] * axis, slice(start, start + part.shape[axis]))], part)
                start += part.shape[axis]
        return out

    return Lowering("copy", emit)


@lowers("Pad")
def pad(node: Node) -> Lowering:
    require_dtype(node, [0])
    attributes, fill = node.attributes, node.input(2)
    if attributes.get("mode", "constant") != "constant" or (fill is not None and fill.constant is None):
        raise Declined("the native Pad fills only with a constant")
    old_pads, old_value = attributes.get("pads"), attributes.get("value")  # They are inputs from opset 11 on.

    def emit(x: Tensor, pads: Any = old_pads, value: Any = old_value, axes: Any = None) -> Tensor:
        begins, ends = pad_widths(x.shape, pads, axes, "constant")
        shape = tuple(map(sum, zip(begins, x.shape, ends, strict=True)))
        kept = x[tuple(slice(max(-b, 0), max(size + e, 0)) for b, size, e in zip(begins, x.shape, ends, strict=True))]
        before = tuple(min(max(begin, 0), size) for begin, size in zip(begins, shape, strict=True))
        number = 0 if value is None else scalar("constant_value", value)
        return padded(kept, shape, before, number, common_order(x.shape, [x]))

    return Lowering("copy", emit)
