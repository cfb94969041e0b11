"""DequantizePacked: the block formats of GGUF files."""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from arrayort.array.dtypes import from_onnx
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.checks.packing import block_count
from arrayort.ops.gguf import lattices, scalars  # noqa: F401  They fill FORMATS.
from arrayort.ops.gguf.blocks import FORMATS, decoded
from arrayort.ops.registry import op


@op("DequantizePacked", since=29, host_only=True)
def dequantize_packed(
    xp: ArrayModule, x: Array, *, format: str, shape: Sequence[int], output_dtype: int = TensorProto.FLOAT
) -> Array:
    check_choice("format", format, FORMATS)
    elements, layout, _ = FORMATS[format]
    if not block_count(x.shape, shape, elements, layout.itemsize):
        return np.empty(shape, from_onnx(output_dtype))
    return decoded(x.reshape(-1, layout.itemsize), format).reshape(shape).astype(from_onnx(output_dtype), copy=False)
