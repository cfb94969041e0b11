"""The optimiser's DotProductAttention, and its causal and sliding masks."""

from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import DType
from arrayort.eps import Node
from arrayort.eps.cuda.launcher import Launcher
from arrayort.eps.cuda.programs import Program, program
from arrayort.eps.cuda.tuned.copies import dense
from arrayort.eps.cuda.tuned.geometry import MOST_AXES, WIDEST, broadcast_strides, merged
from arrayort.eps.cuda.tuned.rules import Declined, Tuning, Unsuited, shared_dtype, tunes
from arrayort.ops.checks import Shape
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.attention import attention_scores_shape
from arrayort.ops.checks.standard_attention import checked_window
from arrayort.ops.operands import shapes
from arrayort.ops.registry import FUSED_DOMAIN

_DEEPEST, _LONGEST = 128, 2**30


class _Plan(NamedTuple):
    program: Program
    blocks: int
    threads: tuple[int]
    problem: tuple[Any, ...]


def tiling_for(dtype: DType, depth: int) -> dict[str, int]:
    """The largest tiles that fit 48 KiB of shared memory and spill no register."""
    depth = -(-depth // 32) * 32
    if dtype == FLOAT32:
        return {"DEPTH": depth, "KEYS": 32 if depth <= 64 else 16, "WARPS": 4 if depth <= 64 else 2}
    return {"DEPTH": depth, "KEYS": 64 if depth <= 64 else 32, "WARPS": 4}


@lru_cache(maxsize=1024)
def _plan(dtype: DType, bias_type: DType, scores: Shape, is_aligned: bool, *operands: tuple[Shape, Shape]) -> _Plan:
    """`operands` are the shapes and strides of the query, key, value, bias, keep and result."""
    *batch, queries, keys = scores
    strides = [broadcast_strides(*operand, scores) for operand in operands]
    sizes, *batch_strides = merged(tuple(batch), *(steps[:-2] for steps in strides))
    depths = operands[0][0][-1], operands[2][0][-1]
    if len(sizes) > MOST_AXES or max(queries, keys) > _LONGEST:
        raise Unsuited
    spans = [*(depth * dtype.itemsize for depth in depths), *(step for steps in strides[:3] for step in steps[:-1])]
    is_aligned = is_aligned and not any(span % WIDEST for span in spans)
    tiling = tiling_for(dtype, max(depths))
    tiles = -(-queries // (16 * tiling["WARPS"]))
    matrices = [(*steps[-2:], outer) for steps, outer in zip(strides, batch_strides, strict=True)]
    problem = queries, keys, *depths, tiles, (len(sizes), sizes), *matrices, is_aligned
    return _Plan(
        program("attention", T=dtype, Bias=bias_type, **tiling), prod(batch) * tiles, (32 * tiling["WARPS"],), problem
    )


def _result(launch: Launcher, shape: Shape, dtype: DType) -> Any:
    """Heads lie side by side in memory, so the Transpose and Reshape that join them are views."""
    if len(shape) < 4:
        return launch.empty(shape, dtype)
    y = launch.empty((shape[0], shape[-2], *shape[1:-2], shape[-1]), dtype)
    return y.transpose(0, *range(2, len(shape) - 1), 1, len(shape) - 1)


@tunes("DotProductAttention", domain=FUSED_DOMAIN)
def attention(node: Node) -> Tuning:
    dtype, get = shared_dtype(node, range(3)), node.attributes.get
    bias_type = dtype if node.input(3) is None else shared_dtype(node, [3])
    scoring = get("scale", 1.0), get("fill", -inf), not get("invert_keep"), bool(get("nan_to_zero"))

    def run(launch: Launcher, query: Any, key_t: Any, value: Any, bias: Any = None, keep: Any = None) -> Any:
        scores = attention_scores_shape(*shapes(query, key_t, value, bias, keep))
        if 0 in scores or not (0 < query.shape[-1] <= _DEEPEST and 0 < value.shape[-1] <= _DEEPEST):
            raise Unsuited
        inputs = [
            x if x.strides[-1] == x.itemsize else dense(launch, x) for x in (query, key_t.swapaxes(-1, -2), value)
        ]
        arrays = *inputs, bias, keep, _result(launch, (*scores[:-1], value.shape[-1]), dtype)
        is_aligned = not any(x.data.ptr % WIDEST for x in inputs)
        plan = _plan(
            dtype, bias_type, scores, is_aligned, *[((), ()) if x is None else (x.shape, x.strides) for x in arrays]
        )
        launch(plan.program, plan.blocks, plan.threads, *arrays, plan.problem, scoring)
        return arrays[-1]

    return Tuning("attention kernel", run)


@tunes("AttentionBias", domain=FUSED_DOMAIN)
def window_bias(node: Node) -> Tuning:
    """Its definition takes eight launches, in each layer of a decoder."""
    if node.input(2) is not None or node.input(3) is not None:
        raise Declined("the tuned AttentionBias takes no mask and no lengths")
    get = node.attributes.get
    sides = get("is_causal", 0), get("left_window_size", -1), get("right_window_size", -1)

    def run(launch: Launcher, query_shape: Shape, key_shape: Shape, *optional: Any) -> Any:
        queries, keys, past = query_shape[2], key_shape[2], (*optional, None, None, None)[2]
        bounds = (-1 if bound is None else bound for bound in checked_window(*sides))
        y = launch.empty((1, 1, 1, queries, keys), FLOAT32)
        launch.each(program("window_bias"), y.size, y, y.size, keys, scalar("past", past or 0), *bounds)
        return y

    return Tuning("window bias kernel", run)
