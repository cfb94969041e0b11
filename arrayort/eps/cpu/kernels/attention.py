"""Attention, a block of queries and of keys at a time, so that the scores never leave the cache.

The softmax is online: when a later block holds a higher score, what has been summed so far is scaled down to match.
"""

from typing import Any, NamedTuple

from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.symbols import greatest, least
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div, round_up
from arrayort.eps.cpu.kernels.epilogue import Lines, Operands, Scalars, finish, is_same_in_columns
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.rows import store_and_find_peak, store_powers
from arrayort.eps.cpu.kernels.tile import CACHE_LINE, row_tiles, tile_routine
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import exp_of_negative, isnan
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.target import Tile
from arrayort.eps.cpu.staging.values import Operand, Staged, Variable

_BLOCK_KEYS = 384  # A multiple of every panel's width.
_LOWEST = -3.4028234e38  # A finite starting peak keeps a block of masked keys from giving NaN.
_MOST_BLOCK_ROWS = 96  # A multiple of every vector's lanes.
_OVERLAPPED_ROWS = 4  # The peaks of this many rows are found before their powers, so that the CPU can overlap the rows.
_SOFTMAX_WORK = 32


class _Heads(NamedTuple):
    """A tensor (a pointer, inside a kernel), with a table of each head's offset in it."""

    data: Any
    offsets: Any

    @staticmethod
    def of(x: Tensor, batch: tuple[int, ...], inner_rank: int) -> "_Heads":
        x = x.broadcast_to(batch + x.shape[-inner_rank:])
        return _Heads(x, x.recorder.offsets(batch, x.strides[: len(batch)]))

    def at(self, head: Staged) -> Pointer:
        return self.data + self.offsets[head]


def _attend(
    k: TaskBuilder,
    routines: tuple[Staged, Staged],
    tensors: tuple[_Heads, _Heads, _Heads, _Heads],
    masks: Operands,
    tables: tuple[Pointer, Pointer],
    sizes: tuple[Staged, Staged, Staged, Staged],
    strides: tuple[Staged, Staged],
    block_rows: Staged,
    blocks: Staged,
    *,
    tiles: tuple[Tile, Tile],
    expression: Expression,
    nan_to_zero: bool,
) -> None:
    (queries, keys, depth, features), (score_stride, out_stride), (query_rows, score_rows) = sizes, strides, tables
    head, top = k.task // blocks, k.task % blocks * block_rows
    query, key_panels, value_panels, out = (tensor.at(head) for tensor in tensors)
    masks = masks._replace(lines=[type(mask)(mask.data.at(head), 0, mask.row_stride) for mask in masks.lines])
    rows, scores = (queries - top).at_most(block_rows), k.scratch
    peaks, totals, new_peaks, new_totals, rescales, factors = (k.stack("float", _MOST_BLOCK_ROWS) for _ in range(6))
    taps = k.stack("i64")
    taps[0] = k.integer(0)
    for index in k.range(rows, step=k.lanes):
        for table, value in ((peaks, _LOWEST), (new_peaks, _LOWEST), (totals, 0), (new_totals, 1)):
            table.store(index, k.vector(value))

    def multiply(
        routine: Staged,
        a: Pointer,
        lines: Pointer,
        count: Staged,
        run: Staged,
        b: Pointer,
        to: Pointer,
        stride: Operand,
    ) -> None:
        """Calls a tile routine with a single tap and no prefetching."""
        k.call(routine, a, lines, count, taps, 1, run, b, to, stride, b, 0)

    def score(start: Staged, size: Staged) -> None:
        for column in k.range(size, step=tiles[0].vectors * k.lanes):
            panel = key_panels + (start + column) * depth
            for first, count in row_tiles(k, tiles[0], k.integer(0), rows):
                to = scores + (first * score_stride + column)
                multiply(routines[0], query, query_rows + (top + first), count, depth, panel, to, score_stride)

    def find_peak(row: Staged, start: Staged, size: Staged) -> None:
        line = scores + row * score_stride

        def masked_score(index: Staged, mask: Staged | None) -> Staged:
            return finish(k, expression, masks, line.load(index), (0, top + row, start + index), mask)

        new_peaks[row] = store_and_find_peak(k, masked_score, line, size, peaks[row].splat())

    def weigh(start: Staged, size: Staged) -> None:
        for first in k.range(rows, step=_OVERLAPPED_ROWS):
            last = (first + _OVERLAPPED_ROWS).at_most(rows)
            for row in k.range(last, start=first):
                find_peak(row, start, size)
            for row in k.range(last, start=first):
                new_totals[row] = store_powers(k, scores + row * score_stride, size, new_peaks[row]).first()
        for row in k.range(rows, step=k.lanes):
            rescale = exp_of_negative(peaks.load(row) - new_peaks.load(row))
            total = rescale.fma(totals.load(row), new_totals.load(row))
            # The highest score contributes 1, so a total is below 1 only if all keys are masked or there are none.
            factor = 1 / total.at_least(1) if nan_to_zero else (keys > 0).select(1 / total, 1)
            factor = (start + size < keys).select(1, factor)
            for table, value in ((peaks, new_peaks.load(row)), (totals, total), (rescales, rescale), (factors, factor)):
                table.store(row, value)
        for row in k.range(rows) if nan_to_zero else ():
            with k.when(isnan(totals[row])):
                factors[row], rescales[row] = k.vector(1).first(), k.vector(0).first()
                for index in k.range(size, step=k.lanes):
                    scores.store(row * score_stride + index, k.vector(0))

    def mix(start: Staged, size: Staged) -> None:
        width = tiles[1].vectors * k.lanes
        sums = k.stack("float", tiles[1].rows * width)
        for column in k.range(features, step=width):
            panel = value_panels + (column * keys + start * width)
            for first, count in row_tiles(k, tiles[1], k.integer(0), rows):
                multiply(routines[1], scores, score_rows + first, count, size, panel, sums, width)
                for row in k.range(first + count, start=first):
                    to = out + ((top + row) * out_stride + column)
                    for index, mask in k.vectors((features - column).at_most(width)):
                        mixed = Variable(sums.load((row - first) * width + index))
                        with k.when(start > 0):
                            mixed.set(to.load(index, mask).fma(rescales[row], mixed.get()))
                        to.store(index, mixed.get() * factors[row], mask)

    for start in k.range(keys.at_least(1), step=_BLOCK_KEYS):
        size = (keys - start).at_most(_BLOCK_KEYS)
        score(start, size)
        weigh(start, size)
        mix(start, size)


