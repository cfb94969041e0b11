"""GatherPacked: rows of an embedding table that stays in a format of GGUF files."""

from onnx import TensorProto

from arrayort.array.dtypes import BFLOAT16, FLOAT16, FLOAT32, from_onnx
from arrayort.array.protocol import Array, ArrayModule
from arrayort.errors import Fail
from arrayort.limits import check_size
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.contrib.domain import Attributes, Types, contrib
from arrayort.ops.gguf import dequantize_packed
from arrayort.ops.gguf.blocks import FORMATS
from arrayort.ops.registry import Type

# By ggml's numbers for its types: those that ONNX Runtime takes.
_PLAIN = {0: FLOAT32, 1: FLOAT16, 30: BFLOAT16}
_BLOCKED = {
    2: "q4_0",
    6: "q5_0",
    8: "q8_0",
    13: "q5_k",
    14: "q6_k",
    16: "iq2_xxs",
    17: "iq2_xs",
    18: "iq3_xxs",
    20: "iq4_nl",
    22: "iq2_s",
    23: "iq4_xs",
    42: "q2_0",
}


def _infer(inputs: Types, attributes: Attributes) -> list[Type]:
    shape = None if inputs[1].shape is None else (*inputs[1].shape, attributes.get("K"))
    return [Type(from_onnx(attributes.get("output_dtype", TensorProto.BFLOAT16)), shape)]


@contrib("GatherPacked", host_only=True, infer=_infer)
def gather_packed(
    xp: ArrayModule, table: Array, indices: Array, *, K: int, packed_type: int, output_dtype: int = TensorProto.BFLOAT16
) -> Array:
    """An index outside the table selects its first row, as the schema says."""
    check_layout("data", table.shape, ("rows", "bytes"))
    positions = xp.where((indices >= 0) & (indices < len(table)), indices, 0).ravel()
    xp.check_positions("index", positions, len(table))
    check_size(shape := (*indices.shape, K), FLOAT32.itemsize)
    if packed_type in _PLAIN:
        check_layout("data", table.shape, ("rows", K * _PLAIN[packed_type].itemsize))
        return table.take(positions, 0).view(_PLAIN[packed_type]).astype(from_onnx(output_dtype)).reshape(shape)
    if packed_type not in _BLOCKED:
        raise Fail(f"packed_type must be one of {sorted(_PLAIN | _BLOCKED)}, not {packed_type}")
    elements, layout, _ = FORMATS[name := f"gguf:{_BLOCKED[packed_type]}"]
    check_layout("data", table.shape, ("rows", K // elements * layout.itemsize))
    blocks = table.take(positions, 0).ravel()
    return dequantize_packed(xp, blocks, format=name, shape=shape, output_dtype=output_dtype)
