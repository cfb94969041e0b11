"""MatMulNBits, which multiplies by its weights while they are still quantised."""

from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32, UINT8
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.epilogue import reshaped
from arrayort.eps.cpu.kernels.packed_product import Packing, multiply_packed, pack_blocks
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.contrib.packed_weights import packed_product


def _panels(
    xp: LazyModule, b: LazyArray, scales: LazyArray, zero_points: LazyArray | None, *, packing: Packing
) -> Tensor:
    zeros = None if zero_points is None else zero_points.tensor()
    return pack_blocks(b.tensor(), scales.astype(FLOAT32).tensor(), zeros, packing)


@overrides(packed_product)
def _packed_product(
    xp: LazyModule,
    a: LazyArray,
    b: LazyArray,
    scales: LazyArray,
    zero_points: LazyArray | None,
    groups: LazyArray | None,
    bits: int,
    block_size: int,
) -> Any:
    if a.dtype != FLOAT32 or groups is not None or (zero_points is not None and zero_points.dtype != UINT8):
        return NotImplemented
    packing, shape = Packing(bits, block_size, zero_points is not None), (*a.shape[:-1], len(b))
    panels, matrix = xp.prepared(_panels, b, scales, zero_points, packing=packing), (1, prod(shape[:-1]), len(b))
    rows = a.reshape(1, matrix[1], a.shape[-1]).tensor()

    def finish(epilogue: Formula) -> Tensor:
        out = xp.recorder.empty(shape, epilogue.dtype)
        multiply_packed(rows, panels, packing, out.reshape(matrix), reshaped(epilogue, matrix))
        return out

    return xp.deferred("packed product", shape, FLOAT32, finish)
