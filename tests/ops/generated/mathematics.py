"""Generators for elementwise operators, reductions, products and normalisations."""

import numpy as np
from onnx import helper

from tests.ops.generated.draws import call, generates


@generates(
    "Abs Acos Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Identity IsNaN Mish Neg Not "
    "Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh Acosh Log Log1p Sqrt Size Celu Elu Gelu "
    "HardSigmoid IsInf LeakyRelu Selu Shrink Swish ThresholdedRelu Dropout"
)
def unary(d):
    parameters = {name: d.maybe(d.randint(1, 8) / 4) for name in ("alpha", "beta", "gamma", "lambd")}
    signs = {"detect_negative": d.flag(), "detect_positive": d.flag()}
    return call(d.tensor(), approximate=d.one_of("none tanh"), bias=d.maybe(1.0), **parameters, **signs)


def operands(d, count, **bounds):
    shape = d.shape()
    return [d.values(*d.stretching_to(shape), **bounds) for _ in range(count)]


@generates(
    "Add And BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less LessOrEqual Mul Or Sub Xor BitShift"
)
def binary(d):
    return call(*operands(d, 2, low=0 if d.has("direction") else -4), direction=d.one_of("LEFT RIGHT"))


@generates("Div Mod")
def division(d):
    a, b = operands(d, 2)
    return call(a, np.where(abs(b) < 1, 3, b), fmod=d.flag() if d.dtype().kind in "iu" or d.opset >= 28 else 1)


@generates("Pow")
def power(d):
    return call(*operands(d, 2, low=0, high=3))


@generates("PRelu")
def prelu(d):
    x = d.tensor()
    return call(x, d.values(*d.stretching_to(x.shape)))


@generates("Max Mean Min Sum")
def variadic(d):
    count, x = d.randint(1, 3), d.tensor()
    return call(*(operands(d, count) if d.opset >= 8 else [x + n for n in range(count)]))


@generates("Where")
def where(d):
    return call(*operands(d, 3))


@generates("Clip")
def clip(d):
    return call(
        d.tensor(), min=d.maybe(d.randint(-3, 2 if d.opset >= 11 else 0) * 1.0), max=d.maybe(d.randint(0, 3) * 1.0)
    )


@generates("Cast CastLike")
def cast(d):
    x, target = d.tensor(low=0), d.dtypes["T2"]
    x = x + 1 if d.dtype().hasobject else x
    return call(
        x,
        to=helper.np_dtype_to_tensor_dtype(target),
        target_type=d.tensor(),
        saturate=d.flag() if "float8" in target.name else None,
    )


@generates("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum ReduceSumSquare")
@generates("ReduceProd")
def reduction(d):
    is_logarithm = "Log" in d.schema.name
    x = d.tensor(most=3, empty=not is_logarithm and d.dtype() != np.bool_, low=1 if is_logarithm else -1, high=2)
    # ONNX Runtime ignores a negative axis of an empty input.
    axes = [axis if x.size else axis % x.ndim for axis in d.axes(x.ndim)]
    return call(x, axes=d.maybe(axes), keepdims=d.flag(), noop_with_empty_axes=d.flag())


@generates("ArgMax ArgMin TopK")
def search(d):
    x = d.tensor(1, empty=False)
    axis = d.axis(x.ndim)
    k = d.randint(1, x.shape[axis])
    flags = {name: d.flag() for name in ("keepdims", "select_last_index", "largest")}
    return call(x, axis=axis, k=k, K=[k], outputs=2, **flags)


@generates("Softmax LogSoftmax Hardmax LpNormalization CumSum CumProd LogCumSumExp")
def along_an_axis(d):
    x = d.tensor(1, low=-2, high=2)
    return call(x, axis=d.axis(x.ndim), p=d.randint(1, 2), exclusive=d.flag(), reverse=d.flag())


def matrices(d, **bounds):
    """ONNX Runtime leaves a quantised product over an empty axis unwritten."""
    batch, (rows, depth, columns) = d.shape(0, 2), d.shape(3, 3, empty=d.schema.name == "MatMul")
    a, b = [*d.stretching_to(batch), rows, depth], [*d.stretching_to(batch), depth, columns]
    return d.values(*d.choice([a, a, [depth]]), **bounds), d.values(*d.choice([b, b, [depth]]), **bounds)


@generates("MatMul")
def matmul(d):
    return call(*matrices(d))


