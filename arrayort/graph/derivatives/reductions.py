"""Derivatives of reductions, and of the operators that normalise by a reduction."""

from collections.abc import Callable

from arrayort.graph.derivatives.quantities import Quantity
from arrayort.graph.derivatives.rules import Step, rule, summed_to

_SOFTMAX_ALONG_AXIS_SINCE = 13


def _mean_slope(x: Quantity, y: Quantity) -> Quantity:
    return (1 / (x.apply("Size") / y.apply("Size").apply("Max", 1)).apply("CastLike", x)).apply("Expand", x.shape)


def _extreme_slope(x: Quantity, y: Quantity) -> Quantity:
    """Elements that tie share the gradient."""
    wins = x.apply("Equal", y).where(x.like(1))
    return wins / summed_to(wins, y)


# The derivative of y with respect to each element of x. Here y has kept the reduced axes.
_SLOPES: dict[str, Callable[[Quantity, Quantity], Quantity]] = {
    "GlobalAveragePool": _mean_slope,
    "GlobalMaxPool": _extreme_slope,
    "ReduceL1": lambda x, y: x.apply("Sign"),
    "ReduceL2": lambda x, y: x / (y > 0).where(y, 1),
    "ReduceLogSumExp": lambda x, y: (x - y).apply("Exp"),
    "ReduceMax": _extreme_slope,
    "ReduceMean": _mean_slope,
    "ReduceMin": _extreme_slope,
    "ReduceSum": lambda x, y: x.filled(1),
    "ReduceSumSquare": lambda x, y: x * 2,
}


@rule(*_SLOPES)
def _reduction(step: Step) -> Quantity:
    kept = step.y if step.attribute("keepdims", 1) else step.again(step.inputs, keepdims=1)
    return step.gradient.reshape(kept.shape) * _SLOPES[step.node.op_type](step.x, kept)


def through_log_softmax(gradient: Quantity, probabilities: Quantity, axis: int) -> Quantity:
    return gradient - probabilities * gradient.apply("ReduceSum", [axis])


@rule("LogSoftmax", "Softmax")
def _softmax(step: Step) -> Quantity:
    gradient, y, axis = step.gradient, step.y, step.attribute("axis", -1)
    if step.node.opset < _SOFTMAX_ALONG_AXIS_SINCE:
        gradient, y = (quantity.apply("Flatten", axis=step.attribute("axis", 1)) for quantity in (gradient, y))
        axis = 1
    if step.node.op_type == "Softmax":
        return through_log_softmax(gradient * y, y, axis).reshape(step.x.shape)
    return through_log_softmax(gradient, y.apply("Exp"), axis).reshape(step.x.shape)


@rule("LayerNormalization")
def _layer_normalization(step: Step) -> Quantity:
    if step.position == 2:
        return summed_to(step.gradient, step.x)

    def as_rows(quantity: Quantity) -> Quantity:
        return quantity.apply("Flatten", axis=step.attribute("axis", -1))

    def mean(rows: Quantity) -> Quantity:
        return rows.apply("ReduceMean", [1])

    centred = (rows := as_rows(step[0])) - mean(rows)
    deviation = (mean(centred * centred) + step.attribute("epsilon", 1e-5)).apply("Sqrt")
    normal = centred / deviation
    if step.position == 1:
        return summed_to(step.gradient * normal.reshape(step.y.shape), step.x)
    scaled = as_rows(step.gradient * step[1])
    return ((scaled - mean(scaled) - normal * mean(scaled * normal)) / deviation).reshape(step.x.shape)
