"""The forms that opsets 6 and 7 replaced, each as a call of its successor.

Rewrites and tuned kernels know only the later meanings, so they leave nodes before opset 7 alone.
"""

from collections.abc import Callable, Sequence
from typing import Any

from onnx import TensorProto

from arrayort.array.dtypes import from_onnx
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.errors import Fail
from arrayort.ops import activation, arithmetic, logic, movement, normalization, padding, views  # noqa: F401
from arrayort.ops.cast import convert
from arrayort.ops.checks.arguments import check_choice, scalar, vector, whole
from arrayort.ops.checks.axes import checked_axis
from arrayort.ops.checks.broadcast import legacy_aligned
from arrayort.ops.matmul import gemm
from arrayort.ops.random import dropout_with_typed_mask
from arrayort.ops.registry import Type, find, op
from arrayort.ops.resize import resize_from_origin

# Their first versions differ only in `consumed_inputs`, a hint about memory that does not change a result.
_HINTED = "Abs Ceil Clip Elu Exp Floor HardSigmoid InstanceNormalization LeakyRelu Log Max Mean Min Neg Reciprocal Relu"
_HINTED += " Sigmoid Sqrt Sum Tanh"
_BROADCASTING = "Add And Div Equal Greater Less Mul Or Pow Sub Xor"


def _successor(op_type: str) -> Callable[..., Array]:
    definition = find("", op_type, 7)
    assert definition is not None
    return definition.function


def _define_hinted(op_type: str, successor: Callable[..., Any], **defaults: float) -> None:
    @op(op_type, since=1)
    def hinted(xp: ArrayModule, *inputs: Array, consumed_inputs: Sequence[int] = (), **attributes: Any) -> Array:
        return successor(xp, *inputs, **(defaults | attributes))


def _define_broadcasting(op_type: str, successor: Callable[..., Array]) -> None:
    @op(op_type, since=1)
    def broadcasting(
        xp: ArrayModule,
        a: Array,
        b: Array,
        *,
        axis: int | None = None,
        broadcast: int = 0,
        consumed_inputs: Sequence[int] = (),
    ) -> Array:
        return successor(xp, a, b.reshape(legacy_aligned(a.shape, b.shape, broadcast, axis)))


for _op_type in _HINTED.split():
    _define_hinted(_op_type, _successor(_op_type))
_define_hinted("Selu", activation.selu, alpha=1.6732, gamma=1.0507)
for _op_type in _BROADCASTING.split():
    _define_broadcasting(_op_type, _successor(_op_type))


@op("PRelu", since=1)
def prelu(xp: ArrayModule, x: Array, slope: Array, *, consumed_inputs: Sequence[int] = ()) -> Array:
    """A vector has one slope for each channel."""
    axis = 1 if slope.ndim == 1 and x.ndim > 1 else None
    return activation.prelu(xp, x, slope.reshape(legacy_aligned(x.shape, slope.shape, 1, axis)))


@op("Gemm", since=1)
def gemm_with_flag(xp: ArrayModule, a: Array, b: Array, c: Array, *, broadcast: int = 0, **attributes: Any) -> Array:
    """C broadcasts whatever the flag says, since exporters left it out."""
    return gemm(xp, a, b, c, **attributes)


@op("BatchNormalization", since=1)
def batch_norm(
    xp: ArrayModule,
    *inputs: Array,
    is_test: int = 0,
    consumed_inputs: Sequence[int] = (),
    output_count: int,
    **attributes: Any,
) -> tuple[Array, ...]:
    """As in opset 7, further outputs ask for training."""
    if is_test and output_count > 1:
        raise Fail(f"is_test gives one output, but the node has {output_count}")
    return normalization.batch_norm_by_outputs(xp, *inputs, output_count=output_count, **attributes)


@op("Dropout", since=1)
def dropout(
    xp: ArrayModule,
    x: Array,
    *,
    ratio: float = 0.5,
    is_test: int = 0,
    consumed_inputs: Sequence[int] = (),
    output_count: int,
) -> tuple[Array, ...]:
    """As in opset 7, nothing is dropped: models for inference were exported without `is_test`."""
    return dropout_with_typed_mask(xp, x, output_count=output_count)


def _named_dtype(name: str) -> DType:
    check_choice("to", name, TensorProto.DataType.keys())
    return from_onnx(TensorProto.DataType.Value(name))


@op("Cast", since=1, infer=lambda inputs, attributes: [Type(_named_dtype(attributes["to"]), inputs[0].shape)])
def cast(xp: ArrayModule, x: Array, *, to: str) -> Array:
    return convert(xp, x, _named_dtype(to))


@op("Concat", since=1)
def concat(xp: ArrayModule, *parts: Array, axis: int = 1) -> Array:
    return movement.concat(xp, *parts, axis=axis)


@op("Split", since=1, host=("sizes",))
def split_(
    xp: ArrayModule,
    x: Array,
    sizes: Sequence[float] | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] | None = None,
    output_count: int,
) -> tuple[Array, ...]:
    """As an input, the sizes have the type of `x`."""
    parts = split if sizes is None else [whole("a size", size) for size in vector("split", sizes)]
    return views.split_(xp, x, parts, axis=axis, output_count=output_count)


@op("Reshape", since=1)
def reshape(xp: ArrayModule, x: Array, *, shape: Sequence[int] = (), consumed_inputs: Sequence[int] = ()) -> Array:
    return views.reshape(xp, x, shape)


@op("Pad", since=1)
def pad(xp: ArrayModule, x: Array, *, paddings: Sequence[int], mode: str = "constant", value: float = 0.0) -> Array:
    return padding.pad(xp, x, paddings, value, mode=mode)


@op("Tile", since=1, host=("tiles", "axis"))
def tile(xp: ArrayModule, x: Array, tiles: float, axis: float) -> Array:
    repeats = [1] * x.ndim
    repeats[checked_axis(whole("axis", scalar("axis", axis)), x.ndim)] = whole("tiles", scalar("tiles", tiles))
    return movement.tile(xp, x, repeats)


@op("Upsample", since=1)
def upsample(xp: ArrayModule, x: Array, *, height_scale: float, width_scale: float, mode: str = "nearest") -> Array:
    return resize_from_origin(xp, x, [1, 1, height_scale, width_scale], mode=mode.replace("bilinear", "linear"))
