"""ONNX Runtime's fused layers and quantised products, as the standard operators that providers have kernels for."""

import numpy as np

from arrayort.array.dtypes import FLOAT32, UINT8, to_onnx
from arrayort.array.host import HOST
from arrayort.errors import ERRORS
from arrayort.graph.emitting import Emit, Operand, plus, standard
from arrayort.graph.ir import Node, Value
from arrayort.ops.checks.fused_products import Activation, fused_activation
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.contrib.fused import order_of
from arrayort.ops.contrib.normalization import FUSED_EPSILON
from arrayort.ops.contrib.packed_weights import check_packed_weights, dequantized_matrix
from arrayort.optimize.patterns import Constant, Op, Pattern, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

X, W = Var("x"), Var("w")
NOT_FLOAT32 = Declined("the parts would each round a type that is not float32")


def contrib_op(op_types: str | tuple[str, ...], *inputs: Pattern) -> Pattern:
    """Binds the node as `node`."""
    return Op(op_types, *inputs, name="node", domain=CONTRIB_DOMAIN)


def last_size(value: Value) -> int | None:
    return value.shape[-1] if value.shape and isinstance(value.shape[-1], int) else None


def _misfit(x: Value, *vectors: Value | None) -> Declined | None:
    """Declines unless each vector matches the last axis of `x`: an Add would broadcast what the fused node refuses."""
    for vector in vectors:
        if vector is not None and (x.rank == 0 or vector.rank != 1 or last_size(x) not in (None, last_size(vector))):
            return Declined(f"'{vector.name}' may not be a vector along the last axis of '{x.name}'")
    return None


@fusion(contrib_op(("BiasGelu", "FastGelu"), X))
def unfused_gelu(x: Value, node: Node) -> Outcome:
    if x.dtype != FLOAT32:
        return NOT_FLOAT32
    bias, approximate = node.input(1), "tanh" if node.op_type == "FastGelu" else "none"
    return _misfit(x, bias) or standard(
        "Gelu", x if bias is None else standard("Add", x, bias), approximate=approximate
    )


@fusion(contrib_op(("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"), X, Var("skip"), Var("gamma")))
def unfused_skip_layer_norm(x: Value, skip: Value, gamma: Value, node: Node) -> Outcome:
    if x.dtype != FLOAT32:
        return NOT_FLOAT32
    if x.rank not in (2, 3) or skip.rank not in (2, x.rank):
        return Declined(f"the input and the skip have ranks {x.rank} and {skip.rank}")
    is_centred, epsilon = node.op_type == "SkipLayerNormalization", node.attributes.get("epsilon", FUSED_EPSILON)
    beta, bias = (node.input(3), node.input(4)) if is_centred else (None, node.input(3))
    # The bias goes first, next to the product that usually makes the input.
    total = standard("Add", x if bias is None else standard("Add", x, bias), skip)
    if is_centred:
        y = standard("LayerNormalization", total, gamma, beta, epsilon=epsilon)
    else:
        y = Emit("RMSNormalization", total, gamma, opset=23, domain="", epsilon=epsilon)
    return _misfit(x, gamma, beta, bias) or ({0: y, 3: total} if len(node.outputs) > 3 else y)


@fusion(contrib_op("FusedMatMul", X, W))
def unfused_matmul(x: Value, w: Value, node: Node) -> Outcome:
    if x.dtype != FLOAT32:
        return NOT_FLOAT32
    operands: list[Operand] = []
    for name, operand in (("A", x), ("B", w)):
        if not (node.attributes.get(f"trans{name}") or node.attributes.get(f"transBatch{name}")):
            operands.append(operand)
        elif not operand.rank:
            return Declined(f"{name} is transposed, and its rank is {operand.rank}")
        elif operand.constant is None:
            operands.append(standard("Transpose", operand, perm=order_of(name, operand.rank, node.attributes)))
        else:
            operands.append(operand.constant.transpose(order_of(name, operand.rank, node.attributes)))
    product, alpha = standard("MatMul", *operands), node.attributes.get("alpha", 1.0)
    return product if alpha == 1 else standard("Mul", product, np.array(alpha, FLOAT32))


@fusion(contrib_op(("FusedConv", "FusedGemm"), X, W))
def unfused_activation(x: Value, w: Value, node: Node) -> Outcome:
    if x.dtype != FLOAT32:
        return NOT_FLOAT32
    own = {name: value for name, value in node.attributes.items() if not name.startswith("activation")}
    named = {name: node.attributes.get(f"activation_{name}") for name in ("alpha", "beta", "gamma")}
    try:
        after = fused_activation(
            node.attributes.get("activation"), node.attributes.get("activation_params", ()), **named
        )
    except ERRORS as error:
        return Declined(str(error))
    return _activated(
        plus(standard(node.op_type.removeprefix("Fused"), x, w, node.input(2), **own), node.input(3)), after
    )


