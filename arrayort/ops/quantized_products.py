"""Products and convolutions of quantised tensors.

Integer sums are exact, although they run as floating-point products: those have a BLAS, and integer ones do not.
"""

from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32, FLOAT64, INT32, INT64, is_integer
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.ops.checks import Shape
from arrayort.ops.checks.matmul import check_zero_points, matmul_shape
from arrayort.ops.checks.normalization import check_parameters
from arrayort.ops.checks.quantization import check_per_channel, check_single
from arrayort.ops.checks.windows import Windows, conv_windows
from arrayort.ops.convolution import convolved
from arrayort.ops.matmul import matmul
from arrayort.ops.operands import along, shape_of
from arrayort.ops.precision import widen
from arrayort.ops.quantization import quantized
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait

# float32 holds every integer up to 2**24, so it sums this many products of values within ±255 exactly.
EXACT_DEPTH = 2**24 // 255**2


def centred(x: Array, zero_point: Array | None, dtype: DType = FLOAT32) -> Array:
    y = x.astype(dtype)
    if zero_point is not None:
        y -= zero_point.astype(dtype)
    return y


def requantized(xp: ArrayModule, sums: Array, scale: Array, y_scale: Array, y_zero_point: Array) -> Array:
    """Sums that count in steps of `scale`, in the steps and the type of the output."""
    check_single(y_scale=y_scale.shape, y_zero_point=y_zero_point.shape)
    steps = sums.astype(FLOAT32, copy=False) * (scale / widen(y_scale).reshape(()))
    return quantized(xp, steps, y_zero_point.astype(FLOAT32).reshape(()), y_zero_point.dtype)


def _by_row(parameter: Array, a: Array) -> Array:
    return parameter[:, None] if parameter.ndim == 1 and a.ndim > 1 else parameter


@op("MatMulInteger", since=10, weights=(1, 3))
def matmul_integer(
    xp: ArrayModule, a: Array, b: Array, a_zero_point: Array | None = None, b_zero_point: Array | None = None
) -> Array:
    shape = matmul_shape(a.shape, b.shape)
    check_zero_points(a.shape, b.shape, shape_of(a_zero_point), shape_of(b_zero_point))
    a_zero_point = None if a_zero_point is None else _by_row(a_zero_point, a)
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    return integer_product(xp, a, b, a_zero_point, b_zero_point).reshape(shape)


@overridable
def integer_product(xp: ArrayModule, a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> Array:
    """The exact int32 product of `a - a_zero` and `b - b_zero`, which are stacks of matrices."""
    y = xp.zeros(matmul_shape(a.shape, b.shape), dtype=INT32)
    for start in range(0, a.shape[-1], EXACT_DEPTH):
        part = slice(start, start + EXACT_DEPTH)
        y += matmul(xp, centred(a[..., part], a_zero), centred(b[..., part, :], b_zero)).astype(INT32)
    return y


@op("QLinearMatMul", since=10)
def qlinear_matmul(
    xp: ArrayModule,
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
) -> Array:
    shape = matmul_shape(a.shape, b.shape)
    check_zero_points(a.shape, b.shape, a_zero_point.shape, b_zero_point.shape)
    check_zero_points(a.shape, b.shape, a_scale.shape, b_scale.shape)
    # Vectors become matrices, so that the scales of rows and columns broadcast against the sums.
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if is_integer(a.dtype) and is_integer(b.dtype):
        sums = matmul_integer(xp, a, b, a_zero_point, b_zero_point)
    else:
        sums = matmul(xp, centred(a, _by_row(a_zero_point, a)), centred(b, b_zero_point))
    return requantized(xp, sums, _by_row(widen(a_scale), a) * widen(b_scale), y_scale, y_zero_point).reshape(shape)


@op("ConvInteger", since=10, weights=(1, 3), traits=Trait.LAYOUT_SENSITIVE | Trait.USES_FLOAT64)
def conv_integer(
    xp: ArrayModule,
    x: Array,
    w: Array,
    x_zero_point: Array | None = None,
    w_zero_point: Array | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    dilations: Shape | None = None,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    window = {"auto_pad": auto_pad, "dilations": dilations, "kernel_shape": kernel_shape, "pads": pads}
    attributes: dict[str, Any] = {**window, "group": group, "strides": strides}
    windows = conv_windows(x.shape, w.shape, None, **attributes)
    if x_zero_point is not None:
        check_single(x_zero_point=x_zero_point.shape)
        x_zero_point = x_zero_point.reshape(())
    if w_zero_point is not None:
        check_per_channel(prod(w.shape[:1]), w_zero_point=w_zero_point.shape)
        w_zero_point = along(w_zero_point, 0, w.ndim)
    return integer_convolution(xp, x, w, x_zero_point, w_zero_point, windows, group)


@overridable
def integer_convolution(
    xp: ArrayModule, x: Array, w: Array, x_zero: Array | None, w_zero: Array | None, windows: Windows, group: int
) -> Array:
    """The exact int32 convolution of `x - x_zero` with `w - w_zero`."""
    exact = FLOAT32 if prod(w.shape[1:]) <= EXACT_DEPTH else FLOAT64
    sums = convolved(xp, centred(x, x_zero, exact), centred(w, w_zero, exact), windows, group)
    return sums.astype(INT64).astype(INT32)  # Only a conversion between integers is sure to wrap.


@op("QLinearConv", since=10, traits=Trait.LAYOUT_SENSITIVE | Trait.USES_FLOAT64)
def qlinear_conv(
    xp: ArrayModule,
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    w: Array,
    w_scale: Array,
    w_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    bias: Array | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    dilations: Shape | None = None,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    sums = conv_integer(
        xp,
        x,
        w,
        x_zero_point,
        w_zero_point,
        group=group,
        auto_pad=auto_pad,
        dilations=dilations,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    check_single(x_scale=x_scale.shape)
    check_per_channel(w.shape[0], w_scale=w_scale.shape)
    if bias is not None:
        check_parameters(w.shape[:1], B=bias.shape)
        sums += along(bias, 1, x.ndim)
    return requantized(xp, sums, x_scale * along(w_scale, 1, x.ndim), y_scale, y_zero_point)
