"""Constant scales and shifts, inference BatchNormalization among them, folded into the node before."""

from typing import NamedTuple

import numpy as np

from arrayort.array.dtypes import FLOAT32, FLOAT64
from arrayort.array.protocol import Array
from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.ops.checks import Shape
from arrayort.ops.checks.broadcast import broadcasts_to
from arrayort.optimize.patterns import Constant, Op, Pattern, Var
from arrayort.optimize.rewriting import Declined, Outcome
from arrayort.optimize.rules import fusion

X, WEIGHTS = Var("x"), Constant("weights")


class _Affine(NamedTuple):
    """y * scale + shift, in float64. Both have the same shape, which broadcasts against y."""

    scale: Array
    shift: Array


def _affine_after(pattern: Pattern) -> Pattern:
    return Op(("Mul", "Add", "BatchNormalization"), pattern, Constant("operand"), name="affine")


@fusion(_affine_after(Op(("Conv", "ConvTranspose"), X, WEIGHTS, name="conv")))
def affine_into_convolution(x: Value, weights: Value, conv: Node, affine: Node, operand: Value) -> Outcome:
    w, groups = _array(weights), conv.attributes.get("group", 1)
    if w.ndim < 3 or w.size == 0 or groups < 1 or len(w) % groups:
        return Declined(f"weights of shape {w.shape} do not make {groups} groups")
    is_transposed = conv.op_type == "ConvTranspose"
    channels = w.shape[1] * groups if is_transposed else len(w)
    folded = _with_bias(conv.input(2), affine, operand, (1, channels, *[1] * (w.ndim - 2)))
    if isinstance(folded, Declined):
        return folded
    scale = folded.scale.reshape((groups, 1, -1, 1) if is_transposed else (groups, -1, 1, 1))
    grouped = w.reshape(groups, len(w) // groups, w.shape[1], -1)
    scaled = weights if (scale == 1).all() else (grouped * scale.astype(w.dtype)).reshape(w.shape)
    return Emit.like(conv, x, scaled, folded.shift.astype(w.dtype))


@fusion(Op("BatchNormalization", Op(("Gemm", "MatMul"), X, WEIGHTS, name="product"), Constant("operand"), name="norm"))
def batch_norm_into_product(x: Value, weights: Value, product: Node, norm: Node, operand: Value) -> Outcome:
    if weights.rank != 2 or product.outputs[0].rank != 2 or product.attributes.get("beta", 1) != 1:
        return Declined("it is not a product of matrices plus a plain bias")
    w = _array(weights).T if product.attributes.get("transB") else _array(weights)
    folded = _with_bias(product.input(2), norm, operand, (1, w.shape[1]))
    if isinstance(folded, Declined):
        return folded
    scaled, bias = w * folded.scale.astype(w.dtype), folded.shift.astype(w.dtype)
    attributes = {name: value for name, value in product.attributes.items() if name != "transB"}
    return Emit("Gemm", x, scaled, bias, opset=13, **attributes)


@fusion(Op(("Mul", "Add"), Op("LayerNormalization", X, WEIGHTS, name="norm"), Constant("operand"), name="affine"))
def affine_into_layer_norm(x: Value, weights: Value, norm: Node, affine: Node, operand: Value) -> Outcome:
    w = _array(weights)
    folded = _with_bias(norm.input(2), affine, operand, (*[1] * ((x.rank or 0) - w.ndim), *w.shape), w.shape)
    if isinstance(folded, Declined):
        return folded
    return Emit.like(norm, x, (w * folded.scale).astype(w.dtype), folded.shift.astype(w.dtype))


@fusion(Op("BatchNormalization", X, Constant("operand"), name="norm"))
def batch_norm_as_arithmetic(x: Value, norm: Node, operand: Value) -> Outcome:
    """Splits the normalisation into Mul and Add, which a provider can fuse with other elementwise nodes."""
    if x.shape is None or len(x.shape) < 2 or x.shape[1] != _array(operand).size:
        return Declined(f"the shape {x.shape} is not known to have {_array(operand).size} channels")
    terms = _terms(norm, operand, len(x.shape))
    if isinstance(terms, Declined):
        return terms
    return Emit("Add", Emit("Mul", x, terms.scale.astype(x.dtype), opset=14), terms.shift.astype(x.dtype), opset=14)


def _with_bias(
    bias: Value | None, affine: Node, operand: Value, varying: Shape, packed: Shape | None = None
) -> _Affine | Declined:
    """The scale and shift of `affine` applied to y + bias.

    The constants of `affine` must broadcast to the shape `varying`. The results have the shape `packed`.
    """
    packed = varying[1:2] if packed is None else packed
    terms = _terms(affine, operand, len(varying))
    if isinstance(terms, Declined):
        return terms
    if not broadcasts_to(terms.scale.shape, varying):
        return Declined(f"a constant of shape {terms.scale.shape} does not stretch to {varying}")
    if affine.op_type == "BatchNormalization" and terms.scale.size != varying[1]:
        return Declined(f"it has statistics for {terms.scale.size} of {varying[1]} channels")
    if bias is not None and (bias.constant is None or bias.shape != packed):
        return Declined(f"the bias is not a constant of shape {packed}")
    scale, shift = (np.broadcast_to(term, varying).reshape(packed) for term in terms)
    return _Affine(scale, shift if bias is None else _array(bias) * scale + shift)


def _terms(affine: Node, operand: Value, rank: int) -> _Affine | Declined:
    """`operand` is the constant of a Mul or an Add, or the scale of a BatchNormalization."""
    dtype = affine.outputs[0].dtype
    if dtype is None or dtype not in (FLOAT32, FLOAT64):
        return Declined(f"regrouping in {dtype} could overflow or lose precision")
    constant = _array(operand)
    if affine.op_type == "BatchNormalization":
        if affine.attributes.get("training_mode") or len(affine.outputs) > 1:
            return Declined("it is in training mode")
        if any(value.constant is None or value.shape != (constant.size,) for value in affine.present_inputs[1:]):
            return Declined("its statistics are not constant vectors of one length")
        gamma, beta, mean, variance = (
            _array(value).astype(FLOAT64).reshape(len(constant), *[1] * (rank - 2))
            for value in affine.present_inputs[1:]
        )
        scale = gamma / np.sqrt(variance + affine.attributes.get("epsilon", 1e-5))
        terms = _Affine(scale, beta - mean * scale)
    elif affine.op_type == "Mul":
        terms = _Affine(constant.astype(FLOAT64), np.zeros(constant.shape))
    else:
        terms = _Affine(np.ones(constant.shape), constant.astype(FLOAT64))
    return terms if np.isfinite(terms).all() else Declined("its constants are not finite")


def _array(value: Value) -> Array:
    assert value.constant is not None
    return value.constant
