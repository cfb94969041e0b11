"""MatMulNBits of 2, 4 or 8 bits, whose weights stay packed on the GPU."""

from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32, UINT8
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cuda.geometry import THREADS, WARP, Divisor, ceil_div
from arrayort.eps.cuda.overrides.operands import cheap_formula_of, dense
from arrayort.eps.cuda.overrides.products import as_cublas_takes, multiply, with_epilogue
from arrayort.eps.cuda.overrides.table import overrides
from arrayort.eps.cuda.walks import by_line
from arrayort.ops.contrib.packed_weights import packed_product

# For more rows than this, the weights are unpacked for the call and go to cuBLAS.
_MOST_DIRECT_ROWS = 8
_COLUMNS_OF_A_WARP, _UNPACKED_BY_A_THREAD = 2, 8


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
    is_regular = groups is None and (zero_points is None or zero_points.dtype == UINT8)
    if a.dtype != FLOAT32 or not is_regular or bits not in (2, 4, 8):
        return NotImplemented
    recorder, (*lead, depth), columns, source = xp.recorder, a.shape, len(b), a.copy()
    rows, shape = prod(lead), (*lead, columns)
    packing = {
        "b": dense(b) if xp.is_weight(b) else recorder.copy(b.tensor()),  # Either starts where a vector can.
        "scales": dense(scales),
        "zero_points": None if zero_points is None else dense(zero_points),
        "depth": depth,
        "block_count": b.shape[1],
        "block_bits": block_size.bit_length() - 1,
    }

    def on_packed_weights(epilogue: Formula) -> Tensor:
        out, warps = recorder.empty(shape, epilogue.dtype), rows * ceil_div(columns, _COLUMNS_OF_A_WARP)
        grid, variant = (ceil_div(warps * WARP, THREADS), (THREADS, 1)), {"BITS": bits, "COLUMNS": _COLUMNS_OF_A_WARP}
        walks = {"x": by_line(cheap_formula_of(source)), "y": by_line(epilogue, out)}
        recorder.launch("packed_product", *grid, variant, **walks, **packing, rows=Divisor(rows), columns=columns)
        return out

    def on_cublas(epilogue: Formula) -> Tensor:
        left = as_cublas_takes(source)[0].tensor().reshape((rows, depth))
        matrix, packs = recorder.empty((columns, depth), left.dtype), ceil_div(depth, _UNPACKED_BY_A_THREAD)
        variant = {"T": left.dtype, "BITS": bits}
        recorder.each("unpack", columns * packs, variant, **packing, matrix=matrix, packs=Divisor(packs))

        def product(dtype: DType) -> Tensor:
            multiply(left, matrix.moveaxis(0, 1), out := recorder.empty((rows, columns), dtype))
            return out.reshape(shape)

        return with_epilogue(product, left.dtype, epilogue)

    return xp.deferred("packed product", shape, FLOAT32, on_packed_weights if rows <= _MOST_DIRECT_ROWS else on_cublas)
