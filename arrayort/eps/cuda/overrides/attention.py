"""Attention whose scores never reach memory: tiles for many queries, and keys that are split up for a single one."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Formula
from arrayort.compiler.lazy import LazyArray
from arrayort.compiler.module import LazyModule
from arrayort.compiler.symbols import least
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cuda.geometry import THREADS, WARP, Divisor, ceil_div
from arrayort.eps.cuda.overrides.operands import cheap_formula_of, narrowed, stretched
from arrayort.eps.cuda.overrides.table import overrides
from arrayort.eps.cuda.walks import by_matrix, in_turn
from arrayort.ops.attention_steps import attended_heads
from arrayort.ops.dot_product_attention import attended

Scoring = Callable[[LazyArray], LazyArray]

DEEPEST_HEAD, _DEEPEST_TILED_HEAD, _LONGEST = 512, 128, 2**30
_KEYS_OF_A_PART, _MOST_PARTS = 32, 64


class Lengths(NamedTuple):
    """For a cache that its sequences fill to lengths which only the GPU knows. As keys.cuh takes them."""

    last_positions: Tensor | None = None
    heads: Divisor = Divisor(1)
    is_prompt: bool = False
    is_causal: bool = False
    window: int = 0


_ALL_KEYS = Lengths()


def tiling_for(dtype: DType, depth: int) -> dict[str, int]:
    """The largest tiles that fit 48 KiB of shared memory and spill no register."""
    depth = ceil_div(depth, WARP) * WARP
    if dtype == FLOAT32:
        return {"DEPTH": depth, "KEYS": 32 if depth <= 64 else 16, "WARPS": 4 if depth <= 64 else 2}
    return {"DEPTH": depth, "KEYS": 64 if depth <= 64 else 32, "WARPS": 4}


def _suits(query: LazyArray, value: LazyArray, scores: Shape) -> bool:
    """A head that is too deep for the tiles is quicker on cuBLAS, unless there is only one query."""
    deepest = DEEPEST_HEAD if scores[-2] == 1 else _DEEPEST_TILED_HEAD
    has_depths = 0 < query.shape[-1] <= deepest and 0 < value.shape[-1] <= deepest
    return query.dtype == FLOAT32 and has_depths and 0 < scores[-2] <= _LONGEST and 0 < scores[-1] <= _LONGEST


def _masks_pairs(scoring: Formula) -> bool:
    """Whether it depends on both the query and the key, as a causal mask does."""
    return all(any(x.strides[axis] for x in scoring.inputs) for axis in (-2, -1))


def _attend(
    operands: list[Formula], scoring: Formula, epilogue: Formula, out: Tensor, nan_to_zero: bool, lengths: Lengths
) -> None:
    """The query, the key and the value have a row for each position, and broadcast against the scores."""
    recorder, (*batch, queries, keys) = out.recorder, scoring.shape
    query, key, value = (
        by_matrix(stretched(x, (*batch, rows, x.shape[-1])))
        for x, rows in zip(operands, (queries, keys, keys), strict=True)
    )
    key_depth, value_depth = operands[0].shape[-1], operands[2].shape[-1]
    arguments = {"query": query, "key": key, "value": value, "scoring": by_matrix(scoring), **lengths._asdict()}
    arguments |= {"queries": queries, "keys": keys, "key_depth": key_depth, "value_depth": value_depth}
    depth = int(max(key_depth, value_depth))
    if queries > 1 and depth <= _DEEPEST_TILED_HEAD:
        tiling = tiling_for(operands[0].dtype, depth)
        tiles, threads = ceil_div(queries, 16 * tiling["WARPS"]), (WARP * tiling["WARPS"], 1)
        variant = {"T": operands[0].dtype, **tiling, "MAY_HIDE_TILES": _masks_pairs(scoring)}
        arguments |= {"y": by_matrix(epilogue, out), "query_tiles": Divisor(tiles), "nan_to_zero": nan_to_zero}
        recorder.launch("attention", prod(batch) * tiles, threads, variant, **arguments)
        return
    parts = least(ceil_div(keys, _KEYS_OF_A_PART), _MOST_PARTS) if queries == 1 else 1
    warps = prod(batch) * queries * parts
    partials, grid = recorder.empty((warps, value_depth + 2)), (ceil_div(warps * WARP, THREADS), (THREADS, 1))
    arguments |= {"partials": partials, "warps": warps, "parts": Divisor(parts), "query_count": Divisor(queries)}
    recorder.launch("split_keys", *grid, {"DEPTH": ceil_div(depth, WARP) * WARP}, **arguments)
    joined = {"partials": partials, "parts": parts, "value_depth": Divisor(value_depth), "nan_to_zero": nan_to_zero}
    recorder.each("join_parts", out.size, {}, y=in_turn(epilogue, out), **joined)


def _result(xp: LazyModule, epilogue: Formula) -> Tensor:
    """Heads lie side by side in memory, so the Transpose and Reshape that join them are views."""
    rank = len(epilogue.shape)
    return xp.recorder.empty(
        epilogue.shape, epilogue.dtype, [0, rank - 2, *range(1, rank - 2), rank - 1] if rank > 3 else None
    )


@overrides(attended)
def _attended(
    xp: LazyModule,
    query: LazyArray,
    key_t: LazyArray,
    value: LazyArray,
    shape: Shape,
    scoring: Scoring,
    nan_to_zero: bool,
) -> Any:
    if not _suits(query, value, shape) or (scores := xp.as_epilogue(scoring, shape, FLOAT32)) is None:
        return NotImplemented
    operands = list(map(cheap_formula_of, narrowed(query, key_t, value)))
    operands[1] = operands[1].transpose([*range(key_t.ndim - 2), key_t.ndim - 1, key_t.ndim - 2])

    def finish(epilogue: Formula) -> Tensor:
        _attend(operands, scores, epilogue, out := _result(xp, epilogue), nan_to_zero, _ALL_KEYS)
        return out

    return xp.deferred("attention", (*shape[:-1], value.shape[-1]), FLOAT32, finish)


def attended_groups(
    xp: LazyModule, operands: list[Formula], scoring: Formula, lengths: Lengths = _ALL_KEYS
) -> LazyArray:
    """Of [batch, heads, positions, size], where neighbouring query heads may share a key head."""
    (batch, heads, queries, _), (_, groups, _, depth) = scoring.shape, operands[2].shape

    def grouped(shape: Shape) -> Shape:
        return batch, groups, shape[1] // groups, *shape[2:]

    def finish(epilogue: Formula) -> Tensor:
        out = _result(xp, epilogue)
        *inputs, scores, results = (x.reshape(grouped(x.shape)) for x in (*operands, scoring, epilogue))
        _attend(inputs, scores, results, out.reshape(results.shape), False, lengths)
        return out

    return xp.deferred("attention", (batch, heads, queries, depth), FLOAT32, finish)


@overrides(attended_heads)
def _attended_heads(
    xp: LazyModule, query: LazyArray, key: LazyArray, value: LazyArray, scale: float, scoring: Scoring
) -> Any:
    shape = (*query.shape[:3], key.shape[2])
    if (
        not _suits(query, value, shape)
        or (scores := xp.as_epilogue(lambda x: scoring(x * scale), shape, FLOAT32)) is None
    ):
        return NotImplemented
    return attended_groups(xp, list(map(cheap_formula_of, narrowed(query, key, value))), scores)
