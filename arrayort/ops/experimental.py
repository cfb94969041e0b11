"""Operators that ONNX withdrew as experimental, and that old converters wrote into the default domain."""

from collections.abc import Sequence

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.activation import softplus
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.domain import same_as_input, same_rank_as_input
from arrayort.ops.elementwise import elementwise
from arrayort.ops.operands import along
from arrayort.ops.precision import in_accumulator
from arrayort.ops.registry import Kind, op
from arrayort.ops.views import slice_


@elementwise("Affine", since=1, infer=same_as_input)
@in_accumulator
def affine(xp: ArrayModule, x: Array, *, alpha: float = 1.0, beta: float = 0.0) -> Array:
    return x * alpha + beta


@elementwise("Scale", since=1, infer=same_as_input)
@in_accumulator
def scaled(xp: ArrayModule, x: Array, *, scale: float = 1.0) -> Array:
    return x * scale


@elementwise("ScaledTanh", since=1, infer=same_as_input)
@in_accumulator
def scaled_tanh(xp: ArrayModule, x: Array, *, alpha: float, beta: float) -> Array:
    return xp.tanh(x * beta) * alpha


@elementwise("ParametricSoftplus", since=1, infer=same_as_input)
@in_accumulator
def parametric_softplus(xp: ArrayModule, x: Array, *, alpha: float, beta: float) -> Array:
    return softplus(xp, x * beta) * alpha


@op("ImageScaler", since=1, infer=same_as_input, light=True)
@in_accumulator
def image_scaler(xp: ArrayModule, x: Array, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Array:
    check_layout("input", x.shape, ("batch", len(bias) or "channels", "height", "width"))
    return x * scale + along(xp.asarray(bias, dtype=x.dtype), 1, x.ndim) if bias else x * scale


@op("DynamicSlice", since=1, kind=Kind.VIEW, host=("starts", "ends", "axes"), infer=same_rank_as_input, varies=True)
def dynamic_slice(
    xp: ArrayModule, x: Array, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> Array:
    return slice_(xp, x, starts, ends, axes)
