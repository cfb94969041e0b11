"""Linear quantisation, with one scale for a tensor, for each slice along an axis, or for each block."""

from collections.abc import Callable

from arrayort.array.dtypes import FLOAT32, FLOAT_TYPES, INT32, UINT8, from_onnx, is_integer, limits
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.ops.cast import convert
from arrayort.ops.checks.quantization import checked_quantization_axis
from arrayort.ops.operands import along, shape_of
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


def _aligner(
    xp: ArrayModule, x: Array, scale: Array, zero_point: Array | None, axis: int, block_size: int
) -> Callable[[Array, DType], Array]:
    """A function that converts the scale or the zero point, and shapes it to broadcast against `x`."""
    varying = checked_quantization_axis(x.shape, scale.shape, shape_of(zero_point), axis, block_size)

    def aligned(parameter: Array, dtype: DType) -> Array:
        parameter = parameter.astype(dtype, copy=False)
        if varying is None:
            return parameter.reshape(())
        if block_size:
            return parameter.take(xp.arange(x.shape[varying]) // block_size, varying)
        return along(parameter, varying, x.ndim)

    return aligned


def quantized(xp: ArrayModule, steps: Array, zero_point: Array | float, dtype: DType, saturate: int = 1) -> Array:
    """Values that are already divided by their scale: rounded, moved by the zero point and saturated."""
    if is_integer(dtype):
        lowest, highest = limits(dtype)
        # `fmax` turns NaN, whose conversion is undefined, into the lowest value, as ONNX Runtime does.
        return xp.minimum(xp.fmax(xp.rint(steps) + zero_point, lowest), highest).astype(dtype)
    return convert(xp, steps + zero_point, dtype, saturate)


@op("QuantizeLinear", since=23, light=True, traits=Trait.JUMPS | Trait.TYPE_BOUND)
def quantize(
    xp: ArrayModule,
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Array:
    aligned = _aligner(xp, x, scale, zero_point, axis, block_size)
    division = from_onnx(precision) if precision else scale.dtype if scale.dtype in FLOAT_TYPES else FLOAT32
    steps = (x.astype(division, copy=False) / aligned(scale, division)).astype(FLOAT32, copy=False)
    if zero_point is None:
        return quantized(xp, steps, 0.0, from_onnx(output_dtype) if output_dtype else UINT8, saturate)
    return quantized(xp, steps, aligned(zero_point, FLOAT32), zero_point.dtype, saturate)


@op("QuantizeLinear", since=10, light=True)
def quantize_in_float32(
    xp: ArrayModule,
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Array:
    """Before opset 23 the precision of the division is open. ONNX Runtime divides in float32."""
    scale = scale.astype(FLOAT32, copy=False)
    return quantize(
        xp, x, scale, zero_point, axis=axis, block_size=block_size, output_dtype=output_dtype, saturate=saturate
    )


@op("DequantizeLinear", since=10, light=True, traits=Trait.TYPE_BOUND)
def dequantize(
    xp: ArrayModule,
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Array:
    aligned = _aligner(xp, x, scale, zero_point, axis, block_size)
    exact = INT32 if x.dtype == INT32 else FLOAT32  # float32 holds every value of the other quantised types.
    steps = x.astype(exact)
    if zero_point is not None:
        steps -= aligned(zero_point, exact)
    y = steps.astype(FLOAT32, copy=False)
    y *= aligned(scale, FLOAT32)
    return y.astype(from_onnx(output_dtype) if output_dtype else scale.dtype, copy=False)


@op("DynamicQuantizeLinear", since=11)
@overridable
def dynamic_quantize(xp: ArrayModule, x: Array) -> tuple[Array, Array, Array]:
    # The range always holds 0, so that 0 is exact. If it holds nothing else, the scale is 1.
    zero = xp.zeros((), FLOAT32)
    low, high = (xp.minimum(x.min(), zero), xp.maximum(x.max(), zero)) if x.size else (zero, zero)
    scale = xp.where(high == low, 1.0, (high - low) / 255.0)
    zero_point = quantized(xp, -low / scale, 0.0, UINT8)
    return quantized(xp, x / scale, zero_point.astype(FLOAT32), UINT8), scale, zero_point
