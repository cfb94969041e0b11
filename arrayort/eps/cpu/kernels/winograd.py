"""3x3 convolutions with fewer products (Lavin and Gray, 2015), in NHWC.

Each patch of the image and each filter is evaluated at a few points, where convolving is multiplying. That smears a
NaN, an infinity or an outlier's rounding error over the whole patch, so a patch with such a value is summed directly.
A patch's result depends on its own pixels only, never on the batch or on how the work is cut into tasks.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array
from arrayort.compiler.formula import Expression, Formula, no_epilogue
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div, round_up
from arrayort.eps.cpu.kernels.epilogue import Operands, finish
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.kernels.tile import CACHE_LINE, prefetch_steps, row_tiles, tile_routine
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import across
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.target import Tile
from arrayort.eps.cpu.staging.values import Staged, Variable

# The evaluation points, by the side of an output patch; infinity is the last point. These points give far smaller
# rounding errors than 1 and 2 would.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
CHANNEL_MULTIPLE = 16
_BLOCK_BYTES = 320 * 1024  # The size of a block of transformed patches, which stays in cache while the panels pass.
_LEAST_BLOCK_TILES = 4
# With fewer blocks for each thread, the threads share the transformed patches and split the filters among them.
_LEAST_BLOCKS_PER_THREAD = 4
# A patch is summed directly if its peak exceeds some window's peak by more than this many bits, because rounding errors
# are about 1e-6 of the patch's peak.
_RANGE_BITS = 6
LARGEST_FACTOR = 2.0**48  # The largest pixel or filter value, so that no transform overflows.

Matrix: TypeAlias = Array


class _Transforms(NamedTuple):
    image: Matrix
    filter: Matrix
    output: Matrix


@cache
def _transforms(side: int) -> _Transforms:
    """Toom-Cook multiplication of polynomials, transposed."""
    points = np.array(_POINTS[side], float)

    def evaluation(terms: int) -> Matrix:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    # Lagrange's polynomials without their divisors, which go into the filter transform instead. So these entries are
    # exact.
    bases = [np.poly(np.delete(points, at))[::-1] for at in range(len(points))]
    divisors = [np.polyval(basis[::-1], point) for basis, point in zip(bases, points, strict=True)]
    image = np.vstack([*(np.append(basis, 0) for basis in bases), np.poly(points)[::-1]])
    return _Transforms(image, evaluation(3) / np.append(divisors, 1)[:, None], evaluation(side).T)


def _mixed(matrix: Matrix, values: Sequence[Staged]) -> Iterator[Staged]:
    for row in matrix.tolist():
        terms = sorted(((c, v) for c, v in zip(row, values, strict=True) if c), key=lambda term: term[0] != 1)
        result = terms[0][1] * terms[0][0]
        for coefficient, value in terms[1:]:
            result = value.fma(coefficient, result)
        yield result


def _both_ways(
    k: TaskBuilder, matrix: Matrix, read: Callable[[int, Staged], Staged], rows: Staged | int
) -> Iterator[tuple[Staged, list[Staged]]]:
    """The first `rows` rows of matrix @ block @ matrix.T, where `read(row, column)` gives the block's vectors."""
    size, span = matrix.shape
    half = k.stack("float", size * span * k.lanes)
    for column in k.range(span):
        for row, value in enumerate(_mixed(matrix, [read(row, column) for row in range(span)])):
            half.store((column + row * span) * k.lanes, value)
    for line in k.range(rows):
        yield line, list(_mixed(matrix, [half.load((line * span + at) * k.lanes) for at in range(span)]))


class _Image(NamedTuple):
    """The input. Here and in the tuples below, members are tensors and ints in a launch, and staged in a kernel."""

    data: Any
    zeros: Any  # One pixel of padding.
    sizes: Any  # Height, width and channels.
    strides: Any
    pads: Any

    def find_pixels(self, k: TaskBuilder, corner: tuple[Staged, Staged, Staged], span: int) -> Pointer:
        """A table of the addresses of a patch's pixels."""
        (image, top, left), (height, width, _), addresses = corner, self.sizes, k.stack("i64", span * span)
        for i in k.range(span):
            for j in k.range(span):
                row, column = top + i - self.pads[0], left + j - self.pads[1]
                pixel = self.data + (image * self.strides[0] + row * self.strides[1] + column * self.strides[2])
                is_outside = (row < 0) | (row >= height) | (column < 0) | (column >= width)
                addresses[i * span + j] = k.address_of(pixel.unless(is_outside, self.zeros))
        return addresses


