"""Rules that change results by more than rounding, and so apply only if a session enables them."""

from arrayort.array.dtypes import FLOAT_TYPES
from arrayort.graph.emitting import Emit, standard
from arrayort.graph.ir import Node, Value
from arrayort.optimize.patterns import OneOf, Op, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

X = Var("x")


@fusion(OneOf(Op("Gelu", X, name="node"), Op("Gelu", X, name="node", domain="com.microsoft")), opt_in=True)
def approximate_gelu(x: Value, node: Node) -> Outcome:
    if node.attributes.get("approximate") == "tanh":
        return Declined("it is the approximation already")
    return standard("Gelu", x, approximate="tanh")


@fusion(Op("DequantizeLinear", Op("QuantizeLinear", X, name="narrowing"), name="widening"), opt_in=True)
def dropped_round_trip(x: Value, narrowing: Node, widening: Node) -> Outcome:
    if x.dtype is None or x.dtype != widening.outputs[0].dtype:
        return Declined("it is not known to end in the type that it starts from")
    if not all(_is_same_number(narrowing.input(position), widening.input(position)) for position in (1, 2)):
        return Declined("the two nodes do not have the same single scale and zero point")
    return x


def _is_same_number(a: Value | None, b: Value | None) -> bool:
    if a is None or b is None:
        return a is b
    if a.constant is None or b.constant is None:
        return False
    return a.constant.size == b.constant.size == 1 and a.constant.item() == b.constant.item()


@fusion(Op("Cast", Op("Cast", X, name="first"), name="second"), opt_in=True)
def dropped_float_cast(x: Value, first: Node, second: Node) -> Outcome:
    if x.dtype not in FLOAT_TYPES or first.outputs[0].dtype not in FLOAT_TYPES:
        return Declined("the first Cast does more than round a float")
    return Emit.like(second, x)
