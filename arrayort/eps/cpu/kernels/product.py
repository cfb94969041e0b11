"""Matrix products and convolutions as one kernel: rows read in place through offset tables, times packed panels."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from math import gcd, prod
from typing import NamedTuple

from arrayort.array.dtypes import INT16
from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.symbols import repeated
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div, round_up
from arrayort.eps.cpu.kernels.arithmetic import BFLOAT16_WEIGHTS, FLOATS, Arithmetic
from arrayort.eps.cpu.kernels.deep_tile import deep_tile_routine
from arrayort.eps.cpu.kernels.epilogue import Lines, Operands, Scalars, finish
from arrayort.eps.cpu.kernels.tile import (
    CACHE_LINE,
    accumulate,
    prefetch_steps,
    row_tiles,
    tile_routine,
    zero_sums,
)
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.target import Tile
from arrayort.eps.cpu.staging.values import Staged, Variable

# What may stay in a core's second-level cache while the other operand streams through it.
_CACHED_BYTES = 256 * 1024
# Fewer rows than this do too little work on a panel to pay for fetching it.
_LEAST_BLOCK_ROWS = 96
# Each band reads all the weights again, so thinner bands are cut only if the panels cannot keep the threads busy.
_LEAST_BAND_ROWS = 48
# Up to this depth, calling the tile routine would cost nearly as much as the tile, so the tile is inlined.
_SHALLOW_DEPTH = 160
_LONGEST_INLINE_EPILOGUE = 12  # In operations. An inlined epilogue is compiled once for each vector of the tile.


class Rows(NamedTuple):
    """A left operand of shape [*batch, *rows, *depth], with the number of its batch axes and of its row axes."""

    tensor: Tensor
    batch_rank: int
    row_rank: int


class Unpacking(NamedTuple):
    """How to widen panels that are stored in fewer bits. A task widens each panel into its scratch memory."""

    stage: Callable[..., None]  # Called as stage(k, panels, panel number, depth, width, settings).
    settings: Hashable


def _prefetch_tile(tensors: Sequence[Lines], batch: Staged, rows: Iterator[Staged], column: Staged, width: int) -> None:
    """Prefetches what the epilogue will touch while the tile is multiplied.

    The CPU cannot predict rows so far apart.
    """
    for row in rows:
        for lines in tensors:
            for offset in range(0, width, CACHE_LINE // 4) if not isinstance(lines, Scalars) else ():
                (lines.at(batch, row) + (column + offset)).prefetch()


def _product(
    k: TaskBuilder,
    multiply_tile: Staged,
    multiply_deep_tile: Staged,
    a: Pointer,
    tables: tuple[Pointer, Pointer, Pointer, Pointer],
    panels: Pointer,
    output: Lines,
    operands: Operands,
    sizes: tuple[Staged, Staged, Staged, Staged],
    cut: tuple[Staged, Staged, Staged, Staged, Staged],
    prefetch: tuple[Staged, Staged],
    *,
    tile: Tile,
    arithmetic: Arithmetic,
    expression: Expression,
    inline: bool,
    unpacking: Unpacking | None,
) -> None:
    """A task is a band of rows times a group of panels. Each block of the band is multiplied by each panel in turn."""
    a_batches, row_offsets, taps, panel_batches = tables
    rows, columns, tap_count, run = sizes
    block_rows, band_rows, bands, group_columns, groups = cut
    ahead_step, ahead_per_tile = prefetch
    width, depth = tile.vectors * k.lanes, tap_count * run
    batch, band, group = k.task // (bands * groups), k.task // groups % bands, k.task % groups
    bottom, right = ((band + 1) * band_rows).at_most(rows), ((group + 1) * group_columns).at_most(columns)
    a, panels = a + a_batches[batch], panels + panel_batches[batch]
    sums = k.stack(arithmetic.sums, tile.rows * width)

    def store(value: Staged, row: Staged, column: Staged, mask: Staged | None) -> None:
        output.at(batch, row).store(column, finish(k, expression, operands, value, (batch, row, column), mask), mask)

    def multiply_in_line(first: Staged, column: Staged, panel: Pointer) -> None:
        totals = zero_sums(k, tile.rows, tile.vectors, arithmetic)
        for tap in k.range(tap_count):
            lines = [a + (row_offsets[first + r] + taps[tap]) for r in range(tile.rows)]
            accumulate(totals, lines, panel + tap * run * width, run, arithmetic)
        for r, row_totals in enumerate(totals):
            for v, total in enumerate(row_totals):
                store(total.get(), first + r, column + v * k.lanes, None)

    def multiply_by_call(first: Staged, count: Staged, column: Staged, panel: Pointer, ahead: Staged) -> None:
        _prefetch_tile([output, *operands.lines], batch, k.range(first + count, start=first), column, width)
        left, upcoming = (a, row_offsets + first, count), (panel + width * depth).cast("i8") + ahead
        for is_deep in k.cases(multiply_deep_tile != 0):
            routine, *inner = (multiply_deep_tile, multiply_tile) if is_deep else (multiply_tile,)
            k.call(routine, *inner, *left, taps, tap_count, run, panel, sums, width, upcoming, ahead_step)
        for whole in k.cases(column + width <= columns):
            for row in k.range(count):
                line = sums + row * width
                if whole:
                    with k.abreast(gcd(tile.vectors, 4)):
                        for at in range(0, width, k.lanes):
                            store(line.load(at), first + row, column + at, None)
                    continue
                for offset in k.range(columns - column, step=k.lanes):
                    store(line.load(offset), first + row, column + offset, k.first_lanes(columns - column - offset))

    for top in k.range(bottom, start=band * band_rows, step=block_rows):
        for column in k.range(right, start=group * group_columns, step=width):
            if unpacking:
                unpacking.stage(k, panels, column // width, depth, width, unpacking.settings)
            panel = k.scratch if unpacking else panels + column * depth
            ahead = Variable(k.integer(0))  # Bytes of the next panel that earlier tiles have prefetched.
            for first, count in row_tiles(k, tile, top, (top + block_rows).at_most(bottom)):
                for in_line in k.cases((count == tile.rows) & (column + width <= columns)) if inline else [False]:
                    if in_line:
                        multiply_in_line(first, column, panel)
                    else:
                        multiply_by_call(first, count, column, panel, ahead.get())
                ahead.add(ahead_per_tile)


@repeated
def _cut(
    tile: Tile, rows: int, panels: int, panel_bytes: int, row_bytes: int, tasks: int, threads: int
) -> tuple[int, int, int]:
    """The rows of a block, the rows of a band and the panels of a group, for about `tasks` tasks."""
    if panels * panel_bytes <= _CACHED_BYTES:  # The weights stay in cache, and the rows pass by once.
        most_rows = 8 * tile.rows
    else:
        most_rows = max(_LEAST_BLOCK_ROWS, _CACHED_BYTES // row_bytes)
    blocks = ceil_div(rows, most_rows)
    if panels < tasks:
        shares_evenly = panels % threads == 0 or panels >= 4 * threads
        most_bands = rows // _LEAST_BAND_ROWS if shares_evenly else ceil_div(rows, 2 * tile.rows)
        blocks = max(blocks, min(ceil_div(tasks, panels), most_bands))
    bands = min(blocks, tasks)
    band_rows = round_up(ceil_div(rows, bands), tile.rows)
    block_rows = round_up(ceil_div(band_rows, ceil_div(band_rows, most_rows + tile.rows)), tile.rows)
    return block_rows, band_rows, ceil_div(panels, ceil_div(tasks, bands))


def multiply(
    a: Rows,
    panels: Tensor,
    out: Tensor,
    epilogue: Formula,
    arithmetic: Arithmetic = FLOATS,
    *,
    fixed_depth: bool = False,
    unpacking: Unpacking | None = None,
    row_batches: Tensor | None = None,
    panel_batches: Tensor | None = None,
) -> None:
    """`out` and the epilogue's operands are [batch, rows, columns]; `panels` broadcasts to a's batch axes.

    Panels of int16 hold bfloat16. A shallow product gets a kernel of its own only if weights fix its depth
    (`fixed_depth`), since that kernel costs a compile. `row_batches` and `panel_batches` give each matrix's offset in
    place of the strides, for matrices that are chosen at run time.
    """
    if not out.size:
        return
    x, recorder, (batches, rows, columns) = a.tensor, out.recorder, out.shape
    panel_count, depth, width = panels.shape[-3:]
    arithmetic = BFLOAT16_WEIGHTS if panels.dtype == INT16 else arithmetic
    tile = recorder.target.tile_of_width(width)
    tile = tile._replace(rows=tile.rows - arithmetic.spare_rows)
    batch_axes, row_axes = slice(a.batch_rank), slice(a.batch_rank, a.batch_rank + a.row_rank)
    # The depth's innermost axes form one dense run; its other axes are walked as taps.
    run, last_tap = 1, x.ndim
    while last_tap > row_axes.stop and (x.shape[last_tap - 1] == 1 or x.strides[last_tap - 1] == run):
        last_tap -= 1
        run *= x.shape[last_tap]
    tap_axes = slice(row_axes.stop, last_tap)
    panels = panels.broadcast_to(x.shape[batch_axes] + panels.shape[-3:])
    tables = [recorder.offsets(x.shape[axes], x.strides[axes]) for axes in (batch_axes, row_axes, tap_axes)]
    tables[0] = row_batches or tables[0]
    tables.append(panel_batches or recorder.offsets(panels.shape[batch_axes], panels.strides[batch_axes]))

    # A product with few rows is bound by reading its weights, so count at least a whole tile of rows.
    tasks = ceil_div(recorder.task_count(batches * max(rows, tile.rows) * panel_count * width * (depth + 8)), batches)
    panel_bytes = depth * width * panels.dtype.itemsize
    block_rows, band_rows, group_panels = _cut(tile, rows, panel_count, panel_bytes, depth * 4, tasks, recorder.threads)
    bands, groups = ceil_div(rows, band_rows), ceil_div(panel_count, group_panels)
    instructions = sum([bool(each.operands) for each in epilogue.expression.instructions])
    recorder.launch(
        _product,
        batches * bands * groups,
        tile_routine(recorder.target, tile, arithmetic),
        deep_tile_routine(recorder.target, tile, arithmetic, depth),
        x,
        tuple(tables),
        panels,
        Lines(out, *out.strides[:2]),
        Operands.of(epilogue),
        (rows, columns, prod(x.shape[tap_axes]), run),
        (block_rows, band_rows, bands, group_panels * width, groups),
        prefetch_steps(tile, recorder.target.lanes, depth, block_rows, arithmetic),
        tile=tile,
        arithmetic=arithmetic,
        expression=epilogue.expression,
        inline=fixed_depth and depth <= _SHALLOW_DEPTH and instructions <= _LONGEST_INLINE_EPILOGUE,
        unpacking=unpacking,
        scratch_bytes=panel_bytes if unpacking else 0,
    )
