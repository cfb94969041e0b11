"""Operators on 8-bit tensors that ONNX Runtime's quantiser and optimiser write."""

from collections.abc import Callable, Sequence
from operator import add, mul
from typing import Any

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.ops.checks.broadcast import broadcast_shapes
from arrayort.ops.checks.layouts import check_layout, check_together
from arrayort.ops.checks.matmul import gemm_shape
from arrayort.ops.checks.quantization import check_per_channel, check_single
from arrayort.ops.contrib.domain import (
    Attributes,
    Types,
    broadcast,
    contrib,
    gemm_result,
    given,
    product_shape,
    size,
)
from arrayort.ops.operands import shape_of
from arrayort.ops.precision import widen
from arrayort.ops.quantization import dequantize, dynamic_quantize, quantized
from arrayort.ops.quantized_products import centred, matmul_integer, requantized
from arrayort.ops.recurrent import Weights, lstm, lstm_attributes
from arrayort.ops.registry import Type
from arrayort.ops.traits import Trait


def _infer_product(inputs: Types, attributes: Attributes) -> list[Type]:
    a, b, scale = inputs[:3]
    return [Type(scale.dtype, product_shape(a.shape, b.shape))]


@contrib("MatMulIntegerToFloat", infer=_infer_product)
def matmul_integer_to_float(
    xp: ArrayModule,
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero_point: Array | None = None,
    b_zero_point: Array | None = None,
    bias: Array | None = None,
) -> Array:
    """The scales broadcast against the product, since the optimiser takes them from a Mul that followed it."""
    y = matmul_integer(xp, a, b, a_zero_point, b_zero_point).astype(FLOAT32)
    check_layout("the scaled product", broadcast_shapes(y.shape or (1,), a_scale.shape, b_scale.shape), y.shape or (1,))
    check_layout("bias", shape_of(bias), b.shape[-1:])
    y = (y * (widen(a_scale) * widen(b_scale))).reshape(y.shape)
    if bias is not None:
        y += widen(bias)
    return y.astype(a_scale.dtype, copy=False)


@contrib("DynamicQuantizeMatMul", infer=_infer_product, traits=Trait.JUMPS)
def dynamic_quantize_matmul(
    xp: ArrayModule, a: Array, b: Array, b_scale: Array, b_zero_point: Array | None = None, bias: Array | None = None
) -> Array:
    steps, scale, zero_point = dynamic_quantize(xp, a)
    return matmul_integer_to_float(xp, steps, b, scale, b_scale, zero_point, b_zero_point, bias).astype(
        a.dtype, copy=False
    )


def _infer_gemm(inputs: Types, attributes: Attributes) -> list[Type]:
    return gemm_result((given(inputs, 8) or Type(FLOAT32)).dtype, inputs[0], inputs[3], attributes)


@contrib("QGemm", infer=_infer_gemm)
def quantized_gemm(
    xp: ArrayModule,
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    c: Array | None = None,
    y_scale: Array | None = None,
    y_zero_point: Array | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    """C counts in the product's steps. Without a scale and a zero point for it, the result is float32."""
    _, columns = gemm_shape(a.shape, b.shape, shape_of(c), bool(transA), bool(transB))
    check_single(a_scale=a_scale.shape, a_zero_point=a_zero_point.shape)
    check_per_channel(columns, b_scale=b_scale.shape)
    check_together(y_scale=shape_of(y_scale), y_zero_point=shape_of(y_zero_point))
    sums = matmul_integer(xp, a.T if transA else a, b.T if transB else b, a_zero_point, b_zero_point)
    if c is not None:
        sums += c
    scale = alpha * a_scale * b_scale
    if y_scale is None or y_zero_point is None:
        return sums.astype(FLOAT32) * scale
    return requantized(xp, sums, scale, y_scale, y_zero_point)


def in_steps(xp: ArrayModule, y: Array, scale: Array, zero_point: Array | None, dtype: DType) -> Array:
    """A float result, quantised as a whole."""
    zero = xp.zeros((), dtype) if zero_point is None else zero_point
    check_single(output_scale=scale.shape, output_zero_point=zero.shape)
    return quantized(xp, y / scale.reshape(()), zero.astype(FLOAT32).reshape(()), dtype)


def _infer_binary(inputs: Types, attributes: Attributes) -> list[Type]:
    return [Type(inputs[0].dtype, broadcast(inputs[0].shape, inputs[3].shape))]


def _define_binary(op_type: str, function: Callable[[Array, Array], Array]) -> None:
    @contrib(op_type, infer=_infer_binary)
    def binary(
        xp: ArrayModule,
        a: Array,
        a_scale: Array,
        a_zero_point: Array | None,
        b: Array,
        b_scale: Array,
        b_zero_point: Array | None,
        c_scale: Array,
        c_zero_point: Array | None = None,
    ) -> Array:
        broadcast_shapes(a.shape, b.shape)
        check_single(A_scale=a_scale.shape, B_scale=b_scale.shape)
        c = function(dequantize(xp, a, a_scale, a_zero_point), dequantize(xp, b, b_scale, b_zero_point))
        return in_steps(xp, c, c_scale, c_zero_point, a.dtype)


_define_binary("QLinearAdd", add)
_define_binary("QLinearMul", mul)


def _infer_lstm(inputs: Types, attributes: Attributes) -> list[Type]:
    x, _, r = inputs[:3]
    state = (size(r, 0), size(x, 1), size(r, 1))
    return [Type(x.dtype, (size(x, 0), *state)), Type(x.dtype, state), Type(x.dtype, state)]


@contrib("DynamicQuantizeLSTM", host=("sequence_lens",), prepare=lstm_attributes, infer=_infer_lstm, traits=Trait.JUMPS)
def dynamic_quantize_lstm(
    xp: ArrayModule,
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None,
    sequence_lens: Sequence[int] | None,
    initial_h: Array | None,
    initial_c: Array | None,
    peepholes: Array | None,
    w_scale: Array,
    w_zero_point: Array,
    r_scale: Array,
    r_zero_point: Array,
    **settings: Any,
) -> tuple[Array, ...]:
    """The whole sequence is quantised at once, and the hidden state at each step."""
    weights = _lstm_weights(xp, "W", w, w_scale, w_zero_point), _lstm_weights(xp, "R", r, r_scale, r_zero_point)
    return lstm(xp, x, *weights, bias, sequence_lens, initial_h, initial_c, peepholes, **settings)


def _lstm_weights(xp: ArrayModule, name: str, stored: Array, scale: Array, zero_point: Array) -> Weights:
    check_layout(name, stored.shape, ("directions", "depth", "gates"))
    directions, depth, gates = stored.shape
    check_layout(f"{name}_scale", scale.shape, (directions,), (directions, gates))
    check_layout(f"{name}_zero_point", zero_point.shape, scale.shape)
    # Converted once for all steps. Sums in float32 are rounded only above 2**24, as the scaled result is anyway.
    steps = centred(stored, zero_point.reshape(directions, 1, -1))

    def multiply(direction: int, rows: Array) -> Array:
        row_steps, row_scale, row_zero_point = dynamic_quantize(xp, rows)
        return xp.matmul(centred(row_steps, row_zero_point), steps[direction]) * (row_scale * scale[direction])

    return Weights(
        (directions, gates, depth), multiply, lambda: (steps * scale.reshape(directions, 1, -1)).swapaxes(1, 2)
    )
