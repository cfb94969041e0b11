"""What ONNX Runtime's static quantiser writes between the products: float operators on 8-bit inputs and results."""

from collections.abc import Callable
from math import prod
from typing import Any

from arrayort.array.dtypes import UINT8, from_onnx
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.ops.activation import leaky_relu, sigmoid, softmax
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.broadcast import broadcast_shapes
from arrayort.ops.checks.quantization import check_single, check_triples
from arrayort.ops.contrib.domain import Attributes, Types, broadcast, contrib, given, same_rank_as_input
from arrayort.ops.contrib.forwarding import passing_attributes_to, to_channels_first, to_channels_last
from arrayort.ops.contrib.integer import in_steps
from arrayort.ops.movement import concat
from arrayort.ops.pooling import average_pool, global_average_pool
from arrayort.ops.quantization import dequantize, quantize_in_float32
from arrayort.ops.registry import Inference, Type
from arrayort.ops.traits import Trait


def _asked_dtype(attributes: Attributes, default: DType | None) -> DType | None:
    return from_onnx(attributes["output_dtype"]) if attributes.get("output_dtype") else default


def _infer_quantized(inputs: Types, attributes: Attributes) -> list[Type]:
    zero_point = given(inputs, 2)
    return [Type(zero_point.dtype if zero_point else _asked_dtype(attributes, UINT8), inputs[0].shape)]


def _infer_dequantized(inputs: Types, attributes: Attributes) -> list[Type]:
    return [Type(_asked_dtype(attributes, inputs[1].dtype), inputs[0].shape)]


# These had 16-bit and 4-bit types before opset 21 did.
contrib("QuantizeLinear", infer=_infer_quantized, traits=Trait.JUMPS | Trait.TYPE_BOUND)(quantize_in_float32)
contrib("DequantizeLinear", infer=_infer_dequantized, traits=Trait.TYPE_BOUND)(dequantize)


def _real(xp: ArrayModule, x: Array, scale: Array, zero_point: Array | None) -> Array:
    check_single(scale=scale.shape)
    return dequantize(xp, x, scale, zero_point)


def _define_unary(op_type: str, function: Callable[..., Array], infer: Inference, traits: Trait = Trait.NONE) -> None:
    @contrib(op_type, infer=infer, traits=traits)
    @passing_attributes_to(function)
    def unary(
        xp: ArrayModule,
        x: Array,
        x_scale: Array,
        x_zero_point: Array | None,
        y_scale: Array,
        y_zero_point: Array | None = None,
        **attributes: Any,
    ) -> Array:
        y = function(xp, _real(xp, x, x_scale, x_zero_point), **attributes)
        return in_steps(xp, y, y_scale, y_zero_point, x.dtype)


def _softmax(xp: ArrayModule, x: Array, *, opset: int, axis: int = -1) -> Array:
    """`opset` is that of the Softmax which it stands for."""
    if opset >= 13:
        return softmax(xp, x, axis=axis)
    axis = checked_axis(axis, x.ndim)
    return softmax(xp, x.reshape(*x.shape[:axis], prod(x.shape[axis:]))).reshape(x.shape)


def _in_either_layout(pool: Callable[..., Array]) -> Callable[..., Array]:
    @passing_attributes_to(pool)
    def pooled(xp: ArrayModule, x: Array, *, channels_last: int = 0, **attributes: Any) -> Array:
        if not channels_last:
            return pool(xp, x, **attributes)
        return to_channels_last(pool(xp, to_channels_first(x), **attributes))

    return pooled


def _infer_same(inputs: Types, attributes: Attributes) -> list[Type]:
    return [inputs[0]]


_define_unary("QLinearSigmoid", sigmoid, _infer_same)
_define_unary("QLinearLeakyRelu", leaky_relu, _infer_same)
_define_unary("QLinearSoftmax", _softmax, _infer_same)
_define_unary("QLinearAveragePool", _in_either_layout(average_pool), same_rank_as_input, traits=Trait.LAYOUT_SENSITIVE)
_define_unary(
    "QLinearGlobalAveragePool",
    _in_either_layout(global_average_pool),
    same_rank_as_input,
    traits=Trait.LAYOUT_SENSITIVE,
)


def _infer_concat(inputs: Types, attributes: Attributes) -> list[Type]:
    check_triples(len(inputs[2:]))
    return same_rank_as_input(inputs[2:], attributes)


@contrib("QLinearConcat", infer=_infer_concat)
def quantized_concat(xp: ArrayModule, y_scale: Array, y_zero_point: Array, *triples: Array, axis: int) -> Array:
    """Each part is followed by its scale and its zero point."""
    parts = [_real(xp, *triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return concat(xp, *[in_steps(xp, part, y_scale, y_zero_point, y_zero_point.dtype) for part in parts], axis=axis)


def _infer_where(inputs: Types, attributes: Attributes) -> list[Type]:
    return [Type(inputs[1].dtype, broadcast(inputs[0].shape, broadcast(inputs[1].shape, inputs[4].shape)))]


@contrib("QLinearWhere", infer=_infer_where)
def quantized_where(
    xp: ArrayModule,
    condition: Array,
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    y: Array,
    y_scale: Array,
    y_zero_point: Array,
    z_scale: Array,
    z_zero_point: Array,
) -> Array:
    broadcast_shapes(condition.shape, x.shape, y.shape)
    z = xp.where(condition, _real(xp, x, x_scale, x_zero_point), _real(xp, y, y_scale, y_zero_point))
    return in_steps(xp, z, z_scale, z_zero_point, x.dtype)
