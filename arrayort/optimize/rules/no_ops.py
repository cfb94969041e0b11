"""Nodes that have no effect on the result."""

import sys

from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.optimize.facts import integers, slices
from arrayort.optimize.patterns import OneOf, Op, Var, exactly
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import simplification

X = Var("x")


@simplification(Op("Identity", X))
def identity(x: Value) -> Outcome:
    return x


@simplification(Op(("Cast", "CastLike"), X, name="cast"))
def cast_to_same_type(x: Value, cast: Node) -> Outcome:
    target = cast.outputs[0].dtype
    if x.dtype is None or target is None or x.dtype != target:
        return Declined(f"it casts {x.dtype} to {target}")
    if target.name.startswith("float8"):
        return Declined(f"a cast to {target} may saturate infinities")
    return x


@simplification(Op("Dropout", X, name="dropout"))
def inference_dropout(x: Value, dropout: Node) -> Outcome:
    training = dropout.input(2)
    if training is not None and (training.constant is None or training.constant.any()):
        return Declined("it may be in training mode")
    return x


# Adding zero is missing because it turns -0.0 into 0.0.
@simplification(Op(("Mul", "Div", "Pow", "And"), X, exactly(1)))
def neutral_operand(x: Value) -> Outcome:
    return x


@simplification(Op("Slice", X, name="node"))
def whole_slice(x: Value, node: Node) -> Outcome:
    cuts = slices(node)
    if cuts is None or x.shape is None:
        return Declined("its bounds or the rank are unknown")
    for axis, cut in cuts.items():
        if not -len(x.shape) <= axis < len(x.shape):
            return Declined(f"axis {axis} is out of range")
        size = known if isinstance(known := x.shape[axis], int) else sys.maxsize
        if cut.indices(size) != (0, size, 1):
            return Declined(f"it may cut axis {axis}")
    return x


@simplification(Op("Pad", X, name="pad"))
def zero_pad(x: Value, pad: Node) -> Outcome:
    pads = integers(pad, "pads", 1)
    return Declined(f"the pads are {pads}") if pads is None or any(pads) else x


@simplification(Op(("Concat", "Max", "Min", "Sum"), X, name="node"))
def single_operand(x: Value, node: Node) -> Outcome:
    return x if len(node.inputs) == 1 else Declined(f"it has {len(node.inputs)} operands")


# PyTorch's `x.masked_fill(mask.expand_as(x), fill)`, in which the Shape would keep `x` from being fused away.
_MASK = Op("Expand", Var("mask"), Op("Shape", X, name="shape"))


@simplification(
    OneOf(Op("Where", _MASK, Var("fill"), X, name="where"), Op("Where", _MASK, X, Var("fill"), name="where"))
)
def expanded_condition(mask: Value, x: Value, fill: Value, shape: Node, where: Node) -> Outcome:
    if shape.attributes.get("start", 0) != 0 or "end" in shape.attributes:
        return Declined("the condition is expanded to part of the shape")
    return Emit.like(where, mask, *where.inputs[1:])