def _activated(y: Emit, activation: Activation | None) -> Emit:
    return (
        y
        if activation is None
        else Emit(activation.op_type, y, opset=activation.opset, domain="", **activation.attributes)
    )


def _scaled_integer_product(operands: list[Operand], a_scale: Operand, b_scale: Value, bias: Value | None) -> Emit:
    sums = standard("Cast", standard("MatMulInteger", *operands), to=to_onnx(FLOAT32))
    return plus(standard("Mul", sums, standard("Mul", a_scale, b_scale)), bias)


@fusion(contrib_op("MatMulIntegerToFloat", X, W, Var("a_scale"), Var("b_scale")))
def unfused_integer_product(x: Value, w: Value, a_scale: Value, b_scale: Value, node: Node) -> Outcome:
    if a_scale.dtype != FLOAT32:
        return NOT_FLOAT32
    return _matrix_misfit(w, node.input(6)) or _scaled_integer_product(
        [x, w, node.input(4), node.input(5)], a_scale, b_scale, node.input(6)
    )


@fusion(contrib_op("DynamicQuantizeMatMul", X, W, Var("b_scale")))
def unfused_dynamic_product(x: Value, w: Value, b_scale: Value, node: Node) -> Outcome:
    steps, scale, zero_point = standard("DynamicQuantizeLinear", x).results(3)
    return _matrix_misfit(w, node.input(4)) or _scaled_integer_product(
        [steps, w, zero_point, node.input(3)], scale, b_scale, node.input(4)
    )


def _matrix_misfit(w: Value, bias: Value | None) -> Declined | None:
    return _misfit(w, bias) if (w.rank or 0) > 1 else Declined(f"B has rank {w.rank}")


_PACKED_PRODUCT = contrib_op("MatMulNBits", X, Constant("w"), Constant("scales"))


@fusion(_PACKED_PRODUCT)
def widened_packed_product(x: Value, w: Value, scales: Value, node: Node) -> Outcome:
    """Casts the inputs of MatMulNBits to float32, in which the operator computes anyway."""
    if x.dtype is None or x.dtype == FLOAT32:
        return Declined("A is not known to be a narrower type than float32")

    def wide(value: Value | None) -> Operand:
        if value is None or value.dtype != x.dtype:
            return value
        return (
            standard("Cast", value, to=to_onnx(FLOAT32)) if value.constant is None else value.constant.astype(FLOAT32)
        )

    y = Emit(node.op_type, *map(wide, node.inputs), opset=node.opset, domain=node.domain, **node.attributes)
    return standard("Cast", y, to=to_onnx(x.dtype))


@fusion(_PACKED_PRODUCT)
def dequantized_irregular_weights(x: Value, w: Value, scales: Value, node: Node) -> Outcome:
    """Unpacks the weights that no kernel takes packed, even for a provider that disables `dequantized_weights`."""
    zero_points = node.input(3)
    if node.input(4) is None and (zero_points is None or zero_points.dtype == UINT8):
        return Declined("its blocks are in order, and its zero points are integers")
    return dequantized_weights(x, w, scales, node)


@fusion(_PACKED_PRODUCT)
def dequantized_weights(x: Value, w: Value, scales: Value, node: Node) -> Outcome:
    """Trades memory for time: the weights are unpacked once, and not on every call."""
    attributes, optional = node.attributes, (node.input(3), node.input(4))
    assert w.constant is not None and scales.constant is not None
    if any(value is not None and value.constant is None for value in optional):
        return Declined("the zero points or the groups are not constants")
    if x.dtype != FLOAT32 or attributes.get("weight_prepacked") or not {"K", "N", "block_size"} <= attributes.keys():
        return Declined("A is not float32, or the layout of B is not known")
    zero_points, groups = (None if value is None else value.constant for value in optional)
    sizes = {"depth": attributes["K"], "bits": attributes.get("bits", 4), "block_size": attributes["block_size"]}
    try:
        check_packed_weights(w.constant, scales.constant, zero_points, groups, columns=attributes["N"], **sizes)
        weights = dequantized_matrix(HOST, w.constant, scales.constant, zero_points, groups, **sizes)
    except ERRORS as error:
        return Declined(str(error))
    bias = node.input(5)
    if bias is not None and bias.shape != weights.shape[1:]:
        return Declined(f"the bias has shape {bias.shape}")
    return plus(standard("MatMul", x, weights), bias)
