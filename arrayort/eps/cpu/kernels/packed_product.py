"""Products with weights of 2, 4 or 8 bits, which are widened as they are used and so never take more memory."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from arrayort.array.dtypes import INT32
from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div, round_up, task_range
from arrayort.eps.cpu.kernels.epilogue import Lines, Operands, finish
from arrayort.eps.cpu.kernels.padding import padded
from arrayort.eps.cpu.kernels.product import Rows, Unpacking, multiply
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import TaskBuilder, routine
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable

_TILE_ROWS = 4
_LEAST_UNPACKING_ROWS = 24  # From this many rows on, widening a panel once is quicker than widening it for each tile.
_LEAST_CHAINS = 4  # Independent sums, enough to hide the latency of a multiply-add.
_BAND_BYTES = 192 * 1024  # The size of a band of rows, which stays in the second-level cache while the panels pass.
_AHEAD_WORDS = 512
_CACHE_LINE_WORDS = 16
_MANTISSA_BITS = 23
_EXPONENT = 0xFF << _MANTISSA_BITS


class Packing(NamedTuple):
    """A panel is a run of blocks.

    A block has rows of 32-bit words, a row of scales and perhaps a row of zero points.
    """

    bits: int
    block_size: int
    has_zero_points: bool

    @property
    def word_rows(self) -> int:
        return self.block_size * self.bits // 32

    @property
    def rows(self) -> int:
        return self.word_rows + 1 + self.has_zero_points


def _pack(
    k: TaskBuilder,
    b: Pointer,
    scales: Pointer,
    zero_points: Pointer | None,
    out: Pointer,
    sizes: tuple[Staged, Staged, Staged, Staged, Staged],
    per_task: Staged,
    *,
    packing: Packing,
) -> None:
    (columns, panels, matrix_panels, blocks, width), per_byte = sizes, 8 // packing.bits
    for panel in task_range(k, panels, per_task):
        for block in k.range(blocks):
            for lane in k.range(width):
                # A matrix's last column is repeated to fill its panel.
                column = panel // matrix_panels * columns + (panel % matrix_panels * width + lane).at_most(columns - 1)
                to, source = out + ((panel * blocks + block) * packing.rows * width + lane), column * blocks + block
                for row in k.range(packing.word_rows):
                    to[row * width] = b.cast("i32")[source * packing.word_rows + row]
                to.cast("float")[packing.word_rows * width] = scales[source]
                if zero_points is not None:
                    byte = zero_points[column * ((blocks + per_byte - 1) // per_byte) + block // per_byte]
                    zero = (byte.convert("zext", "i64") >> block % per_byte * packing.bits) & (2**packing.bits - 1)
                    to.cast("float")[(packing.word_rows + 1) * width] = zero.convert("sitofp", "float")


def pack_blocks(b: Tensor, scales: Tensor, zero_points: Tensor | None, packing: Packing) -> Tensor:
    """Packs MatMulNBits' inputs as [panels, blocks, rows, width], after any leading axis."""
    recorder, (*matrices, columns, blocks, _) = b.recorder, b.shape
    width = recorder.target.tiles[0].vectors * recorder.target.lanes
    matrix_panels = ceil_div(columns, width)
    out, panels = (
        recorder.empty((*matrices, matrix_panels, blocks, packing.rows, width), INT32),
        prod(matrices) * matrix_panels,
    )
    per_task = ceil_div(panels, recorder.task_count(8 * b.size))
    flat = [x and x.reshape((x.size,)).with_dense_lines() for x in (b, scales, zero_points)]
    sizes = columns, panels, matrix_panels, blocks, width
    recorder.launch(_pack, ceil_div(panels, per_task), *flat, out, sizes, per_task, packing=packing)
    return out


def _fields(word: Staged, bits: int, zero_point: Staged) -> Iterator[Staged]:
    """Yields each value in the word minus the zero point, as an exact float, for about two instructions each.

    The bits of a value are not shifted. One mask keeps them in place in the mantissa, and sets the exponent at which
    their lowest bit is worth 1.
    """
    for half in (word, word >> 16):
        marked = half | _EXPONENT
        for shift in range(0, 16, bits):
            exponent = _MANTISSA_BITS - shift
            mask = (127 + exponent) << _MANTISSA_BITS | (2**bits - 1) << shift
            yield (marked & mask).bitcast("float") - (zero_point + 2.0**exponent)


def _zero_points(k: Builder, scales: Pointer, width: int, packing: Packing) -> list[Staged]:
    middle = k.vector(2 ** (packing.bits - 1))
    return [scales.load(width + at) if packing.has_zero_points else middle for at in range(0, width, k.lanes)]


def _unpack(k: TaskBuilder, panels: Pointer, number: Staged, depth: Staged, width: int, packing: Packing) -> None:
    """Widens one panel to floats in the scratch memory."""
    blocks, per_word = depth // packing.block_size, 32 // packing.bits
    for block in k.range(blocks):
        words = panels + (number * blocks + block) * (packing.rows * width)
        scales = words.cast("float") + packing.word_rows * width
        factors = [scales.load(at) for at in range(0, width, k.lanes)]
        zero_points = _zero_points(k, scales, width, packing)
        for row in k.range(packing.word_rows):
            to = k.scratch + (block * packing.block_size + row * per_word) * width
            for at, factor, zero_point in zip(range(0, width, k.lanes), factors, zero_points, strict=True):
                for step, field in enumerate(_fields(words.load(row * width + at), packing.bits, zero_point)):
                    to.store(step * width + at, field * factor)


