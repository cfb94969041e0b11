"""Amendments to onnx's shape inference: ranks that it leaves out, and sizes that a run can contradict."""

from collections.abc import Callable
from typing import TypeAlias

from arrayort.graph.ir import Node, Value
from arrayort.limits import RANK
from arrayort.ops.registry import Dimension, PartialShape

Dimensions: TypeAlias = tuple[Dimension, ...]

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
# A scale that is a multiple of this gives the same size in any precision.
_EXACT_SCALE_STEP = 1 / 16


def amended_shape(node: Node, inferred: PartialShape) -> PartialShape:
    if node.domain:
        return inferred
    if inferred is not None and node.op_type in _CERTAIN_PARTS:
        inferred = _CERTAIN_PARTS[node.op_type](node, inferred)
    if inferred is not None or node.op_type not in _RANKS:
        return inferred
    rank = _RANKS[node.op_type](node)
    return None if rank is None or not 0 <= rank <= RANK else (None,) * rank


def _length(vector: Value | None) -> int | None:
    if vector is None or vector.shape is None or len(vector.shape) != 1:
        return None
    return vector.shape[0] if isinstance(vector.shape[0], int) else None


def _axis_count(node: Node) -> int | None:
    return len(node.attributes["axes"]) if "axes" in node.attributes else _length(node.input(1))


def _input_rank(node: Node) -> int | None:
    return node.present_inputs[0].rank


def _broadcast_rank(node: Node) -> int | None:
    ranks = [value.rank for value in node.present_inputs if value.rank is not None]
    return max(ranks) if len(ranks) == len(node.inputs) else None


def _expanded_rank(node: Node) -> int | None:
    rank, length = _input_rank(node), _length(node.input(1))
    return None if rank is None or length is None else max(rank, length)


def _unsqueezed_rank(node: Node) -> int | None:
    rank, count = _input_rank(node), _axis_count(node)
    return None if rank is None or count is None else rank + count


def _squeezed_rank(node: Node) -> int | None:
    """Unknown for an empty list of axes, which removes every axis of size 1, however many there are."""
    rank, count = _input_rank(node), _axis_count(node)
    return None if rank is None or not count else rank - count


def _reduced_rank(node: Node) -> int | None:
    """Unknown for several axes that are given only at run time, since they may name an axis twice."""
    if node.attributes.get("keepdims", 1):
        return _input_rank(node)
    return _squeezed_rank(node) if _axis_count(node) == 1 else None


_RANKS: dict[str, Callable[[Node], int | None]] = {
    "Compress": lambda node: _input_rank(node) if "axis" in node.attributes else 1,
    "ConstantOfShape": lambda node: _length(node.input(0)),
    "Expand": _expanded_rank,
    "Reshape": lambda node: _length(node.input(1)),
    "Squeeze": _squeezed_rank,
    "Unsqueeze": _unsqueezed_rank,
    **dict.fromkeys(("Range", "Shape"), lambda node: 1),
    **dict.fromkeys(("GreaterOrEqual", "LessOrEqual", "PRelu"), _broadcast_rank),
    **dict.fromkeys(("Conv", "ConvTranspose", "Pad", "Resize", "Slice", "Split", "Tile"), _input_rank),
    **dict.fromkeys((f"Reduce{name}" for name in _REDUCTIONS), _reduced_rank),
}


def _first(count: int, shape: Dimensions) -> Dimensions:
    return shape[:count] + (None,) * len(shape[count:])


def _above_one(shape: Dimensions) -> Dimensions:
    return tuple(None if isinstance(size, int) and size <= 1 else size for size in shape)


def _pooled(node: Node, shape: Dimensions) -> PartialShape:
    """onnx counts a last window that starts in the padding, and one that is larger than the input."""
    return _first(2, shape) if node.attributes.get("ceil_mode") else shape[:2] + _above_one(shape[2:])


def _transposed_convolution(node: Node, shape: Dimensions) -> PartialShape:
    """onnx loses axes for a small `output_shape`, and departs from the input's size times the stride for SAME."""
    if len(shape) != _input_rank(node):
        return None
    return _first(2, shape) if node.attributes.get("auto_pad", "").startswith("SAME") else shape


def _resized(node: Node, shape: Dimensions) -> PartialShape:
    """onnx multiplies by the scales in another precision before it rounds down."""
    scales = node.input(1 if node.opset < 11 else 2)
    inexact = scales is not None and scales.constant is not None and (scales.constant % _EXACT_SCALE_STEP).any()
    return None if inexact else shape


def _squeezed(node: Node, shape: Dimensions) -> PartialShape:
    """onnx removes nothing for an empty list of axes, or for negative axes before opset 11."""
    if _axis_count(node) == 0:
        return tuple(size for size in shape if size != 1) if all(isinstance(size, int) for size in shape) else None
    has_axes = "axes" in node.attributes or node.input(1) is not None
    return None if has_axes and len(shape) != _squeezed_rank(node) else shape


def _unsqueezed(node: Node, shape: Dimensions) -> PartialShape:
    """onnx ignores negative axes before opset 11."""
    return None if node.opset < 11 and min(node.attributes.get("axes", ()), default=0) < 0 else shape


def _joined(node: Node, shape: Dimensions) -> PartialShape:
    """A part that is empty along the axis may have other sizes than the result."""
    axis = node.attributes.get("axis", 1)
    parts = [value.shape or (None,) * len(shape) for value in node.present_inputs]
    if any(len(part) != len(shape) for part in parts) or not -len(shape) <= axis < len(shape):
        return shape
    filled = [part for part in parts if isinstance(part[axis], int) and part[axis]]

    def holds(at: int, size: Dimension) -> bool:
        return any(part[at] == size for part in filled) or all(part[at] == size for part in parts)

    return tuple(
        s if not isinstance(s, int) or at == axis % len(shape) or holds(at, s) else None for at, s in enumerate(shape)
    )


def _unstretched(node: Node, shape: Dimensions) -> PartialShape:
    """onnx takes the first input's shape where the specification has no broadcasting. Runs broadcast anyway."""
    if node.op_type != "Clip" and node.opset >= 8:
        return shape
    others = [value.shape for value in node.present_inputs[1:]]
    if all(other is not None and len(other) <= len(shape) for other in others):
        return shape if all(set(other or ()) <= {1} or other == shape for other in others) else _above_one(shape)
    return None


_CERTAIN_PARTS: dict[str, Callable[[Node, Dimensions], PartialShape]] = {
    "Concat": _joined,
    "ConvTranspose": _transposed_convolution,
    "Resize": _resized,
    "Squeeze": _squeezed,
    "Unsqueeze": _unsqueezed,
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), _pooled),
    **dict.fromkeys(("Clip", "Max", "Mean", "Min", "Sum"), _unstretched),
    # onnx takes an empty list of strides for an image without axes.
    "Col2Im": lambda node, shape: shape if len(shape) > 2 else None,
    # The count of fractional steps depends on the precision.
    "Range": lambda node, shape: shape if "int" in str(node.present_inputs[0].dtype) else None,
    # onnx takes the first operand's sizes, but another operand can broadcast a size of 1.
    "Einsum": lambda node, shape: _above_one(shape),
    "PRelu": lambda node, shape: _above_one(shape) if len(shape) == _broadcast_rank(node) else None,
}
