"""Matrix products and determinants."""

from math import prod

from arrayort.array.dtypes import accumulator, is_integer, limits
from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.einsum import checked_equation
from arrayort.ops.checks.matmul import check_square, gemm_shape, grouped_product_shape, matmul_shape, stacked_gemm_shape
from arrayort.ops.operands import check_positions, shape_of
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait


@op("MatMul", since=1, weights=(1,), traits=Trait.MULTIPLIES | Trait.HAS_WEIGHTS)
def matmul(xp: ArrayModule, a: Array, b: Array) -> Array:
    shape = matmul_shape(a.shape, b.shape)
    if a.ndim > 2 and b.ndim == 2:  # One tall product is quicker than a stack of short ones.
        return xp.matmul(a.reshape(prod(a.shape[:-1]), a.shape[-1]), b).reshape(shape)
    return xp.matmul(a, b)


@op("Gemm", since=29, weights=(1,), traits=Trait.MULTIPLIES | Trait.HAS_WEIGHTS)
def stacked_gemm(
    xp: ArrayModule,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    stacked_gemm_shape(a.shape, b.shape, shape_of(c), bool(transA), bool(transB))
    wide = accumulator(a.dtype)
    left = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a
    y = _scaled(matmul(xp, left.astype(wide, copy=False), (b.T if transB else b).astype(wide, copy=False)), alpha)
    if c is not None and beta != 0:
        y = y + _scaled(c.astype(wide, copy=False), beta)
    return y.astype(a.dtype, copy=False)


@op("Gemm", since=7, weights=(1,))
def gemm(
    xp: ArrayModule,
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    """Before opset 29, A must be a matrix."""
    gemm_shape(a.shape, b.shape, shape_of(c), bool(transA), bool(transB))
    return stacked_gemm(xp, a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)


@op("GroupedMatMul", since=29)
@in_accumulator
def grouped_matmul(
    xp: ArrayModule, x: Array, weights: Array, indices: Array, bias: Array | None = None, *, transB: int = 0
) -> Array:
    """One product for each group. The function body would copy a group's weights for every token."""
    y = xp.empty(grouped_product_shape(x.shape, weights.shape, indices.shape, shape_of(bias), bool(transB)), x.dtype)
    check_positions("group index", indices, len(weights))
    for group in set(indices.reshape(-1).tolist()):
        tokens, selections = (indices == group).nonzero()
        y[tokens, selections] = xp.matmul(x[tokens], widen(weights[group].T if transB else weights[group]))
    return y if bias is None else y + widen(bias)[indices]


@op("Einsum", since=12)
def einsum(xp: ArrayModule, *operands: Array, equation: str) -> Array:
    equation, dtype = checked_equation(equation, tuple(x.shape for x in operands)), operands[0].dtype
    wide = [x.astype(accumulator(dtype), copy=False) for x in operands]
    return xp.einsum(equation, *wide, optimize=True).astype(dtype, copy=False)


@op("Det", since=11)
@in_accumulator
def determinant(xp: ArrayModule, x: Array) -> Array:
    check_square(x.shape)
    return determinants(xp, x) if x.size else xp.full(x.shape[:-2], 1, x.dtype)


@overridable
def determinants(xp: ArrayModule, x: Array) -> Array:
    return xp.linalg.det(x)


def _scaled(x: Array, factor: float) -> Array:
    if factor == 1:
        return x
    if not (is_integer(x.dtype) and factor.is_integer()):
        return x * factor
    # A whole factor keeps integers out of floating point. It wraps, as the product does.
    lowest, highest = map(int, limits(x.dtype))
    return x * ((int(factor) - lowest) % (highest - lowest + 1) + lowest)
