"""MatMulNBits of 2, 4 or 8 bits, whose weights stay packed on the GPU."""

from math import prod
from typing import Any

from arrayort.array.dtypes import UINT8
from arrayort.eps import Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import aligned, dense
from arrayort.eps.cuda.tuned.geometry import vector_size
from arrayort.eps.cuda.tuned.rules import Declined, Tuning, Unsuited, shared_dtype, tunes
from arrayort.ops.checks.packed_weights import check_packed_matrix, packed_product_shape
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.operands import shapes

# For more rows than this, the weights are unpacked for the call and go to cuBLAS.
_MOST_DIRECT_ROWS = 8
_COLUMNS_OF_A_WARP = 2  # As in packed_product.cu.


@tunes("MatMulNBits", domain=CONTRIB_DOMAIN)
def matmul_n_bits(node: Node) -> Tuning:
    dtype, attributes = shared_dtype(node, (0, 2, 5)), node.attributes
    shared_dtype(node, (1, 3), [UINT8])
    bits = attributes.get("bits", 4)
    if bits not in (2, 4, 8) or attributes.get("weight_prepacked") or node.input(4) is not None:
        raise Declined("the tuned MatMulNBits takes 2, 4 or 8 bits in the plain layout, without g_idx")
    if not {"K", "N", "block_size"} <= attributes.keys():
        raise Declined("the layout of B is not known")
    depth, columns, block_size = attributes["K"], attributes["N"], attributes["block_size"]
    sizes = {"depth": depth, "columns": columns}

    def run(launch: Launcher, a: Any, b: Any, scales: Any, *optional: Any) -> Any:
        zero_points, _, bias = (*optional, None, None, None)[:3]
        shape = packed_product_shape(*shapes(a, bias), **sizes)
        if b.size == 0:
            raise Unsuited
        check_packed_matrix(
            *shapes(b, scales, zero_points, None),
            **sizes,
            bits=bits,
            block_size=block_size,
            has_packed_zero_points=True,
        )
        weights = aligned(launch, b), dense(launch, scales), dense(launch, zero_points)
        rows, packing = prod(shape[:-1]), (depth, b.shape[1], block_size.bit_length() - 1)
        if rows <= _MOST_DIRECT_ROWS and depth % 16 == 0:
            y, threads = launch.empty(shape, dtype), 32 * rows * -(-columns // _COLUMNS_OF_A_WARP)
            pointers = aligned(launch, a), *weights, dense(launch, bias), y
            launch.each(program("packed_product", T=dtype, BITS=bits), threads, *pointers, rows, columns, packing)
            return y
        matrix = launch.empty((columns, depth), dtype)
        vector = vector_size(depth, matrix)
        packs = matrix.size // vector
        launch.each(
            program("unpack", T=dtype, BITS=bits, VECTOR=vector), packs, *weights, matrix, packs, depth, packing
        )
        return launch.gpu.blas.matmul(dense(launch, a).reshape(rows, depth), matrix.T, bias).reshape(shape)

    return Tuning("packed product kernel", run)