class _Grid(NamedTuple):
    """The output's sizes, and how many patches cover it."""

    height: Any
    width: Any
    channels: Any
    down: Any
    across: Any
    patches: Any

    def corner(self, patch: Staged, side: int) -> tuple[Staged, Staged, Staged]:
        """The image, row and column at which a patch begins."""
        line = patch // self.across
        return line // self.down, line % self.down * side, patch % self.across * side

    def extent(self, corner: tuple[Staged, Staged, Staged], side: int) -> tuple[Staged, Staged]:
        """The rows and columns of a patch that lie within the output."""
        return (self.height - corner[1]).at_most(side), (self.width - corner[2]).at_most(side)


class _Planes(NamedTuple):
    """Transformed patches, as a matrix [patches, depth] for each point, and a flag for each patch."""

    data: Any
    stride: Any
    is_uneven: Any  # 1 for a patch that must be summed directly.


class _Cut(NamedTuple):
    """A task is a block of patches times a group of columns."""

    block: Any
    group_columns: Any
    groups: Any
    transforms: Any  # 0 if an earlier launch has transformed the patches.
    is_shared: Any  # 0 if a task keeps its transformed patches in its thread's scratch memory.


def _is_uneven(k: TaskBuilder, peaks: Pointer, extent: tuple[Staged, Staged], side: int) -> Staged:
    """Whether a patch holds a value that is too large, or a window far weaker than the patch, such as all zeros.

    `peaks` has a vector of magnitudes for each pixel. They are compared as bits, which puts NaN above infinity.
    """
    span = side + 2
    pixels = [peaks.load(at * k.lanes) for at in range(span * span)]
    peak = across(reduce(Staged.at_least, pixels), Staged.at_least)
    least_strong = (peak - (_RANGE_BITS << 23)).at_least(1).at_most(peak)
    strong = k.integer(0)  # A bit for each pixel.
    for at, pixel in enumerate(pixels):
        strong |= (pixel >= least_strong).any().convert("zext", "i64") << at
    window = sum(0b111 << row * span for row in range(3))
    is_uneven = (peak > k.vector(LARGEST_FACTOR).bitcast("i32")).first()
    for i, j in np.ndindex(side, side):
        is_uneven |= (extent[0] > i) & (extent[1] > j) & ((strong & window << i * span + j) == 0)
    return is_uneven


def _transform_patch(k: TaskBuilder, x: _Image, grid: _Grid, patch: Staged, to: _Planes, at: Staged, side: int) -> None:
    """Transforms one patch of the image into row `at` of the planes."""
    span, depth, corner = side + 2, x.sizes[2], grid.corner(patch, side)
    addresses, peaks = x.find_pixels(k, corner, span), k.stack("i32", span * span * k.lanes)
    for pixel in range(span * span):
        peaks.store(pixel * k.lanes, k.vector(0, "i32"))
    for channel in k.range(depth, step=k.lanes):

        def read(row: int, column: Staged, channel: Staged = channel) -> Staged:
            pixel = column + row * span
            value, peak = k.pointer_at(addresses[pixel], "float").load(channel), peaks + pixel * k.lanes
            peak.store(0, peak.load().at_least(value.bitcast("i32") & 0x7FFFFFFF))
            return value

        for i, values in _both_ways(k, _transforms(side).image, read, span):
            for j, value in enumerate(values):
                to.data.store((i * span + j) * to.stride + (at * depth + channel), value)
    to.is_uneven[at] = _is_uneven(k, peaks, grid.extent(corner, side), side).convert("uitofp", "float")


