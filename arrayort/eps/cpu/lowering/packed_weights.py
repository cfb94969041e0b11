"""MatMulNBits, on its weights as they are quantised."""

from collections.abc import Callable
from math import prod

from arrayort.array.dtypes import UINT8
from arrayort.eps.cpu.kernels.epilogue import Epilogue
from arrayort.eps.cpu.kernels.packed_product import Packing, multiply_packed, pack_blocks
from arrayort.eps.cpu.lowering.registry import Declined, Lowering, Unfinished, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.packed_weights import check_packed_matrix, packed_product_shape
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.operands import shape_of


@lowers("MatMulNBits", domain=CONTRIB_DOMAIN)
def matmul_n_bits(node: Node) -> Lowering:
    require_dtype(node, [0, 2, 5])
    require_dtype(node, [1, 3], [UINT8])
    attributes, weights = node.attributes, node.input(1)
    if node.input(4) or attributes.get("weight_prepacked") or not {"K", "N", "block_size"} <= attributes.keys():
        raise Declined("the native MatMulNBits needs each column's blocks in order")
    if weights is None or weights.constant is None or not weights.constant.size:
        raise Declined("the native MatMulNBits needs constant weights")
    depth, columns = attributes["K"], attributes["N"]
    packing = Packing(attributes.get("bits", 4), attributes["block_size"], node.input(3) is not None)

    def pack(b: Tensor, scales: Tensor, zero_points: Tensor | None) -> Tensor:
        sizes = {"depth": depth, "columns": columns, "bits": packing.bits, "block_size": packing.block_size}
        check_packed_matrix(b.shape, scales.shape, shape_of(zero_points), None, **sizes, has_packed_zero_points=True)
        return pack_blocks(b, scales, zero_points, packing)

    def emit(a: Tensor, *others: Tensor | None, packed: Callable[[], Tensor]) -> Unfinished:
        bias = others[4] if len(others) > 4 else None
        shape = packed_product_shape(a.shape, shape_of(bias), depth=depth, columns=columns)
        panels, matrix = packed(), (1, prod(shape[:-1]), columns)

        def finish(epilogue: Epilogue) -> Tensor:
            out = a.recorder.empty(shape, epilogue.dtype())
            epilogue = epilogue.after_adding(bias).viewed(lambda x: x.broadcast_to(shape).reshape(matrix))
            multiply_packed(a.reshape((matrix[1], depth)), panels, packing, out.reshape(matrix), epilogue)
            return out

        return Unfinished(shape, finish)

    return Lowering("packed product", emit, takes_epilogue=True, weights=(1, 2, 3), pack=pack)
