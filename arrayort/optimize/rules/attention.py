"""Scaled dot-product attention, with its masks, as one DotProductAttention."""

from math import inf, prod

import numpy as np

from arrayort.array.dtypes import FLOAT32, accumulator
from arrayort.graph.emitting import Emit, Operand
from arrayort.graph.ir import Node, Value
from arrayort.ops.registry import FUSED_DOMAIN
from arrayort.optimize.patterns import Again, OneOf, Op, Pattern, Scalar, Var, exactly
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

_FLOAT32_RANGE = np.finfo(np.float32)


def _scaled(pattern: Pattern, name: str) -> Pattern:
    return OneOf(Op("Mul", pattern, Scalar(f"{name}_factor")), Op("Div", pattern, Scalar(f"{name}_divisor")), pattern)


def _filled(pattern: Pattern) -> Pattern:
    return OneOf(Op("Where", Var("keep"), pattern, Scalar("fill")), Op("Where", Var("drop"), Scalar("fill"), pattern))


_PRODUCT = Op("MatMul", _scaled(Var("query"), "query"), _scaled(Var("key_t"), "key"))
# A scale that the model computes from the query's shape stays a tensor in a TorchScript export.
_SCORES = OneOf(_scaled(_PRODUCT, "score"), Op(("Mul", "Div"), _PRODUCT, Var("late_scale"), name="scaling"))
_MASKED = OneOf(
    Op("Add", OneOf(_filled(_SCORES), _SCORES), Var("bias")),
    _filled(OneOf(Op("Add", _SCORES, Var("kept_bias")), _SCORES)),
    _SCORES,
)
_SOFTMAX = Op("Softmax", _MASKED, name="softmax")
_PROBABILITIES = OneOf(_SOFTMAX, Op("Where", Op("IsNaN", _SOFTMAX), exactly(0), Again("softmax"), name="nan_guard"))


@fusion(Op("MatMul", _PROBABILITIES, Var("value")))
def attention(
    query: Value,
    key_t: Value,
    value: Value,
    softmax: Node,
    *,
    late_scale: Value | None = None,
    scaling: Node | None = None,
    keep: Value | None = None,
    drop: Value | None = None,
    fill: float = -inf,
    bias: Operand = None,
    kept_bias: Value | None = None,
    nan_guard: Node | None = None,
    **scalars: float,
) -> Outcome:
    if any(x.dtype is None or accumulator(x.dtype) != FLOAT32 or (x.rank or 0) < 2 for x in (query, key_t, value)):
        return Declined("query, key and value are not all known to be matrices of float32 or a narrower float")
    if not _is_over_last_axis(softmax):
        return Declined("the Softmax may not be over the last axis")
    divisor = prod(number for name, number in scalars.items() if name.endswith("divisor"))
    scale = prod(number for name, number in scalars.items() if name.endswith("factor")) / divisor if divisor else inf
    if not float(_FLOAT32_RANGE.tiny) <= abs(scale) <= float(_FLOAT32_RANGE.max):
        return Declined(f"the scale {scale} is outside the normal range of float32")
    scaled_query: Operand = query
    if scaling is not None and late_scale is not None:
        if late_scale.shape is None or any(size != 1 for size in late_scale.shape):
            return Declined(f"the scores are scaled by a tensor of shape {late_scale.shape}")
        scaled_query = Emit.like(scaling, query, late_scale)
    if kept_bias is not None:
        # This bias was added before the fill, so it must not reach the filled places.
        zero = np.zeros((), query.dtype)
        branches = (keep, kept_bias, zero) if drop is None else (drop, zero, kept_bias)
        bias = Emit("Where", *branches, opset=16)
    return Emit(
        "DotProductAttention",
        *(scaled_query, key_t, value, bias, keep or drop),
        opset=1,
        domain=FUSED_DOMAIN,
        scale=float(scale),
        fill=fill,
        invert_keep=int(drop is not None),
        nan_to_zero=int(nan_guard is not None),
    )


def _is_over_last_axis(softmax: Node) -> bool:
    """Over the last axis, the old and the new meaning of Softmax agree."""
    axis, rank = softmax.attributes.get("axis", -1 if softmax.opset >= 13 else 1), softmax.present_inputs[0].rank
    return axis == -1 or (rank is not None and axis == rank - 1)
