"""Products with the experts that tokens chose. The usual kernels read each expert's weights where they lie."""

from typing import Any

from arrayort.array.dtypes import FLOAT32, INT64
from arrayort.compiler.formula import Formula, no_epilogue
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels.epilogue import reshaped
from arrayort.eps.cpu.kernels.packed_product import Packing, multiply_packed, pack_blocks
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.overrides.table import overrides
from arrayort.ops.expert_layers import float_products, packed_products


def _offsets(xp: LazyModule, experts: LazyArray, weights: Tensor) -> Tensor:
    xp.check_positions("expert", experts, weights.shape[0])
    return (experts.astype(INT64) * weights.strides[0]).tensor(in_c_order=True)


@overrides(float_products)
def _float_products(xp: LazyModule, tiles: LazyArray, experts: LazyArray, weights: LazyArray) -> Any:
    """For single tokens the definition is as quick, and needs no copy either."""
    count, height, _ = tiles.shape
    if weights.dtype != FLOAT32 or tiles.dtype != FLOAT32 or height == 1 or not weights.size:
        return NotImplemented
    matrices, out = weights.tensor().with_dense_lines(), xp.recorder.empty((count, weights.shape[1], height))
    rows = Rows(matrices.part(0, 0, 1).broadcast_to((count, *weights.shape[1:])), 1, 1)
    panels, offsets = pack(tiles.swapaxes(1, 2).tensor()), _offsets(xp, experts, matrices)
    multiply(rows, panels, out, no_epilogue(out.shape, FLOAT32), row_batches=offsets)
    xp.used("product")
    return xp.from_tensor(out).swapaxes(1, 2)


def _panels(xp: LazyModule, packed: LazyArray, scales: LazyArray, *, packing: Packing) -> Tensor:
    return pack_blocks(packed.tensor(), scales.astype(FLOAT32).tensor(), None, packing)


@overrides(packed_products)
def _packed_products(
    xp: LazyModule,
    tiles: LazyArray,
    experts: LazyArray,
    packed: LazyArray,
    scales: LazyArray,
    zero_points: LazyArray | None,
    bits: int,
) -> Any:
    if tiles.dtype != FLOAT32 or zero_points is not None or not xp.is_weight(packed, scales):
        return NotImplemented
    if bits == 3 or packed.shape[3] % 4 or not packed.size:  # A block must be whole words.
        return NotImplemented
    packing, shape = Packing(bits, packed.shape[3] * 8 // bits, False), (*tiles.shape[:2], packed.shape[1])
    panels, rows = xp.prepared(_panels, packed, scales, packing=packing), tiles.tensor()
    offsets = _offsets(xp, experts, panels)

    def finish(epilogue: Formula) -> Tensor:
        out = xp.recorder.empty(shape, epilogue.dtype)
        multiply_packed(rows, panels, packing, out, reshaped(epilogue, shape), offsets)
        return out

    return xp.deferred("packed product", shape, FLOAT32, finish)