def _multiply_block(
    k: Builder, lines: Sequence[Pointer], block: Pointer, totals: Pointer, packing: Packing, vectors: int
) -> None:
    width, per_word = vectors * k.lanes, 32 // packing.bits
    ways, scales = ceil_div(_LEAST_CHAINS, len(lines) * vectors), block.cast("float") + packing.word_rows * width
    sums = [[[Variable(k.vector(0)) for _ in range(ways)] for _ in range(vectors)] for _ in lines]
    zero_points = _zero_points(k, scales, width, packing)
    for row in k.range(packing.word_rows):
        words, inputs = block + row * width, [line + row * per_word for line in lines]
        for offset in range(0, width, _CACHE_LINE_WORDS):
            (words + (_AHEAD_WORDS + offset)).prefetch()
        fields = [_fields(words.load(v * k.lanes), packing.bits, zero_points[v]) for v in range(vectors)]
        for step, weights in enumerate(zip(*fields, strict=True)):
            for line, line_sums in zip(inputs, sums, strict=True):
                x = line[step].splat()
                for weight, chains in zip(weights, line_sums, strict=True):
                    chains[step % ways].set(x.fma(weight, chains[step % ways].get()))
    for number, line_sums in enumerate(sums):
        for v, (first, *others) in enumerate(line_sums):
            at, total = number * width + v * k.lanes, sum((other.get() for other in others), first.get())
            totals.store(at, total.fma(scales.load(v * k.lanes), totals.load(at)))


def _multiply_tile(k: Builder, *, packing: Packing, vectors: int) -> None:
    """Up to `_TILE_ROWS` rows times one panel. All epilogues share this routine."""
    a, stride, count = k.pointer_parameter("float"), k.integer_parameter(), k.integer_parameter()
    panel, blocks, totals = k.pointer_parameter("i32"), k.integer_parameter(), k.pointer_parameter("float")
    for height in range(1, _TILE_ROWS + 1):
        with k.when(count == height):
            for vector in range(height * vectors):
                totals.store(vector * k.lanes, k.vector(0))
            for block in k.range(blocks):
                lines = [a + (stride * row + block * packing.block_size) for row in range(height)]
                _multiply_block(k, lines, panel + block * (packing.rows * vectors * k.lanes), totals, packing, vectors)


def _packed_product(
    k: TaskBuilder,
    multiply_tile: Staged,
    a: Lines,
    panels: Pointer,
    panel_batches: Pointer | None,
    output: Lines,
    operands: Operands,
    sizes: tuple[Staged, Staged, Staged, Staged],
    cut: tuple[Staged, Staged, Staged],
    *,
    vectors: int,
    expression: Expression,
) -> None:
    """A task is a band of rows times a group of panels."""
    (rows, columns, blocks, column_words), (band_rows, group_columns, groups), width = sizes, cut, vectors * k.lanes
    tasks = (rows + band_rows - 1) // band_rows * groups  # For each matrix.
    batch, top, left = k.task // tasks, k.task % tasks // groups * band_rows, k.task % groups * group_columns
    panels, totals = (
        panels if panel_batches is None else panels + panel_batches[batch],
        k.stack("float", _TILE_ROWS * width),
    )
    for column in k.range((left + group_columns).at_most(columns), start=left, step=width):
        for first in k.range((top + band_rows).at_most(rows), start=top, step=_TILE_ROWS):
            count = (rows - first).at_most(_TILE_ROWS)
            k.call(
                multiply_tile, a.at(batch, first), a.row_stride, count, panels + column * column_words, blocks, totals
            )
            for row in k.range(count):
                for index, mask in k.vectors((columns - column).at_most(width)):
                    position = batch, first + row, column + index
                    value = finish(k, expression, operands, totals.load(row * width + index), position, mask)
                    output.at(batch, first + row).store(column + index, value, mask)


def multiply_packed(
    a: Tensor, panels: Tensor, packing: Packing, out: Tensor, epilogue: Formula, panel_batches: Tensor | None = None
) -> None:
    """`a`, `out` and the epilogue's operands are [batch, rows, columns].

    If `panels` holds several matrices, `panel_batches` has the offset of the one for each of the batch.
    """
    if not out.size:
        return
    recorder, (batch, rows, columns), (panel_count, blocks, _, width) = a.recorder, out.shape, panels.shape[-4:]
    depth, vectors = blocks * packing.block_size, width // recorder.target.lanes
    a = a.with_dense_lines() if a.shape[2] == depth else padded(a, (batch, rows, depth), (0, 0, 0))
    if rows >= _LEAST_UNPACKING_ROWS:
        # Gives only the shape: `_unpack` reads the data.
        as_floats, unpacking = panels.restrided((panel_count, depth, width), (0, 0, 0)), Unpacking(_unpack, packing)
        multiply(Rows(a, 1, 1), as_floats, out, epilogue, unpacking=unpacking, panel_batches=panel_batches)
        return
    band_rows = round_up(ceil_div(rows, ceil_div(4 * rows * depth, _BAND_BYTES)), _TILE_ROWS)
    bands, tasks = ceil_div(rows, band_rows), recorder.task_count(batch * max(rows, 2) * columns * depth)
    group_panels = ceil_div(panel_count, ceil_div(tasks, batch * bands))
    groups = ceil_div(panel_count, group_panels)
    recorder.launch(
        _packed_product,
        batch * bands * groups,
        routine(_multiply_tile, recorder.target, packing=packing, vectors=vectors),
        Lines(a, *a.strides[:2]),
        panels,
        panel_batches,
        Lines(out, *out.strides[:2]),
        Operands.of(epilogue),
        (rows, columns, blocks, blocks * packing.rows),
        (band_rows, group_panels * width, groups),
        vectors=vectors,
        expression=epilogue.expression,
    )
