"""QLinear operators, taken apart into the steps of their definitions."""

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.array.protocol import Array
from arrayort.graph.emitting import Emit, plus, standard, transposed
from arrayort.graph.ir import Node
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.operands import along
from arrayort.ops.quantized_products import centred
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
_ONE = np.ones((), FLOAT32)
_ON_TWO = ("QLinearAdd", "QLinearMul")
_ON_ONE = ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearAveragePool", "QLinearGlobalAveragePool")


def _operand(node: Node, position: int) -> Bytes | None:
    return bytes_of(*map(node.input, range(position, position + 3)))


def _result_steps(node: Node, position: int) -> Steps | None:
    return steps_of(node.outputs[0].dtype, node.input(position), node.input(position + 1))


def _right_steps(node: Node, channels: object) -> Steps | None:
    count = channels if isinstance(channels, int) else 1
    return steps_of(node.present_inputs[3].dtype, node.input(4), node.input(5), count)


def _requantized(sums: Emit, scale: Array, result: Steps) -> Emit:
    return standard("QuantizeLinear", standard("Mul", sums, np.asarray(scale / result.scale)), _ONE, result.zero_point)


@rules(Op("QLinearConv", name="node"))
def qlinear_convolution(node: Node) -> Outcome:
    filters = node.present_inputs[3]
    if (w := filters.constant) is None or w.ndim < 3:
        return Declined("its filters are not a constant of rank 3 or more")
    x, steps, result = _operand(node, 0), _right_steps(node, len(w)), _result_steps(node, 6)
    if x is None or steps is None or result is None:
        return UNKNOWN_STEPS
    if isinstance(bias := bias_of(node.input(8), INT32, len(w)), Declined):
        return bias
    if suits_floats(w):
        # The sums are whole already, but Round keeps the scale from being folded into the filters.
        image = standard("DequantizeLinear", x.data, _ONE, x.steps.zero_point)
        sums = standard(
            "Round", standard("Conv", image, centred(w, along(steps.zero_point, 0, w.ndim)), **node.attributes)
        )
    else:
        sums = sums_of("ConvInteger", x, filters, steps, **node.attributes)
    sums = plus(sums, None if bias is None else by_channel(bias, w))
    return _requantized(sums, by_channel(np.asarray(x.steps.scale * steps.scale), w), result)


@rules(Op("QLinearMatMul", name="node"))
def qlinear_product(node: Node) -> Outcome:
    b = node.present_inputs[3]
    columns = b.constant.shape[1] if b.constant is not None and b.rank == 2 else 1
    a, steps, result = _operand(node, 0), _right_steps(node, columns), _result_steps(node, 6)
    if a is None or steps is None or result is None:
        return UNKNOWN_STEPS
    return _requantized(sums_of("MatMulInteger", a, b, steps), a.steps.scale * steps.scale, result)


@rules(Op("QGemm", name="node", domain=CONTRIB_DOMAIN))
def qlinear_gemm(node: Node) -> Outcome:
    if (b := node.present_inputs[3].constant) is None or b.ndim != 2 or node.present_inputs[0].rank != 2:
        return Declined("it does not multiply a matrix by a constant one")
    b = b.T if node.attributes.get("transB") else b
    a, steps, result = _operand(node, 0), _right_steps(node, b.shape[1]), _result_steps(node, 7)
    gives_floats = node.input(7) is None and node.input(8) is None
    if a is None or steps is None or not (gives_floats or (result and node.input(8))):
        return UNKNOWN_STEPS
    if isinstance(bias := bias_of(node.input(6), INT32, b.shape[1]), Declined):
        return bias
    a = a._replace(data=transposed(a.data, 1, 0)) if node.attributes.get("transA") else a
    sums = plus(sums_of("MatMulInteger", a, b, steps), bias)
    scale = np.asarray(node.attributes.get("alpha", 1.0) * a.steps.scale * steps.scale)
    return standard("Mul", sums, scale) if result is None else _requantized(sums, scale, result)


@rules(Op((*_ON_ONE, *_ON_TWO, "QLinearConcat"), name="node", domain=CONTRIB_DOMAIN))
def qlinear_function(node: Node) -> Outcome:
    """The float operator of the same name, between DequantizeLinear and QuantizeLinear."""
    if node.op_type == "QLinearConcat":
        positions, result = range(2, len(node.inputs), 3), _result_steps(node, 0)
    else:
        positions = range(0, 6 if node.op_type in _ON_TWO else 3, 3)
        result = _result_steps(node, positions.stop)
    operands = [x.dequantized() for position in positions if (x := _operand(node, position))]
    if len(operands) < len(positions) or result is None:
        return UNKNOWN_STEPS
    attributes = dict(node.attributes)
    if attributes.pop("channels_last", 0) or attributes.pop("opset", 13) < 13:
        return Declined("it takes its axes otherwise than the float operator")
    if node.op_type == "QLinearConcat":  # Joining bytes moves a quarter as much.
        return standard("Concat", *[standard("QuantizeLinear", x, *result) for x in operands], **attributes)
    return standard("QuantizeLinear", standard(node.op_type.removeprefix("QLinear"), *operands, **attributes), *result)
