"""Derivatives of elementwise operators."""

from collections.abc import Callable
from functools import reduce
from math import inf, pi, sqrt
from operator import add

from arrayort.graph.derivatives.quantities import Quantity
from arrayort.graph.derivatives.rules import Step, rule, summed_to


def _sqrt(x: Quantity) -> Quantity:
    return x.apply("Sqrt")


def _gelu_slope(step: Step) -> Quantity:
    x = step.x
    if step.attribute("approximate") == "tanh":
        tanh = ((x * x * 0.044715 + 1) * x * sqrt(2 / pi)).apply("Tanh")
        return (tanh + 1 + x * (1 - tanh * tanh) * (x * x * (3 * 0.044715) + 1) * sqrt(2 / pi)) * 0.5
    return ((x * sqrt(0.5)).apply("Erf") + 1) * 0.5 + x * (x * x * -0.5).apply("Exp") / sqrt(2 * pi)


def _power_slope(step: Step) -> Quantity:
    """Where the result is constant, the general formulas would multiply 0 by an infinity."""
    base, exponent = step[0], step[1].apply("CastLike", step[0])
    if step.position == 0:
        return exponent * base.apply("Pow", exponent.apply("Equal", 0).where(exponent, exponent - 1))
    return step.y * base.apply("Equal", 0).where(base.like(1), base).apply("Log")


def _extreme_slope(step: Step) -> Quantity:
    """Inputs that tie share the gradient."""
    wins = [step[position].apply("Equal", step.y).where(step.y.like(1)) for position in range(len(step.inputs))]
    return wins[step.position] / reduce(add, wins)


def _clip_slope(step: Step) -> Quantity:
    x = step[0]
    low = step.optional(1) or x.like(step.attribute("min", -inf))
    high = step.optional(2) or x.like(step.attribute("max", inf))
    source = (x.apply("Max", low) > high).where(x.like(2), (x < low).where(x.like(1)))
    return source.apply("Equal", step.position).where(x.like(1))


def _prelu_slope(step: Step) -> Quantity:
    x = step[0]
    return (x < 0).where(x) if step.position else (x < 0).where(step[1], 1)


# The derivative of the output y with respect to the input x.
_UNARY_SLOPES: dict[str, Callable[[Step], Quantity]] = {
    "Abs": lambda s: s.x.apply("Sign"),
    "Acos": lambda s: -1 / _sqrt(1 - s.x * s.x),
    "Asin": lambda s: 1 / _sqrt(1 - s.x * s.x),
    "Atan": lambda s: 1 / (s.x * s.x + 1),
    "Cos": lambda s: -s.x.apply("Sin"),
    "Cosh": lambda s: s.x.apply("Sinh"),
    "Elu": lambda s: (s.x < 0).where(s.y + s.attribute("alpha", 1.0), 1),
    "Erf": lambda s: (-s.x * s.x).apply("Exp") * (2 / sqrt(pi)),
    "Exp": lambda s: s.y,
    "Gelu": _gelu_slope,
    "LeakyRelu": lambda s: (s.x > 0).where(s.x.like(1), s.attribute("alpha", 0.01)),
    "Log": lambda s: 1 / s.x,
    "Neg": lambda s: s.x.like(-1),
    "Reciprocal": lambda s: -s.y * s.y,
    "Relu": lambda s: (s.x > 0).where(s.x.like(1)),
    "Sigmoid": lambda s: s.y * (1 - s.y),
    "Sin": lambda s: s.x.apply("Cos"),
    "Sinh": lambda s: s.x.apply("Cosh"),
    "Softplus": lambda s: s.x.apply("Sigmoid"),
    "Softsign": lambda s: (s.x.apply("Abs") + 1).apply("Pow", -2),
    "Sqrt": lambda s: 0.5 / s.y,
    "Tan": lambda s: s.y * s.y + 1,
    "Tanh": lambda s: 1 - s.y * s.y,
    **dict.fromkeys(("Ceil", "Floor", "Round", "Sign"), lambda s: s.x.like(0)),
}
_BROADCASTING_SLOPES: dict[str, Callable[[Step], Quantity]] = {
    "Clip": _clip_slope,
    "Div": lambda s: (-s.y if s.position else s.y.like(1)) / s[1],
    "Max": _extreme_slope,
    "Mean": lambda s: s.y.like(1 / len(s.inputs)),
    "Min": _extreme_slope,
    "Mul": lambda s: s[1 - s.position],
    "Pow": _power_slope,
    "PRelu": _prelu_slope,
    "Sub": lambda s: s.y.like(-1 if s.position else 1),
}


@rule(*_UNARY_SLOPES)
def _unary(step: Step) -> Quantity:
    return step.gradient * _UNARY_SLOPES[step.node.op_type](step)


@rule(*_BROADCASTING_SLOPES)
def _broadcasting(step: Step) -> Quantity:
    share = summed_to(step.gradient * _BROADCASTING_SLOPES[step.node.op_type](step), step.x)
    # Pow's exponent may have a type of its own.
    return share if share.value.dtype == step.x.value.dtype else share.apply("CastLike", step.x)


@rule("Add", "Expand", "Sum")
def _copied(step: Step) -> Quantity:
    return summed_to(step.gradient, step.x)


@rule("Where")
def _selected(step: Step) -> Quantity:
    chosen = step[0] if step.position == 1 else step[0].apply("Not")
    return summed_to(chosen.where(step.gradient), step.x)


@rule("Cast", "CastLike", "Identity")
def _converted(step: Step) -> Quantity:
    return step.x.filled(0) if step.position else step.gradient.apply("CastLike", step.x)