def masks_of(scoring: Formula) -> list[tuple[type[Lines], Tensor]]:
    """The inputs of `scoring`, with dense lines, and how a kernel reads each.

    With a single key every input counts as varying along the keys, so that the kernel for several keys serves.
    """
    dense = [mask.distinct().with_dense_lines().broadcast_to(mask.shape) for mask in scoring.inputs]
    return [(Scalars if is_same_in_columns(mask) and mask.shape[-1] > 1 else Lines, mask) for mask in dense]


def attend(query: Tensor, key_t: Tensor, value: Tensor, out: Tensor, scoring: Formula, nan_to_zero: bool) -> None:
    """out = softmax(scoring(query @ key_t)) @ value. Leading axes broadcast to out's, whose lines are dense."""
    if not out.size:
        return
    recorder, batch, (queries, features) = out.recorder, out.shape[:-2], out.shape[-2:]
    query, (depth, keys), heads = query.with_dense_lines(), key_t.shape[-2:], out.size // (queries * features)
    key_panels, value_panels = pack(key_t, fixed_columns=False), pack(value)
    tiles = tuple(recorder.target.tile_of_width(panels.shape[-1]) for panels in (key_panels, value_panels))
    # An odd number of cache lines in each row spreads a tile's rows over the cache's sets.
    score_stride = (
        round_up(least(key_panels.shape[-3] * key_panels.shape[-1], _BLOCK_KEYS), CACHE_LINE // 2) + CACHE_LINE // 4
    )
    tasks = recorder.task_count(heads * queries * keys * (depth + features + _SOFTMAX_WORK))
    blocks = greatest(ceil_div(queries, _MOST_BLOCK_ROWS), ceil_div(tasks, heads))
    block_rows = least(round_up(ceil_div(queries, blocks), tiles[0].rows), _MOST_BLOCK_ROWS)
    blocks = ceil_div(queries, block_rows)

    masks = [kind(_Heads.of(mask, batch, 2), 0, mask.strides[-2]) for kind, mask in masks_of(scoring)]
    recorder.launch(
        _attend,
        heads * blocks,
        tuple(tile_routine(recorder.target, tile) for tile in tiles),
        tuple(_Heads.of(x, batch, rank) for x, rank in ((query, 2), (key_panels, 3), (value_panels, 3), (out, 2))),
        Operands(tuple(masks), scoring.numbers),
        (recorder.offsets((queries,), query.strides[-2:-1]), recorder.offsets((block_rows,), (score_stride,))),
        (queries, keys, depth, features),
        (score_stride, out.strides[-2]),
        block_rows,
        blocks,
        scratch_bytes=4 * block_rows * score_stride,
        tiles=tiles,
        expression=scoring.expression,
        nan_to_zero=nan_to_zero,
    )
