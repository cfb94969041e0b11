"""A tile of a very deep product, multiplied in parts that are added as doubles so that rounding does not pile up."""

from arrayort.eps.cpu.kernels.arithmetic import Arithmetic
from arrayort.eps.cpu.kernels.tile import prefetches_per_turn
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import Kernel, routine
from arrayort.eps.cpu.staging.target import Target, Tile

# As many terms as a 3x3 filter of 512 channels has. A float32 sum of this many equal terms is still within 5e-5.
LONGEST_FLOAT_SUM = 4608
PART_TERMS = 512


def _multiply_deep_tile(k: Builder, *, tile: Tile, arithmetic: Arithmetic) -> None:
    """Takes the address of `tile_routine`, and then that routine's arguments."""
    multiply_tile = k.integer_parameter()
    a, rows, row_count = k.pointer_parameter(arithmetic.left), k.pointer_parameter("i64"), k.integer_parameter()
    taps, tap_count, run = k.pointer_parameter("i64"), k.integer_parameter(), k.integer_parameter()
    panel = k.pointer_parameter("i16" if arithmetic.narrow_weights else arithmetic.left)
    out, out_stride = k.pointer_parameter("float"), k.integer_parameter()
    ahead, ahead_step = k.pointer_parameter("i8"), k.integer_parameter()
    width, ahead_per_turn = tile.vectors * k.lanes, ahead_step * prefetches_per_turn(tile, k.lanes, arithmetic)
    part, totals = k.stack("float", tile.rows * width), k.stack("double", tile.rows * width)
    for at in k.range(row_count * width, step=k.lanes):
        totals.store(at, k.vector(0, "double"))
    # A part is several whole runs, or else a piece of one run.
    part_taps = (k.integer(PART_TERMS) // run).at_least(1)
    for tap in k.range(tap_count, step=part_taps):
        for start in k.range(run, step=PART_TERMS):
            done, sizes = tap * run + start, ((tap_count - tap).at_most(part_taps), (run - start).at_most(PART_TERMS))
            operands = (a + start, rows, row_count, taps + tap, *sizes, panel + done * width)
            upcoming = ahead + done // arithmetic.unroll * ahead_per_turn
            k.call(multiply_tile, *operands, part, width, upcoming, ahead_step)
            for at in k.range(row_count * width, step=k.lanes):
                totals.store(at, totals.load(at) + part.load(at).convert("fpext", "double"))
    for row in k.range(row_count):
        for at in k.range(width, step=k.lanes):
            out.store(row * out_stride + at, totals.load(row * width + at).convert("fptrunc", "float"))


def deep_tile_routine(target: Target, tile: Tile, arithmetic: Arithmetic, depth: int) -> Kernel | int:
    """The routine for deep tiles, or 0 for a product whose sums are short or exact."""
    if depth <= LONGEST_FLOAT_SUM or arithmetic.sums != "float":
        return 0
    return routine(_multiply_deep_tile, target, tile=tile, arithmetic=arithmetic)
