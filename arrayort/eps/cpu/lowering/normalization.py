"""Softmax, and the normalisations that take their statistics from rows."""

from math import prod

from arrayort.array.dtypes import FLOAT32
from arrayort.eps.cpu.kernels import rows
from arrayort.eps.cpu.kernels.elementwise import apply
from arrayort.eps.cpu.kernels.epilogue import Epilogue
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
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.normalization import check_parameters, checked_channels, checked_groups, checked_layer_norm
from arrayort.ops.expression import record
from arrayort.ops.operands import shape_of

_MULTIPLY = record(lambda xp, x, scale: x * scale, FLOAT32, FLOAT32)
_AFFINE = record(lambda xp, x, scale, bias: x * scale + bias, FLOAT32, FLOAT32, FLOAT32)


def _flattened(x: Tensor, axis: int) -> Tensor:
    return x.reshape((prod(x.shape[:axis]), prod(x.shape[axis:])))


@lowers("Softmax")
def softmax(node: Node) -> Lowering:
    require_dtype(node, [0])
    flattens = node.opset < 13
    given_axis = node.attributes.get("axis", 1 if flattens else -1)

    def emit(x: Tensor) -> Tensor:
        axis = checked_axis(given_axis, x.ndim)
        if flattens:
            return rows.softmax(_flattened(x, axis)).reshape(x.shape)
        moved = x.moveaxis(axis, -1)
        return rows.softmax(_flattened(moved, -1)).reshape(moved.shape).moveaxis(-1, axis)

    return Lowering("softmax", emit)


@lowers("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2])
    require_one_output(node)
    given_axis, epsilon = node.attributes.get("axis", -1), float(node.attributes.get("epsilon", 1e-5))
    centred = node.op_type == "LayerNormalization"

    def emit(x: Tensor, scale: Tensor, bias: Tensor | None = None) -> Unfinished:
        matrix = _flattened(x, checked_layer_norm(x.shape, scale.shape, shape_of(bias), given_axis))

        def finish(epilogue: Epilogue) -> Tensor:
            epilogue = epilogue.after_adding(bias).after(_MULTIPLY, scale)
            epilogue = epilogue.viewed(lambda operand: operand.broadcast_to(x.shape).reshape((1, *matrix.shape)))
            return rows.layer_norm(matrix, epsilon, epilogue, centred=centred).reshape(x.shape)

        return Unfinished(x.shape, finish)

    return Lowering("layer norm", emit, takes_epilogue=True)


@lowers("GroupNormalization", "InstanceNormalization")
def group_norm(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2])
    if node.op_type == "GroupNormalization" and node.opset < 21:
        raise Declined("the native GroupNormalization has parameters for each channel")
    given_groups, epsilon = node.attributes.get("num_groups"), float(node.attributes.get("epsilon", 1e-5))

    def emit(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        groups = max(checked_channels(x.shape), 1) if given_groups is None else given_groups
        group_size = checked_groups(x.shape, groups) * prod(x.shape[2:])
        matrix = (x.shape[0] * groups, group_size)
        check_parameters(x.shape[1:2], scale=scale.shape, bias=bias.shape)
        y = rows.layer_norm(x.reshape(matrix), epsilon, Epilogue()).reshape(x.shape)
        by_channel = (x.shape[1], *[1] * (x.ndim - 2))
        return apply(_AFFINE, x.shape, y, scale.reshape(by_channel), bias.reshape(by_channel))

    return Lowering("layer norm", emit)
