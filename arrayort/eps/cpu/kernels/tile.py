"""The inner loop of every product: a few rows times one panel, summed in registers.

It is compiled once for each tile shape, and matrix products, convolutions and attention all call it.
"""

from collections.abc import Callable, Iterator, Sequence

from arrayort.compiler.symbols import repeated
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.arithmetic import FLOATS, Arithmetic
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import Kernel, routine
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.target import Target, Tile
from arrayort.eps.cpu.staging.values import Staged, Variable

CACHE_LINE = 64


def prefetches_per_turn(tile: Tile, lanes: int, arithmetic: Arithmetic) -> int:
    """Half the cache lines that one turn of the loop reads, so that two tiles prefetch a whole panel."""
    return max(1, arithmetic.unroll * tile.vectors * lanes * 4 // CACHE_LINE // 2)


@repeated
def prefetch_steps(tile: Tile, lanes: int, depth: int, rows: int, arithmetic: Arithmetic = FLOATS) -> tuple[int, int]:
    """The bytes between two prefetches, and the bytes for each tile, such that `rows` rows prefetch the next panel."""
    panel_bytes = depth * tile.vectors * lanes * (2 if arithmetic.narrow_weights else 4)
    prefetches = max(1, depth // arithmetic.unroll * prefetches_per_turn(tile, lanes, arithmetic))
    step = min(CACHE_LINE, ceil_div(panel_bytes, prefetches * max(1, rows // tile.rows)))
    return step, step * prefetches


def zero_sums(k: Builder, rows: int, vectors: int, arithmetic: Arithmetic) -> list[list[Variable]]:
    return [[Variable(k.vector(0, arithmetic.sums)) for _ in range(vectors)] for _ in range(rows)]


def accumulate(
    sums: Sequence[Sequence[Variable]],
    lines: Sequence[Pointer],
    weights: Pointer,
    run: Staged,
    arithmetic: Arithmetic,
    each_turn: Callable[[], None] = lambda: None,
) -> None:
    """sums[r] += lines[r][:run] @ weights"""
    k, unrolled = weights.builder, run - run % arithmetic.unroll
    width = len(sums[0]) * k.lanes
    for start, stop, step in ((0, unrolled, arithmetic.unroll), (unrolled, run, 1)):
        for index in k.range(stop, start=start, step=step):
            if step > 1:
                each_turn()
            for i in range(step):
                vectors = [(weights + index * width).load(i * width + at) for at in range(0, width, k.lanes)]
                if arithmetic.narrow_weights:
                    vectors = [(bits.convert("zext", "i32") << 16).bitcast("float") for bits in vectors]
                for line, row_sums in zip(lines, sums, strict=True):
                    x = (line + index)[i].splat()
                    for w, total in zip(vectors, row_sums, strict=True):
                        total.set(arithmetic.multiply_add(x, w, total.get()))


def _multiply_tile(k: Builder, *, tile: Tile, arithmetic: Arithmetic) -> None:
    """out[r, :] = sum over t and i of a[rows[r] + taps[t] + i] * panel[t * run + i, :]

    Meanwhile it prefetches from `ahead` on, in steps of `ahead_step` bytes.
    """
    a, rows, row_count = k.pointer_parameter(arithmetic.left), k.pointer_parameter("i64"), k.integer_parameter()
    taps, tap_count, run = k.pointer_parameter("i64"), k.integer_parameter(), k.integer_parameter()
    panel = k.pointer_parameter("i16" if arithmetic.narrow_weights else arithmetic.left)
    out, out_stride = k.pointer_parameter(arithmetic.sums), k.integer_parameter()
    ahead, ahead_step, fetched = k.pointer_parameter("i8"), k.integer_parameter(), Variable(k.integer(0))

    def prefetch() -> None:
        for _ in range(prefetches_per_turn(tile, k.lanes, arithmetic)):
            (ahead + fetched.get()).prefetch()
            fetched.add(ahead_step)

    for height in range(tile.rows, 0, -1):
        with k.when(row_count == height):
            sums = zero_sums(k, height, tile.vectors, arithmetic)
            for tap in k.range(tap_count):
                lines = [a + (rows[r] + taps[tap]) for r in range(height)]
                accumulate(sums, lines, panel + tap * run * (tile.vectors * k.lanes), run, arithmetic, prefetch)
            for r, row_sums in enumerate(sums):
                for v, total in enumerate(row_sums):
                    out.store(out_stride * r + v * k.lanes, total.get())


def tile_routine(target: Target, tile: Tile, arithmetic: Arithmetic = FLOATS) -> Kernel:
    return routine(_multiply_tile, target, tile=tile, arithmetic=arithmetic)


def row_tiles(k: Builder, tile: Tile, start: Staged, stop: Staged) -> Iterator[tuple[Staged, Staged]]:
    """Yields tiles as (first row, count). The last two tiles split their rows evenly, since a very low tile is slow."""
    top = Variable(start)
    with k.repeat_while(lambda: top.get() < stop):
        left = stop - top.get()
        count = (left <= tile.rows).select(left, ((left + 1) >> 1).at_most(tile.rows))
        yield top.get(), count
        top.add(count)
