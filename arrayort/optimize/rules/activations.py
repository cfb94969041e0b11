"""Gelu from its parts, and activations moved next to the product that they follow."""

from math import pi, sqrt

from arrayort.array.dtypes import FLOAT32
from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.optimize.facts import is_made_by
from arrayort.optimize.patterns import OneOf, Op, Pattern, Var, about, exactly, product
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

X = Var("x")
_CUBIC, _SLOPE = about(0.044715), about(sqrt(2 / pi))
_ACTIVATIONS = (
    "Clip",
    "Elu",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Mish",
    "Relu",
    "Sigmoid",
    "Softplus",
    "Tanh",
)


def _gated(curve: Pattern) -> Pattern:
    """x * (1 + curve) / 2."""
    half, one_plus = exactly(0.5), Op("Add", curve, exactly(1))
    return OneOf(
        product(one_plus, half, X),
        Op("Mul", X, Op("Add", Op("Mul", curve, half), half)),
        Op("Div", Op("Mul", one_plus, X), exactly(2)),
        Op("Mul", Op("Div", X, exactly(2)), one_plus),
        Op("Mul", Op("Div", one_plus, exactly(2)), X),
    )


def _cubic_term(power: int) -> Pattern:
    """0.044715 * x ** power."""
    return OneOf(Op("Mul", _CUBIC, Op("Pow", X, exactly(power))), product(_CUBIC, *[X] * power))


def _gelu(x: Value, approximate: str) -> Outcome:
    if x.dtype != FLOAT32:
        return Declined(f"the constants are matched to the precision of float32, not {x.dtype}")
    return Emit("Gelu", x, opset=20, approximate=approximate)


@fusion(_gated(Op("Erf", OneOf(Op("Div", X, about(sqrt(2))), Op("Mul", X, about(sqrt(0.5)))))))
def gelu_erf(x: Value) -> Outcome:
    return _gelu(x, "none")


_TANH_ARGUMENT = OneOf(
    Op("Mul", _SLOPE, Op("Add", X, _cubic_term(3))),
    product(_SLOPE, X, Op("Add", exactly(1), _cubic_term(2))),
)


@fusion(_gated(Op("Tanh", _TANH_ARGUMENT)))
def gelu_tanh(x: Value) -> Outcome:
    return _gelu(x, "tanh")


@fusion(Op(_ACTIVATIONS, Op("Reshape", X, Var("shape"), name="reshape"), name="activation"))
def activation_before_reshape(x: Value, shape: Value, reshape: Node, activation: Node) -> Outcome:
    """Next to the product, a provider can apply the activation to each tile as it is finished."""
    if not is_made_by(x, "Gemm", "MatMul"):
        return Declined("the Reshape does not follow a product")
    return Emit.like(reshape, Emit.like(activation, x, *activation.inputs[1:]), shape)