@generates("MatMulInteger")
def matmul_integer(d):
    return call(*matrices(d, low=-60, high=60), d.maybe(d.values()), d.maybe(d.values()))


@generates("QLinearMatMul")
def qlinear_matmul(d):
    a, b = matrices(d, low=-9, high=9)
    return call(a, 0.5, d.values(), b, 0.25, d.values(), 2.0, d.values())


@generates("Gemm")
def gemm(d):
    (rows, depth, columns), trans_a, trans_b = d.shape(3, 3), d.flag(), d.flag()
    a, b, c = d.values(rows, depth), d.values(depth, columns), d.values(*d.stretching_to([rows, columns]))
    factors = {"alpha": d.maybe(2.0), "beta": d.maybe(3.0), "transA": trans_a, "transB": trans_b}
    return call(a.T if trans_a else a, b.T if trans_b else b, d.maybe(c) if d.opset >= 11 else c, **factors)


@generates("Einsum")
def einsum(d):
    equation, sizes = d.one_of("ij,jk ii->i ij->ji .ij,.jk->.ik i,i-> ijk->j ij,jk,k->i"), d.shape(4, 4, empty=False)
    terms = equation.split("->")[0].split(",")
    inputs = [d.values(*(sizes["ijk.".index(name)] for name in term), low=-2, high=2) for term in terms]
    return call(*inputs, equation=equation.replace(".", "..."))


@generates("Det")
def determinant(d):
    size = d.randint(1, 3)
    return call(d.values(*d.shape(0, 2, empty=False), size, size, low=-1, high=1))


@generates("BatchNormalization")
def batch_norm(d):
    x, training = d.tensor(2, empty=False), d.has("training_mode") and d.flag()
    parameters = [d.values(x.shape[1], low=1) for _ in range(4)]
    return call(x, *parameters, epsilon=0.25, training_mode=int(training), outputs=3 if training else 1)


@generates("InstanceNormalization GroupNormalization")
def instance_norm(d):
    groups = d.randint(1, 3)
    x = d.values(d.randint(1, 2), groups * d.randint(1, 2), *d.shape(1, 2, empty=False))
    count = groups if d.has("num_groups") and d.opset < 21 else x.shape[1]
    return call(x, d.values(count), d.values(count), num_groups=groups, epsilon=0.25)


@generates("LayerNormalization RMSNormalization")
def layer_norm(d):
    x = d.tensor(1, empty=False)
    axis = d.axis(x.ndim)
    scale, bias = d.values(*x.shape[axis:]), d.maybe(d.values(*x.shape[axis:]))
    return call(x, scale, B=bias, axis=axis, epsilon=0.25, outputs=d.choice([1, 3]))


@generates("LRN")
def local_response_norm(d):
    return call(d.tensor(4, empty=False), size=d.choice([1, 3, 5]), alpha=0.5, beta=d.maybe(0.5), bias=d.maybe(2.0))


@generates("MeanVarianceNormalization")
def mean_variance_norm(d):
    return call(d.values(*d.each(4, 2, 4)), axes=d.maybe([2, 3]))


@generates("QuantizeLinear DequantizeLinear")
def linear_quantization(d):
    x = d.tensor(1, empty=False)
    axis, block = d.axis(x.ndim), d.choice([0, 2]) if d.has("block_size") else 0
    shape = list(x.shape) if block else d.choice([[], [x.shape[axis]]]) if d.has("axis") else []
    if block:
        shape[axis] = -(-shape[axis] // block)
        block *= shape != [1]
    zero_point = d.values(*shape, low=0, high=int(d.dtype(2).name.startswith(("int", "uint")) and d.dtype(2) != "i4"))
    scale = 2.0 ** np.floor(d.values(*shape, low=0 if d.dtype(1).kind == "i" else -2, high=1))
    output = d.dtypes.get("T3") if d.schema.name == "DequantizeLinear" else None
    return call(
        x,
        scale,
        zero_point,
        axis=axis,
        block_size=block,
        output_dtype=output and helper.np_dtype_to_tensor_dtype(output),
    )


@generates("DynamicQuantizeLinear")
def dynamic_quantization(d):
    return call(d.numbers.standard_normal(d.shape(empty=False)), outputs=3)


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    x = d.tensor(2, empty=False)
    labels = d.numbers.integers(x.shape[1], size=(x.shape[0], *x.shape[2:]))
    return call(x, labels, d.maybe(d.values(x.shape[1], low=1)), reduction=d.one_of("none sum mean"), outputs=2)