def _convolve_block(
    k: TaskBuilder,
    multiply_tile: Staged,
    x: _Image,
    shared: _Planes,
    filters: tuple[Pointer, Pointer],
    tables: tuple[Pointer, Pointer, Pointer],
    out: Pointer,
    operands: Operands,
    grid: _Grid,
    cut: _Cut,
    prefetch: tuple[Staged, Staged],
    *,
    side: int,
    tile: Tile,
    expression: Expression,
) -> None:
    (plain_panels, panels), (plane_rows, window_rows, taps), (ahead_step, ahead_per_tile) = filters, tables, prefetch
    span, depth, width = side + 2, x.sizes[2], tile.vectors * k.lanes
    first_patch, first_column = k.task // cut.groups * cut.block, k.task % cut.groups * cut.group_columns
    patch_count, sums_plane = (grid.patches - first_patch).at_most(cut.block), (cut.block + 1) * width
    sums, results = k.scratch, k.stack("float", side * side * width)
    copied_patch = sums + sums_plane * (span * span)
    own = copied_patch + depth * (span * span)
    planes = _Planes(
        own.unless(cut.is_shared != 0, shared.data + first_patch * depth),
        shared.stride,
        (own + shared.stride * (span * span)).unless(cut.is_shared != 0, shared.is_uneven + first_patch),
    )

    def multiply_planes(column: Staged) -> None:
        for point in k.range(span * span):
            panel, ahead = panels + (column * span * span + point * width) * depth, Variable(k.integer(0))
            for first, count in row_tiles(k, tile, k.integer(0), patch_count):
                left = (planes.data + (point * planes.stride + first * depth), plane_rows, count, taps, 1, depth)
                to, upcoming = sums + (point * sums_plane + first * width), panel + width * depth
                k.call(multiply_tile, *left, panel, to, width, upcoming.cast("i8") + ahead.get(), ahead_step)
                ahead.add(ahead_per_tile)

    def restore(patch: Staged, rows: Staged, columns: Staged) -> None:
        for lane in k.range(columns, step=k.lanes):

            def read(row: int, at: Staged, lane: Staged = lane) -> Staged:
                return sums.load(patch * width + lane + (at + row * span) * sums_plane)

            for i, values in _both_ways(k, _transforms(side).output, read, rows):
                for j, value in enumerate(values):
                    results.store((i * side + j) * width + lane, value)

    def sum_directly(corner: tuple[Staged, Staged, Staged], column: Staged) -> None:
        addresses, panel = x.find_pixels(k, corner, span), plain_panels + column * depth * 9
        for pixel in k.range(span * span):
            for channel in k.range(depth, step=k.lanes):
                copied_patch.store(pixel * depth + channel, k.pointer_at(addresses[pixel], "float").load(channel))
        for first, count in row_tiles(k, tile, k.integer(0), k.integer(side * side)):
            left = (copied_patch, window_rows + first, count, taps, 3, depth * 3)
            k.call(multiply_tile, *left, panel, results + first * width, width, panel, 0)

    def store(corner: tuple[Staged, Staged, Staged], column: Staged, columns: Staged) -> None:
        (image, top, left), extent = corner, grid.extent(corner, side)
        for i in k.range(extent[0]):
            for j in k.range(extent[1]):
                pixel = (image * grid.height + top + i) * grid.width + left + j
                for lane in k.range(columns, step=k.lanes):
                    value = results.load((i * side + j) * width + lane)
                    value = finish(k, expression, operands, value, (0, pixel, column + lane), None)
                    out.store(pixel * grid.channels + column + lane, value)

    with k.when(cut.transforms != 0):
        for patch in k.range(patch_count):
            _transform_patch(k, x, grid, first_patch + patch, planes, patch, side)
    for column in k.range((first_column + cut.group_columns).at_most(grid.channels), start=first_column, step=width):
        multiply_planes(column)
        columns = (grid.channels - column).at_most(width)
        for patch in k.range(patch_count):
            corner = grid.corner(first_patch + patch, side)
            for is_uneven in k.cases(planes.is_uneven[patch] != 0):
                if is_uneven:
                    sum_directly(corner, column)
                else:
                    restore(patch, grid.extent(corner, side)[0], columns)
            store(corner, column, columns)


