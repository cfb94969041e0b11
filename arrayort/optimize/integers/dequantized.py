"""The QDQ form, in which float products read their operands through DequantizeLinear."""

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT8, UINT8
from arrayort.array.protocol import Array
from arrayort.graph.emitting import plus, standard
from arrayort.graph.ir import Node, Value
from arrayort.optimize.integers.operands import (
    UNKNOWN_STEPS,
    Bytes,
    Steps,
    bias_of,
    by_channel,
    bytes_of,
    steps_of,
    suits_floats,
    sums_of,
)
from arrayort.optimize.patterns import Op
from arrayort.optimize.rewriting import Declined, Outcome, RuleSet

rules = RuleSet()
_DEEPEST = 2**31 // 255**2  # In a deeper product, int32 sums could overflow where floats do not.


def gives_weights(node: Node) -> bool:
    return (
        node.op_type == "DequantizeLinear"
        and node.present_inputs[0].dtype in (INT8, UINT8)
        and any(user.op_type in ("Conv", "Gemm", "MatMul") for user in node.outputs[0].users)
    )


def _dequantizer(value: Value) -> Node | None:
    node = value.producer
    if node is None or node.op_type != "DequantizeLinear" or node.definition.is_custom or value.dtype != FLOAT32:
        return None
    return None if node.attributes.get("block_size") else node


def _activations(value: Value) -> Bytes | None:
    node = _dequantizer(value)
    return None if node is None else bytes_of(*map(node.input, range(3)))


def _weights(value: Value, axis: int) -> tuple[Value, Array, Steps] | None:
    """The quantised weights behind `value`. The scale may vary only along `axis`, the axis of the result's channels."""
    if (node := _dequantizer(value)) is None or (w := node.present_inputs[0].constant) is None or w.ndim < 2:
        return None
    channels = w.shape[axis] if node.attributes.get("axis", 1) in (axis, axis - w.ndim) else 1
    steps = steps_of(w.dtype, node.input(1), node.input(2), channels)
    if steps is None or not 0 < w.size <= _DEEPEST * w.shape[axis]:
        return None
    if node.input(2) and steps.scale.shape != steps.zero_point.shape:
        return None
    return node.present_inputs[0], w, steps


@rules(Op("Conv", name="node"))
def integer_convolution(node: Node) -> Outcome:
    x, weights = _activations(node.present_inputs[0]), _weights(node.present_inputs[1], 0)
    if x is None or weights is None:
        return UNKNOWN_STEPS
    filters, w, steps = weights
    if node.attributes.get("group", 1) != 1 or suits_floats(w):
        return Declined("floats are as quick for so few channels")
    if isinstance(bias := bias_of(node.input(2), FLOAT32, len(w)), Declined):
        return bias
    sums = sums_of("ConvInteger", x, filters, steps, **node.attributes)
    scaled = standard("Mul", sums, by_channel(np.asarray(x.steps.scale * steps.scale), w))
    return plus(scaled, None if bias is None else by_channel(bias, w))


@rules(Op(("MatMul", "Gemm"), name="node"))
def integer_product(node: Node) -> Outcome:
    attributes, (left, right), bias = node.attributes, node.present_inputs[:2], node.input(2)
    axis = 0 if attributes.get("transB") else 1
    a, weights = _activations(left), _weights(right, axis)
    if a is None or weights is None or right.rank != 2:
        return UNKNOWN_STEPS
    b, w, steps = weights
    is_plain = left.rank == 2 and not attributes.get("transA") and attributes.get("beta", 1) == 1
    if node.op_type == "Gemm" and not (
        is_plain and (bias is None or bias.shape in ((w.shape[axis],), (1, w.shape[axis])))
    ):
        return Declined("it is not a matrix times the weights, plus a vector")
    sums = sums_of("MatMulInteger", a, b if axis else w.T, steps)
    return plus(standard("Mul", sums, np.asarray(attributes.get("alpha", 1.0) * a.steps.scale * steps.scale)), bias)
