"""Products of float32 matrices."""

from math import prod
from typing import Any

from arrayort.array.checks import Shape, broadcast_shapes, matmul_shape
from arrayort.array.dtypes import FLOAT32, FLOAT64, INT32
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.products import matrix_product
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.arithmetic import BFLOAT16_PAIRS, FLOATS, Arithmetic, has_bfloat16_dot
from arrayort.eps.cpu.kernels.epilogue import reshaped
from arrayort.eps.cpu.kernels.narrowing import as_words, bfloat16_bits, pack_words
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.overrides.table import overrides

# A product this thin would fill few of a tile's lanes, or use each packed element only once. A reduction is quicker.
_MOST_THIN_COLUMNS, _MOST_THIN_ROWS = 2, 1
_LARGEST_TINY_SIDE = 4
_MOST_SMALL_MATRIX = 256  # In multiply-adds for one matrix.
_WORTH_ANOTHER_KERNEL = 1 << 16


def _panels(xp: LazyModule, b: LazyArray, *, is_weight: bool) -> Tensor:
    matrices, recorder = b.tensor(), xp.recorder
    if not (is_weight and recorder.bfloat16):
        return pack(matrices, fixed_columns=is_weight)
    if has_bfloat16_dot(recorder.target):
        return pack_words(bfloat16_bits(matrices.moveaxis(-1, -2)))
    return bfloat16_bits(pack(matrices))


def product(
    a: Tensor, panels: Tensor, epilogue: Formula, arithmetic: Arithmetic = FLOATS, *, fixed_depth: bool = False
) -> Tensor:
    """Multiplies stacks of matrices that broadcast. The epilogue has the result's shape."""
    a, shape = a.with_dense_lines(), epilogue.shape
    batch: Shape = ()  # If the panels have no batch axes, all of a's leading axes form one tall matrix.
    if panels.ndim > 3:
        batch = broadcast_shapes(a.shape[:-2], panels.shape[:-3])
        a = a.broadcast_to(batch + a.shape[-2:])
    matrices, out = (prod(batch), prod(shape[len(batch) : -1]), shape[-1]), a.recorder.empty(shape, epilogue.dtype)
    rows = Rows(a, len(batch), a.ndim - 1 - len(batch))
    multiply(rows, panels, out.reshape(matrices), reshaped(epilogue, matrices), arithmetic, fixed_depth=fixed_depth)
    return out


def _is_thin(shape: Shape, depth: int, b: LazyArray) -> bool:
    """Whether a reduction beats the tiled kernel, for a right operand that would be packed in each run."""
    (rows, columns), shared_by = shape[-2:], prod(shape[:-1]) * depth * shape[-1] // max(b.size, 1)
    if prod(shape) * depth < _WORTH_ANOTHER_KERNEL:
        return False
    is_small = b.ndim > 2 and rows * depth * columns <= _MOST_SMALL_MATRIX
    return columns <= _MOST_THIN_COLUMNS or shared_by <= _MOST_THIN_ROWS or is_small


@overrides(matrix_product)
def _matrix_product(xp: LazyModule, a: LazyArray, b: LazyArray) -> Any:
    if a.dtype == FLOAT64:
        xp.leave_to_numpy("NumPy's BLAS multiplies float64 quicker")
    shape, is_weight = matmul_shape(a.shape, b.shape), xp.is_weight(b)
    is_thin_weight = (
        shape[-1] <= _MOST_THIN_COLUMNS or max(b.shape[-2:]) <= _LARGEST_TINY_SIDE
    ) and not xp.recorder.bfloat16
    if a.dtype != FLOAT32 or (is_thin_weight if is_weight else _is_thin(shape, a.shape[-1], b)):
        return NotImplemented
    panels, rows = xp.prepared(_panels, b, is_weight=is_weight), a.tensor()

    def finish(epilogue: Formula) -> Tensor:
        if panels.dtype == INT32:
            return product(as_words(bfloat16_bits(rows)), panels, epilogue, BFLOAT16_PAIRS)
        return product(rows, panels, epilogue, fixed_depth=is_weight)

    return xp.deferred("product", shape, FLOAT32, finish)
