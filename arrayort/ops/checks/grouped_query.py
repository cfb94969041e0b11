"""The inputs of ONNX Runtime's GroupQueryAttention and SparseAttention."""

from collections.abc import Sequence
from operator import sub
from typing import NamedTuple

from arrayort.errors import InvalidArgument
from arrayort.ops.checks import Shape
from arrayort.ops.checks.layouts import check_layout, check_together
from arrayort.ops.checks.multi_head import checked_head_size


class CachePlan(NamedTuple):
    """For each entry of the batch, the queries stand at [start, end) of a cache of length `capacity`."""

    starts: Shape
    ends: Shape
    capacity: int
    is_prompt: bool  # Nothing was cached before this call.
    # For a cache that holds only a window: the positions that it lost before this call, and the rows that it loses now.
    dropped: Shape = ()
    evicted: Shape = ()


def grouped_head_size(query: Shape, key: Shape | None, value: Shape | None, *, heads: int, kv_heads: int) -> int:
    """The query is [batch, sequence, hidden]. Without a key and a value, it holds all three side by side.

    A key and a value of length 0 add nothing to the cache, which another layer has then filled.
    """
    if kv_heads < 1 or heads % kv_heads:
        raise InvalidArgument(f"num_heads {heads} is not a multiple of kv_num_heads {kv_heads}")
    check_layout("query", query, ("batch", "sequence", "hidden"))
    check_together(key=key, value=value)
    size = checked_head_size("the query", query[2], heads if key else heads + 2 * kv_heads)
    check_layout("key", key, (*query[:2], kv_heads * size), (query[0], 0, kv_heads * size))
    check_layout("value", value, key or ())
    return size


def cache_capacity(
    length: int, key: Shape, past_key: Shape | None, past_value: Shape | None, length_count: int, total_length: int
) -> int:
    """A past that is at least `total_length` long is a buffer, which keeps its length. A shorter one grows."""
    batch, kv_heads, _, size = key
    check_together(past_key=past_key, past_value=past_value)
    check_layout("past_key", past_key, (batch, kv_heads, "past", size))
    stored = past_key[2] if past_key else 0
    check_layout("past_value", past_value, (batch, kv_heads, stored, size))
    check_layout("seqlens_k", (length_count,), (batch,))
    if total_length < length:
        raise InvalidArgument(f"total_sequence_length {total_length} is less than the query's length {length}")
    return max(stored, total_length)


def cache_plan(
    length: int,
    key: Shape,
    past_key: Shape | None,
    past_value: Shape | None,
    last_positions: Sequence[int],
    total_length: int,
    query_lengths: Sequence[int] | None = None,
) -> CachePlan:
    """For GroupQueryAttention's `length` queries and its inputs, with `key` as [batch, kv_heads, sequence, size]."""
    batch, _, new_keys, _ = key
    capacity = cache_capacity(length, key, past_key, past_value, len(last_positions), total_length)
    stored = past_key[2] if past_key else 0
    ends, is_prompt = tuple(last + 1 for last in last_positions), query_lengths is None and total_length == length
    if query_lengths is None:
        query_lengths = ends if is_prompt else [length] * batch  # Only a prompt may be padded.
    check_layout("query_seqlens", (len(query_lengths),), (batch,))
    for end, new in zip(ends, query_lengths, strict=True):
        if not (0 <= new <= min(length, end) and 0 < end <= min(capacity, stored + min(new, new_keys))):
            raise InvalidArgument(
                f"seqlens_k {end - 1} does not fit {new} new positions from a query of {length}, a past of {stored} "
                f"and a total_sequence_length of {total_length}"
            )
    return CachePlan(tuple(end - new for end, new in zip(ends, query_lengths, strict=True)), ends, capacity, is_prompt)


def window_plan(
    window: int,
    key: Shape,
    past_key: Shape | None,
    past_value: Shape | None,
    last_positions: Sequence[int],
    total_length: int,
    query_lengths: Sequence[int] | None = None,
) -> CachePlan:
    """As `cache_plan`, for `sliding_window_cache`. The plan's capacity holds the old rows and the new ones together.

    A full cache evicts all but its window at once, so the length of the text alone tells which positions it holds.
    """
    if past_key is None or past_value is None:
        raise InvalidArgument("sliding_window_cache needs the inputs past_key and past_value")
    check_layout("past_key", past_key, (*key[:2], "capacity", key[3]))
    check_layout("past_value", past_value, past_key)
    length, capacity = key[2], past_key[2]
    if not 0 < window <= capacity:
        raise InvalidArgument(f"local_window_size {window} must be between 1 and the cache's capacity {capacity}")
    whole = (*key[:2], total_length, key[3])
    text, stride = (
        cache_plan(length, key, whole, whole, last_positions, total_length, query_lengths),
        capacity - window + 1,
    )

    def lost(count: int) -> int:
        return -(-max(count - capacity, 0) // stride) * stride

    dropped = tuple(map(lost, text.starts))
    starts, ends, evicted = (tuple(map(sub, x, dropped)) for x in (text.starts, text.ends, map(lost, text.ends)))
    return CachePlan(starts, ends, max([capacity, *ends]), text.is_prompt, dropped, evicted)


def check_block_layouts(row_starts: Shape, columns: Shape, heads: int, block_size: int, length: int) -> None:
    """SparseAttention's masks of blocks, which must reach to a text of `length`."""
    check_layout("block_row_indices", row_starts, ("layouts", "blocks + 1"))
    check_layout("block_col_indices", columns, (row_starts[0], "entries"))
    if not columns[0] or heads % columns[0]:
        raise InvalidArgument(f"num_heads {heads} is not a multiple of the {columns[0]} layouts")
    if block_size < 1 or (row_starts[1] - 1) * block_size < max(length, 1):
        raise InvalidArgument(f"{row_starts[1] - 1} blocks of {block_size} do not cover {length} positions")
