"""Turns a MatMul of blockwise dequantised weights into a MatMulNBits, whose kernel reads the weights packed."""

import numpy as np

from arrayort.array.dtypes import FLOAT32, INT16, PACKED_BITS, UINT8, is_integer, limits
from arrayort.array.protocol import Array
from arrayort.graph.emitting import Emit
from arrayort.graph.ir import Node, Value
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.optimize.patterns import Op, Var
from arrayort.optimize.rewriting import Declined, Outcome, RuleSet

rules = RuleSet()
_BLOCK_SIZES = (16, 32, 64, 128, 256)


def gives_blocks(node: Node) -> bool:
    return (
        node.op_type == "DequantizeLinear"
        and node.attributes.get("block_size") in _BLOCK_SIZES
        and any(user.op_type == "MatMul" for user in node.outputs[0].users)
    )


def _packed(matrix: Array, bits: int, length: int) -> Array:
    """Packs each column of the matrix into a row of bytes: `length` codes, counted from the dtype's lowest value."""
    per_byte = 8 // bits
    codes = np.zeros((matrix.shape[1], length + -length % per_byte), UINT8)
    codes[:, : len(matrix)] = (matrix.astype(INT16) - int(limits(matrix.dtype)[0])).T
    return codes if bits == 8 else codes[:, ::2] | codes[:, 1::2] << 4


@rules(Op("MatMul", Var("x"), Op("DequantizeLinear", name="widening")))
def packed_product(x: Value, widening: Node) -> Outcome:
    w, scales, zero_points = (None if value is None else value.constant for value in map(widening.input, range(3)))
    size = widening.attributes.get("block_size", 0)
    if size not in _BLOCK_SIZES or widening.attributes.get("axis", 1) not in (0, -2) or widening.definition.is_custom:
        return Declined("its weights are not in blocks of 16 to 256 along their depth")
    if w is None or scales is None or (zero_points is None and widening.input(2)) or w.ndim != 2 or not w.size:
        return Declined("its weights are not a constant matrix")
    (depth, columns), bits = w.shape, PACKED_BITS.get(w.dtype, 8 * w.dtype.itemsize)
    if not is_integer(w.dtype) or bits not in (4, 8) or {x.dtype, scales.dtype, widening.outputs[0].dtype} != {FLOAT32}:
        return Declined("it does not go from integers of 4 or 8 bits to float32")
    blocks = -(-depth // size)
    if scales.shape != (blocks, columns) or (zero_points is not None and zero_points.shape != scales.shape):
        return Declined("it lacks one scale for each block")
    if zero_points is None and not limits(w.dtype)[0]:  # MatMulNBits would default to the range's middle, not 0.
        zero_points = np.zeros(scales.shape, w.dtype)
    inputs = [_packed(w, bits, blocks * size).reshape(columns, blocks, -1), np.ascontiguousarray(scales.T)]
    inputs += [] if zero_points is None else [_packed(zero_points, bits, blocks)]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": size}
    return Emit("MatMulNBits", x, *inputs, opset=1, domain=CONTRIB_DOMAIN, **sizes)
