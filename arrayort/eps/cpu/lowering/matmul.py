"""MatMul and Gemm."""

from collections.abc import Callable
from math import prod

from arrayort.array.dtypes import FLOAT32, INT32
from arrayort.eps.cpu.kernels.arithmetic import BFLOAT16_PAIRS, FLOATS, Arithmetic, has_bfloat16_dot
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.kernels.narrowing import as_words, bfloat16_bits, pack_words
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.lowering.registry import Lowering, Unfinished, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks import Shape
from arrayort.ops.checks.broadcast import broadcast_shapes
from arrayort.ops.checks.matmul import gemm_shape, matmul_shape, stacked_gemm_shape
from arrayort.ops.expression import record
from arrayort.ops.operands import shape_of


def as_matrix(b: Tensor) -> Tensor:
    """A vector on the right of a product is a column."""
    return b.reshape((b.size, 1)) if b.ndim < 2 else b


def _pack(b: Tensor, is_constant: bool) -> Tensor:
    if not (is_constant and b.recorder.bfloat16):
        return pack(b, fixed_columns=is_constant)
    return (
        pack_words(bfloat16_bits(b.moveaxis(-1, -2))) if has_bfloat16_dot(b.recorder.target) else bfloat16_bits(pack(b))
    )


def _float_product(a: Tensor, b_shape: Shape, panels: Tensor, epilogue: Epilogue, shape: Shape, fixed: bool) -> Tensor:
    if panels.dtype == INT32:
        return product(as_words(bfloat16_bits(a)), b_shape, panels, epilogue, shape, BFLOAT16_PAIRS)
    return product(a, b_shape, panels, epilogue, shape, fixed_depth=fixed)


def product(
    a: Tensor,
    b_shape: Shape,
    panels: Tensor,
    epilogue: Epilogue,
    shape: Shape,
    arithmetic: Arithmetic = FLOATS,
    *,
    fixed_depth: bool = False,
) -> Tensor:
    """a @ b by NumPy's rules, given b's panels and the result's shape."""
    a, columns = a.with_dense_lines(), b_shape[-1] if len(b_shape) > 1 else 1
    if len(b_shape) > 2:
        batch, rows = broadcast_shapes(a.shape[:-2], b_shape[:-2]), a.shape[-2:-1]
        a = a.broadcast_to(batch + a.shape[-2:])
    else:  # All of a's leading axes share the weights, so they are one tall matrix.
        batch, rows = (), a.shape[:-1]
    matrices = (prod(batch), prod(rows), columns)
    out = a.recorder.empty(shape, epilogue.dtype(FLOAT32 if arithmetic.sums == "float" else INT32))
    epilogue = epilogue.viewed(lambda x: x.broadcast_to(shape).reshape(matrices))
    multiply(
        Rows(a, len(batch), len(rows)), panels, out.reshape(matrices), epilogue, arithmetic, fixed_depth=fixed_depth
    )
    return out


@lowers("MatMul")
def matmul(node: Node) -> Lowering:
    require_dtype(node, [0, 1])
    fixed = node.present_inputs[1].constant is not None

    def emit(a: Tensor, b: Tensor, *, packed: Callable[[], Tensor]) -> Unfinished:
        shape = matmul_shape(a.shape, b.shape)
        return Unfinished(shape, lambda epilogue: _float_product(a, b.shape, packed(), epilogue, shape, fixed))

    return Lowering(
        "product", emit, takes_epilogue=True, weights=(1,), pack=lambda b: _pack(as_matrix(b), fixed), variant=fixed
    )


@lowers("Gemm")
def gemm(node: Node) -> Lowering:
    require_dtype(node, [0, 1, 2])
    fixed = node.present_inputs[1].constant is not None
    alpha, beta = node.attributes.get("alpha", 1.0), node.attributes.get("beta", 1.0)
    trans_a, trans_b = bool(node.attributes.get("transA")), bool(node.attributes.get("transB"))
    checked_shape = stacked_gemm_shape if node.opset >= 29 else gemm_shape
    # LLVM drops a factor of 1.
    scale = record(lambda xp, y: y * alpha, FLOAT32)
    add = record(lambda xp, y, c: y + c * beta, FLOAT32, FLOAT32)

    def transposed(x: Tensor, wanted: bool) -> Tensor:
        return x.moveaxis(-1, -2) if wanted and x.ndim > 1 else x

    def emit(a: Tensor, b: Tensor, c: Tensor | None = None, *, packed: Callable[[], Tensor]) -> Unfinished:
        shape = checked_shape(a.shape, b.shape, shape_of(c), trans_a, trans_b)

        def finish(epilogue: Epilogue) -> Tensor:
            epilogue = epilogue if c is None or beta == 0 else epilogue.after(add, c)
            b_shape = transposed(b, trans_b).shape
            return _float_product(transposed(a, trans_a), b_shape, packed(), epilogue.after(scale), shape, fixed)

        return Unfinished(shape, finish)

    return Lowering(
        "product",
        emit,
        takes_epilogue=True,
        weights=(1,),
        pack=lambda b: _pack(transposed(b, trans_b), fixed),
        variant=fixed,
    )
