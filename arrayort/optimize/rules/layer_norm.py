"""LayerNormalization from its parts. The rules in `affine` then fold in its scale and bias."""

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.optimize.facts import integers
from arrayort.optimize.patterns import OneOf, Op, Pattern, Scalar, Var, exactly
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

# tf2onnx writes a mean over all axes after the second as pooling.
_MEANS = ("ReduceMean", "GlobalAveragePool")

X = Var("x")
_MEAN = Op(_MEANS, X, name="mean")
_CENTRED = Op("Sub", X, _MEAN)
_SQUARE = OneOf(Op("Pow", _CENTRED, exactly(2)), Op("Mul", _CENTRED, _CENTRED))
_VARIANCE = Op("Add", Op(_MEANS, _SQUARE, name="variance"), Scalar("epsilon"))
_DEVIATION = OneOf(Op("Sqrt", _VARIANCE), Op("Pow", _VARIANCE, exactly(0.5)))
_INVERSE = OneOf(Op("Reciprocal", _DEVIATION), Op("Div", exactly(1), _DEVIATION), Op("Pow", _VARIANCE, exactly(-0.5)))


@fusion(OneOf(Op("Div", _CENTRED, _DEVIATION), Op("Mul", _CENTRED, _INVERSE)))
def layer_norm(x: Value, mean: Node, variance: Node, epsilon: float) -> Outcome:
    if x.dtype != FLOAT32:
        return Declined(f"LayerNormalization computes in float32, not in {x.dtype}")
    axis = _first_trailing_axis(mean, x.rank)
    if axis is None or axis != _first_trailing_axis(variance, x.rank):
        return Declined("the means are not both over the same last axes, with their dimensions kept")
    # A scale of one element would broadcast, but kernels are tuned for a scale of the normalised axes' shape.
    normalised = [size if isinstance(size, int) else 1 for size in (x.shape or [None] * -axis)[axis:]]
    ones = np.broadcast_to(np.float32(1), normalised)
    return Emit("LayerNormalization", x, ones, opset=17, axis=axis, epsilon=epsilon)


def _distributed(factor: Pattern) -> Pattern:
    return Op("Add", Op("Mul", X, factor), Op("Sub", Var("bias"), Op("Mul", _MEAN, factor)))


@fusion(OneOf(_distributed(Op("Mul", _INVERSE, Var("scale"))), _distributed(_INVERSE)))
def distributed_layer_norm(
    x: Value, mean: Node, variance: Node, epsilon: float, bias: Value, scale: Value | None = None
) -> Outcome:
    """TensorFlow's spelling: x * k + (bias - mean * k), where k = scale / deviation."""
    normalised = layer_norm(x, mean, variance, epsilon)
    if not isinstance(normalised, Emit):
        return normalised
    scaled = normalised if scale is None else Emit("Mul", normalised, scale, opset=14)
    return Emit("Add", scaled, bias, opset=14)


def _first_trailing_axis(mean: Node, rank: int | None) -> int | None:
    """-n if `mean` reduces the last n axes and keeps their dimensions."""
    if mean.op_type == "GlobalAveragePool":
        return 2 - rank if rank is not None and rank > 2 else None
    axes = integers(mean, "axes", 1)
    if not axes or not mean.attributes.get("keepdims", 1) or (rank is not None and len(axes) > rank):
        return None
    from_end = sorted(axis - rank if rank is not None and axis >= 0 else axis for axis in axes)
    return -len(axes) if from_end == list(range(-len(axes), 0)) else None
