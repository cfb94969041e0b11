"""A decoder's attention in which each block of queries sees only some blocks of keys."""

from arrayort.array.dtypes import INT32
from arrayort.array.protocol import Array, ArrayModule
from arrayort.limits import check_size
from arrayort.ops.checks.arguments import scalar
from arrayort.ops.checks.grouped_query import cache_plan, check_block_layouts, grouped_head_size
from arrayort.ops.checks.layouts import check_layout
from arrayort.ops.checks.rotary import check_rotary_tables
from arrayort.ops.contrib.cache_storage import PASTS_AND_PRESENTS, appended
from arrayort.ops.contrib.domain import contrib
from arrayort.ops.contrib.grouped_query import grouped_heads, infer_grouped, listed, query_positions, visible_keys
from arrayort.ops.contrib.heads import attend
from arrayort.ops.contrib.rotary import turned_heads
from arrayort.ops.operands import shape_of, shapes


def _block_masks(xp: ArrayModule, row_starts: Array, columns: Array) -> Array:
    """From compressed sparse rows to [layouts, query blocks, key blocks]."""
    (layouts, entries), blocks = columns.shape, row_starts.shape[1] - 1
    xp.check_positions("block row index", row_starts, entries + 1)
    # The padding after a layout's last entry goes to a spare row.
    rows = (xp.arange(entries, dtype=INT32)[:, None] >= row_starts[:, None, 1:]).sum(2)
    columns = xp.where(rows < blocks, columns, 0)
    xp.check_positions("block column index", columns, blocks)
    check_size((layouts, blocks + 1, blocks), INT32.itemsize)
    masks = xp.zeros((layouts, blocks + 1, blocks), INT32)
    masks[xp.arange(layouts)[:, None], rows, columns] = 1
    return masks[:, :blocks] > 0


@contrib(
    "SparseAttention", host=("total_length",), reads=("key_lengths",), appends=PASTS_AND_PRESENTS, infer=infer_grouped
)
def sparse_attention(
    xp: ArrayModule,
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array,
    past_value: Array,
    row_starts: Array,
    columns: Array,
    total_length: int,
    key_lengths: Array,
    cos: Array | None = None,
    sin: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    sparse_block_size: int,
    scale: float = 0.0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
) -> tuple[Array, ...]:
    """The heads take the layouts in turn. Hidden blocks are masked, so they cost as much as the others."""
    head_size = grouped_head_size(*shapes(query, key, value), heads=num_heads, kv_heads=kv_num_heads)
    q, k, v = grouped_heads(query, key, value, num_heads, kv_num_heads)
    length, last_positions = query.shape[1], [end - 1 for end in listed(xp, key_lengths)]
    total_length = scalar("total_sequence_length", total_length)
    check_layout("key", k.shape, (*k.shape[:2], length, head_size))
    plan = cache_plan(length, k.shape, past_key.shape, past_value.shape, last_positions, total_length)
    positions, keys = query_positions(xp, plan, length), max(plan.ends, default=0)
    check_block_layouts(row_starts.shape, columns.shape, num_heads, sparse_block_size, max(total_length, keys))
    if do_rotary:
        check_rotary_tables(shape_of(cos), shape_of(sin), head_size)
        assert cos is not None and sin is not None
        q, k = (turned_heads(xp, x, positions, cos, sin, rotary_interleaved) for x in (q, k))
    presents = appended(xp, plan, past_key, k), appended(xp, plan, past_value, v)

    layouts = xp.arange(num_heads)[:, None] % len(columns)
    seen_blocks = _block_masks(xp, row_starts, columns)[layouts, positions[:, None] // sparse_block_size]
    visible = seen_blocks[..., xp.arange(keys) // sparse_block_size]
    if (causal := visible_keys(xp, plan, positions, keys, True, -1)) is not None:
        visible = visible & causal
    y = attend(xp, q, *(present[:, :, :keys] for present in presents), visible=visible, scale=scale).output
    return y.astype(query.dtype, copy=False), *presents
