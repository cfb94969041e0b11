"""RotaryEmbedding, the standard one and ONNX Runtime's."""

from functools import partial
from math import gcd, prod
from typing import Any

from arrayort.array.dtypes import INT64
from arrayort.eps import Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import program
from arrayort.eps.cuda.tuned.copies import dense
from arrayort.eps.cuda.tuned.geometry import vector_size
from arrayort.eps.cuda.tuned.rules import Tuning, Unsuited, shared_dtype, tunes
from arrayort.ops.checks.indices import check_position
from arrayort.ops.checks.rotary import rotary_heads, rotary_heads_shape
from arrayort.ops.contrib.domain import CONTRIB_DOMAIN
from arrayort.ops.operands import shape_of, shapes

_REFUSALS = [partial(check_position, "position")]


def _rotated(launch: Launcher, inputs: tuple[Any, ...], heads: int, pairs: int, interleaved: bool) -> Any:
    x, cos, sin, positions = (dense(launch, array) for array in inputs)
    if x.size == 0:
        raise Unsuited
    length = x.shape[-2]
    before, after, size = (heads, 1, x.shape[3]) if x.ndim == 4 else (1, heads, x.shape[2] // heads)
    vector = 1 if size % 2 else vector_size(gcd(size // 2, pairs, cos.shape[-1]), x, cos, sin)
    threads = -(-size // (2 * vector))
    tokens = cos.shape[:2] if positions is None else positions.shape
    angles = prod(cos.shape[:-1]), cos.shape[-1], length if len(tokens) == 2 and tokens[0] > 1 else 0, len(tokens) < 2
    count, y = x.size // size * threads, launch.empty(x.shape, x.dtype)
    kernel = program("rotary", T=x.dtype, VECTOR=vector, INTERLEAVED=interleaved)
    layout = before, length, after, threads, size, pairs
    launch.each(kernel, count, x, cos, sin, positions, y, *launch.faults, count, layout, angles)
    return y


def _attributes(node: Node) -> tuple[int, int, bool]:
    get = node.attributes.get
    return get("num_heads", 0), get("rotary_embedding_dim", 0), bool(get("interleaved"))


@tunes("RotaryEmbedding")
def rotary_embedding(node: Node) -> Tuning:
    shared_dtype(node, range(3))
    num_heads, rotary_size, interleaved = _attributes(node)

    def run(launch: Launcher, x: Any, cos: Any, sin: Any, positions: Any = None) -> Any:
        heads = rotary_heads_shape(x.shape, cos.shape, sin.shape, shape_of(positions), num_heads, rotary_size)[2]
        return _rotated(launch, (x, cos, sin, positions), heads, cos.shape[-1], interleaved)

    return Tuning("rotary kernel", run, _REFUSALS)


@tunes("RotaryEmbedding", domain=CONTRIB_DOMAIN)
def rotary_embedding_by_positions(node: Node) -> Tuning:
    shared_dtype(node, (0, 2, 3))
    shared_dtype(node, [1], [INT64])
    num_heads, rotary_size, interleaved = _attributes(node)

    def run(launch: Launcher, x: Any, positions: Any, cos: Any, sin: Any) -> Any:
        heads, pairs = rotary_heads(*shapes(x, positions, cos, sin), heads=num_heads, rotary_size=rotary_size)
        return _rotated(launch, (x, cos, sin, positions), heads, pairs, interleaved)

    return Tuning("rotary kernel", run, _REFUSALS)
