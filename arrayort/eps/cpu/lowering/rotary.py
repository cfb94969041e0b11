"""The standard RotaryEmbedding and ONNX Runtime's."""

import numpy as np

from arrayort.array.dtypes import INT64
from arrayort.eps.cpu.kernels.rotary import rotate_into
from arrayort.eps.cpu.lowering.registry import Lowering, lowers, require_dtype
from arrayort.eps.cpu.tensor import Tensor
from arrayort.graph.ir import Node
from arrayort.ops.checks.rotary import rotary_heads, rotary_heads_shape
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.operands import shape_of


def as_heads(x: Tensor, heads: int) -> Tensor:
    """[batch, heads, length, size], from that or from [batch, length, hidden]."""
    return x if x.ndim == 4 else x.reshape((*x.shape[:2], heads, x.shape[2] // heads)).moveaxis(2, 1)


def _rotated(x: Tensor, heads: int, positions: Tensor, cos: Tensor, sin: Tensor, **form: bool) -> Tensor:
    out = x.recorder.empty(x.shape)
    if out.size:
        rotate_into(as_heads(out, heads), as_heads(x, heads), positions, cos, sin, **form)
    return out


def _settings(node: Node) -> tuple[int, int, bool]:
    get = node.attributes.get
    return get("num_heads", 0), get("rotary_embedding_dim", 0), bool(get("interleaved"))


@lowers("RotaryEmbedding")
def rotary_embedding(node: Node) -> Lowering:
    require_dtype(node, range(3))
    require_dtype(node, [3], [INT64])
    given_heads, rotary_size, interleaved = _settings(node)

    def emit(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None) -> Tensor:
        heads = rotary_heads_shape(x.shape, cos.shape, sin.shape, shape_of(positions), given_heads, rotary_size)[2]
        if positions is None:  # The tables have a row for each token.
            positions = x.recorder.tensor(np.arange(cos.shape[0] * cos.shape[1], dtype=INT64).reshape(cos.shape[:2]))
            cos, sin = (table.reshape((positions.size, table.shape[2])) for table in (cos, sin))
        return _rotated(x, heads, positions, cos, sin, interleaved=interleaved)

    return Lowering("rotary", emit)


@lowers("RotaryEmbedding", domain=CONTRIB_DOMAIN)
def contrib_rotary_embedding(node: Node) -> Lowering:
    require_dtype(node, [0, 2, 3])
    require_dtype(node, [1], [INT64])
    given_heads, rotary_size, interleaved = _settings(node)

    def emit(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        shapes = x.shape, positions.shape, cos.shape, sin.shape
        heads, pairs = rotary_heads(*shapes, heads=given_heads, rotary_size=rotary_size)
        tables = cos[:, :pairs], sin[:, :pairs]
        return _rotated(x, heads, positions, *tables, interleaved=interleaved, counting=positions.ndim < 2)

    return Lowering("rotary", emit)
