"""Products of floats, on cuBLAS."""

from collections.abc import Callable
from math import prod
from typing import Any

from arrayort.array.checks import Shape, matmul_shape
from arrayort.array.dtypes import BFLOAT16, FLOAT_TYPES, accumulator
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Expression, Formula, Instruction
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.products import matrix_product
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cuda.blas import Matrices, layout_of, product_arguments
from arrayort.eps.cuda.overrides.operands import dense, narrowed
from arrayort.eps.cuda.overrides.table import overrides


def as_cublas_takes(*arrays: LazyArray) -> list[LazyArray]:
    """In 16 bits where they came from those and this GPU multiplies them."""
    originals = narrowed(*arrays)
    is_refused = originals[0].dtype == BFLOAT16 and not arrays[0].xp.recorder.settings.multiplies_bfloat16
    return list(arrays) if is_refused else originals


def _readable(x: Tensor, batch: Shape) -> Matrices:
    """Copies `x` only if it must, and broadcasts it in memory only if that is not enough."""
    stacked = x.broadcast_to((*batch, *x.shape[-2:]))
    if layout := layout_of(stacked.shape, stacked.strides):
        return Matrices(stacked, x.dtype, layout)
    return _readable(x.recorder.copy(stacked if x.is_in_c_order else x), batch)


def multiply(a: Tensor, b: Tensor, out: Tensor) -> None:
    """The rows of `out` are dense, and its matrices evenly spaced. It has the operands' type or their accumulator."""
    (*batch, rows, columns), layout = out.shape, layout_of(out.shape, out.strides)
    assert layout is not None and not layout.is_transposed
    operands = _readable(a, tuple(batch)), _readable(b, tuple(batch)), Matrices(out, out.dtype, layout)
    sizes = prod(batch), rows, a.shape[-1], columns
    out.recorder.call_cublas(*product_arguments(*operands, sizes, out.recorder.settings.use_tf32))


def with_epilogue(product: Callable[[DType], Tensor], operand_type: DType, epilogue: Formula) -> Tensor:
    """`product` records cuBLAS's call for a type of result. A map then applies the epilogue, unless it only rounds."""
    instructions, wide = epilogue.expression.instructions, accumulator(operand_type)
    if epilogue.is_one_value or instructions == (Instruction("result", wide), Instruction("cast", operand_type, (0,))):
        return product(epilogue.dtype)
    at = instructions.index(Instruction("result", wide))
    readers = [each for each in instructions if at in each.operands]
    # Results that are rounded at once take half the memory. The cast from 16 bits to 16 bits then changes nothing.
    sums = product(operand_type if readers == [Instruction("cast", operand_type, (at,))] else wide)
    read = Instruction("input", sums.dtype, detail=len(epilogue.inputs))
    expression = Expression((*instructions[:at], read, *instructions[at + 1 :]))
    out = sums.recorder.empty(sums.shape, epilogue.dtype, sums.memory_order)
    sums.recorder.map(out, Formula(expression, epilogue.shape, (*epilogue.inputs, sums), epilogue.numbers))
    return out


@overrides(matrix_product)
def _matrix_product(xp: LazyModule, a: LazyArray, b: LazyArray) -> Any:
    if a.dtype not in FLOAT_TYPES or not b.size:
        return NotImplemented
    shape, wide, (a, b) = matmul_shape(a.shape, b.shape), a.dtype, as_cublas_takes(a, b)
    left, right = a.tensor(), dense(b, may_be_transposed=True)

    def product(dtype: DType) -> Tensor:
        multiply(left, right, out := xp.recorder.empty(shape, dtype))
        return out

    return xp.deferred("product", shape, wide, lambda epilogue: with_epilogue(product, left.dtype, epilogue))
