"""DequantizePacked: the block formats of GGUF files."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from arrayort.array.dtypes import from_onnx
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.packing import block_count
from arrayort.ops.gguf import lattices, scalars  # noqa: F401  They fill FORMATS.
from arrayort.ops.gguf.blocks import FORMATS
from arrayort.ops.registry import op


@op("DequantizePacked", since=29, host_only=True)
def dequantize_packed(
    xp: ArrayModule, x: Array, *, format: str, shape: Sequence[int], output_dtype: int = TensorProto.FLOAT
) -> Array:
    check_choice("format", format, FORMATS)
    elements, layout, decode = FORMATS[format]
    if not block_count(x.shape, shape, elements, layout.itemsize):
        return np.empty(shape, from_onnx(output_dtype))
    blocks = np.ascontiguousarray(x).view(layout)
    fields = [blocks[name] for name in layout.names or ()]
    return decode(*fields).reshape(shape).astype(from_onnx(output_dtype), copy=False)
