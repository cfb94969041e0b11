"""Matrix products."""

from arrayort.array.checks import matmul_shape as matmul_shape
from arrayort.errors import Fail, InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.broadcast import broadcasts_to


def gemm_shape(a: Shape, b: Shape, c: Shape | None, trans_a: bool, trans_b: bool) -> Shape:
    """For a matrix A, which is all that opsets before 29 allow."""
    if len(a) != 2:
        raise Fail(f"A must be a matrix, but has shape {list(a)}")
    return stacked_gemm_shape(a, b, c, trans_a, trans_b)


def stacked_gemm_shape(a: Shape, b: Shape, c: Shape | None, trans_a: bool, trans_b: bool) -> Shape:
    """For an A of any rank but 0."""
    if not a or len(b) != 2:
        raise Fail(f"A needs an axis and B must be a matrix, but they have shapes {list(a)} and {list(b)}")
    *rows, a_depth = (*a[:-2], *reversed(a[-2:])) if trans_a else a
    b_depth, columns = reversed(b) if trans_b else b
    if a_depth != b_depth:
        raise InvalidArgument(
            f"cannot multiply shapes {list(a)} and {list(b)} with transA={trans_a:d} and transB={trans_b:d}: "
            f"inner sizes {a_depth} and {b_depth} differ"
        )
    result = (*rows, columns)
    if c is not None and not broadcasts_to(c, result):
        raise InvalidArgument(f"C of shape {list(c)} does not broadcast to the product's shape {list(result)}")
    return result


def grouped_product_shape(x: Shape, weights: Shape, indices: Shape, bias: Shape | None, transposed: bool) -> Shape:
    """GroupedMatMul's [tokens, choices, columns], from `x` [tokens, depth] and `weights` [groups, depth, columns]."""
    if (len(x), len(weights), len(indices)) != (2, 3, 2) or x != (indices[0], weights[2 if transposed else 1]):
        raise InvalidArgument(f"input {list(x)}, weights {list(weights)} and indices {list(indices)} do not fit")
    expected = weights[0], weights[1 if transposed else 2]
    if bias not in (None, expected):
        raise InvalidArgument(f"the bias must have shape {list(expected)}, not {list(bias or ())}")
    return *indices, expected[1]


def check_zero_points(a: Shape, b: Shape, a_zero: Shape | None, b_zero: Shape | None) -> None:
    """Each is one value, or one for each row of A ([M] or [..., M, 1]) or column of B ([N] or [..., 1, N])."""
    if a_zero is not None and a_zero != a[-2:-1] and not broadcasts_to(a_zero, (*a[:-1], 1)):
        raise Fail(f"a_zero_point of shape {list(a_zero)} is neither one value nor one per row of A {list(a)}")
    if b_zero is not None and not broadcasts_to(b_zero, (*b[:-2], 1, b[-1]) if len(b) > 1 else (1,)):
        raise Fail(f"b_zero_point of shape {list(b_zero)} is neither one value nor one per column of B {list(b)}")


def check_square(x: Shape) -> None:
    if len(x) < 2 or x[-1] != x[-2]:
        raise InvalidArgument(f"the input must end in square matrices, but has shape {list(x)}")