def pack_filters(w: Tensor, side: int) -> Tensor:
    """Transforms filters [out, in, 3, 3] into panels, whose depth runs over the points and then the input channels."""
    recorder, (count, depth), points = w.recorder, w.shape[:2], (side + 2) ** 2
    both = np.kron(*[_transforms(side).filter] * 2).T.astype(FLOAT32)
    evaluated = recorder.empty((1, count * depth, points))
    multiply(
        Rows(recorder.copy(w).reshape((count * depth, 9)), 0, 1),
        pack(recorder.constant(both)),
        evaluated,
        no_epilogue(evaluated.shape, FLOAT32),
    )
    return pack(evaluated.reshape((count, depth, points)).transpose((2, 1, 0)).reshape((points * depth, count)))


def convolve(
    x: Tensor, filters: tuple[Tensor, Tensor], side: int, pads: Sequence[int], out: Tensor, epilogue: Formula
) -> None:
    """`x` and dense `out` are [N, H, W, C], and operands [1, pixels, C]. `filters` are plain and transformed panels."""
    recorder, x, (batch, height, width, channels) = x.recorder, x.with_dense_lines(), out.shape
    depth, span, (panel_count, _, panel_width) = x.shape[-1], side + 2, filters[1].shape
    down, along, tile = ceil_div(height, side), ceil_div(width, side), recorder.target.tile_of_width(panel_width)
    patches, points = batch * down * along, span * span
    most = max(_BLOCK_BYTES // (4 * points * depth), _LEAST_BLOCK_TILES * tile.rows)
    block = round_up(ceil_div(patches, max(1, round(patches / most))), tile.rows)
    if ceil_div(patches, block) * panel_count < 2 * recorder.threads:  # Many cores need smaller blocks to share.
        block = max(patches // ceil_div(2 * recorder.threads, panel_count) // tile.rows, 1) * tile.rows
    blocks = ceil_div(patches, block)
    is_shared = recorder.threads > 1 and blocks < _LEAST_BLOCKS_PER_THREAD * recorder.threads

    # An odd number of cache lines in a plane spreads the planes over the cache's sets.
    plane = round_up((patches if is_shared else block) * depth, CACHE_LINE // 2) + CACHE_LINE // 4
    shared = _Planes(recorder.empty((points * plane * is_shared,)), plane, recorder.empty((patches * is_shared,)))
    scratch = points * ((block + 1) * panel_width + depth) + (0 if is_shared else points * plane + block)
    image = _Image(x, recorder.constant(np.zeros(depth, FLOAT32)), x.shape[1:], x.strides[:3], tuple(pads))
    plane_rows = recorder.offsets((tile.rows,), (depth,))
    window_rows, taps = recorder.offsets((side, side), (span * depth, depth)), recorder.offsets((3,), (span * depth,))
    operands = Operands.of(epilogue)

    def launch(cut: _Cut) -> None:
        recorder.launch(
            _convolve_block,
            ceil_div(patches, cut.block) * cut.groups,
            tile_routine(recorder.target, tile),
            image,
            shared,
            filters,
            (plane_rows, window_rows, taps),
            out,
            operands,
            _Grid(height, width, channels, down, along, patches),
            cut,
            prefetch_steps(tile, recorder.target.lanes, depth, block),
            scratch_bytes=4 * scratch,
            side=side,
            tile=tile,
            expression=epilogue.expression,
        )

    if not is_shared:
        launch(_Cut(block, channels, groups=1, transforms=1, is_shared=0))
        return
    per_task = ceil_div(patches, recorder.task_count(points * plane * 16))
    launch(_Cut(per_task, group_columns=0, groups=1, transforms=1, is_shared=1))
    group_panels = ceil_div(panel_count, ceil_div(recorder.task_count(patches * points * depth * channels), blocks))
    launch(_Cut(block, group_panels * panel_width, ceil_div(panel_count, group_panels), transforms=0, is_shared=1))
