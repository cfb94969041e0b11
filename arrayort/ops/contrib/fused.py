"""Products into which ONNX Runtime's optimiser has folded their neighbours."""

from collections.abc import Sequence

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks import Shape
from arrayort.ops.checks.fused_products import Activation, fused_activation, operand_order
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.domain import (
    Attributes,
    Types,
    contrib,
    gemm_result,
    product_shape,
    size,
)
from arrayort.ops.convolution import conv
from arrayort.ops.matmul import gemm, matmul
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import PartialShape, Type, find
from arrayort.ops.traits import Trait


def _activated(xp: ArrayModule, y: Array, activation: Activation | None) -> Array:
    if activation is None:
        return y
    definition = find("", activation.op_type, activation.opset)
    assert definition is not None, activation
    return definition.function(xp, y, **activation.attributes)


def order_of(operand: str, rank: int, attributes: Attributes) -> Shape:
    """The permutation of FusedMatMul's "A" or "B"."""
    return operand_order(rank, bool(attributes.get(f"trans{operand}")), bool(attributes.get(f"transBatch{operand}")))


def _infer_matmul(inputs: Types, attributes: Attributes) -> list[Type]:
    def permuted(operand: str, shape: PartialShape) -> PartialShape:
        return shape and tuple(shape[axis] for axis in order_of(operand, len(shape), attributes))

    a, b = inputs
    return [Type(a.dtype, product_shape(permuted("A", a.shape), permuted("B", b.shape)))]


@contrib("TransposeMatMul", infer=_infer_matmul)  # Its first name.
@contrib("FusedMatMul", infer=_infer_matmul, traits=Trait.MULTIPLIES)
@in_accumulator
def fused_matmul(
    xp: ArrayModule,
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Array:
    a = a.transpose(operand_order(a.ndim, bool(transA), bool(transBatchA)))
    b = b.transpose(operand_order(b.ndim, bool(transB), bool(transBatchB)))
    y = matmul(xp, a, widen(b))
    return y if alpha == 1 else y * alpha


@contrib(
    "FusedGemm",
    infer=lambda inputs, attributes: gemm_result(inputs[0].dtype, inputs[0], inputs[1], attributes),
    traits=Trait.MULTIPLIES,
)
@in_accumulator
def fused_gemm(
    xp: ArrayModule,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: str | None = None,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Array:
    after = fused_activation(activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma)
    return _activated(xp, gemm(xp, a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB), after)


def _infer_conv(inputs: Types, attributes: Attributes) -> list[Type]:
    x, w = inputs[:2]
    known = w.shape or x.shape
    return [Type(x.dtype, known and (size(x, 0), size(w, 0), *[None] * (len(known) - 2)))]


@contrib("FusedConv", infer=_infer_conv, traits=Trait.LAYOUT_SENSITIVE | Trait.MULTIPLIES)
@in_accumulator
def fused_conv(
    xp: ArrayModule,
    x: Array,
    w: Array,
    bias: Array | None = None,
    addend: Array | None = None,
    *,
    activation: str | None = None,
    activation_params: Sequence[float] = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
    dilations: Shape | None = None,
    kernel_shape: Shape | None = None,
    pads: Shape | None = None,
    strides: Shape | None = None,
) -> Array:
    after = fused_activation(activation, activation_params)
    y = conv(
        xp,
        x,
        w,
        bias,
        group=group,
        auto_pad=auto_pad,
        dilations=dilations,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    if addend is not None:
        check_layout("Z", addend.shape, y.shape)
        y = y + widen(addend)
    return _activated(xp, y, after)
