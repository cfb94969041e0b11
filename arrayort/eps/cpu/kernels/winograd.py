"""3x3 convolutions with fewer products (Lavin and Gray, 2015), in NHWC.

Each patch of the image and each filter is evaluated at a few points, where convolving is multiplying. That would smear
a NaN, an infinity or an outlier's rounding error over the whole patch, so the kernel reports them, and the caller then
convolves directly.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from operator import add
from typing import NamedTuple, TypeAlias

import numpy as np

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import Array
from arrayort.eps.cpu.kernels import ceil_div, round_up
from arrayort.eps.cpu.kernels.epilogue import Epilogue, Expressions, Lines, finish
from arrayort.eps.cpu.kernels.panels import pack
from arrayort.eps.cpu.kernels.product import Rows, multiply
from arrayort.eps.cpu.kernels.tile import CACHE_LINE, prefetch_steps, row_tiles, tile_routine
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import across, total
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.target import Tile
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.eps.cpu.tensor import Tensor

# By the side of an output patch; infinity is the last point. These round far less than 1 and 2 would.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
CHANNEL_MULTIPLE = 16
_BLOCK_BYTES = 320 * 1024  # Of transformed patches, which stay in cache while panels pass by.
_LEAST_BLOCK_TILES = 4
# Between the peaks of neighbouring patches. An error is some 1e-7 of its own patch's peak.
_WIDEST_RANGE = 256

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

    # Lagrange's polynomials without their divisors, which the filters take instead. So these entries are exact.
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


class _Grid(NamedTuple):
    """How patches cover the output. In a kernel these are staged."""

    down: Staged
    across: Staged
    patches: Staged

    def corner(self, patch: Staged, side: int) -> tuple[Staged, Staged, Staged]:
        """Image, row and column."""
        line = patch // self.across
        return line // self.down, line % self.down * side, patch % self.across * side


def _transform_image(
    k: TaskBuilder,
    x: Pointer,
    zeros: Pointer,
    planes: Pointer,
    grid: _Grid,
    sizes: tuple[Staged, Staged, Staged, Staged, Staged],
    steps: tuple[Staged, Staged, Staged, Staged],
    per_task: Staged,
    *,
    side: int,
) -> None:
    (height, width, channels, pad_top, pad_left), (image_step, row_step, column_step, plane) = sizes, steps
    span = side + 2
    sources = k.stack("i64", span * span)
    for patch in k.range(((k.task + 1) * per_task).at_most(grid.patches), start=k.task * per_task):
        image, top, left = grid.corner(patch, side)
        for i in k.range(span):
            for j in k.range(span):
                row, column = top + i - pad_top, left + j - pad_left
                pixel = x + (image * image_step + row * row_step + column * column_step)
                is_outside = (row < 0) | (row >= height) | (column < 0) | (column >= width)
                sources[i * span + j] = k.address_of(pixel.unless(is_outside, zeros))
        for channel in k.range(channels, step=k.lanes):

            def read(row: int, column: Staged, channel: Staged = channel) -> Staged:
                return k.pointer_at(sources[column + row * span], "float").load(channel)

            for i, values in _both_ways(k, _transforms(side).image, read, span):
                for at, value in enumerate(values):
                    planes.store((i * span + at) * plane + (patch * channels + channel), value)


def _multiply_and_restore(
    k: TaskBuilder,
    multiply_tile: Staged,
    planes: Pointer,
    row_offsets: Pointer,
    panels: Pointer,
    out: Pointer,
    operands: tuple[Lines, ...],
    spoilt: Pointer,
    grid: _Grid,
    sizes: tuple[Staged, Staged, Staged, Staged, Staged],
    cut: tuple[Staged, Staged, Staged],
    prefetch: tuple[Staged, Staged],
    *,
    side: int,
    tile: Tile,
    expressions: Expressions,
) -> None:
    """A task is a block of patches times a group of panels. Its entry in `spoilt` is 0 if its results hold."""
    (height, width, depth, channels, plane), (block, group_columns, groups) = sizes, cut
    span, panel_width, (ahead_step, ahead_per_tile) = side + 2, tile.vectors * k.lanes, prefetch
    first_patch, first_column = k.task // groups * block, k.task % groups * group_columns
    patch_count, sums, sums_plane = (grid.patches - first_patch).at_most(block), k.scratch, (block + 1) * panel_width
    taps, probe = k.stack("i64"), Variable(k.vector(0))
    taps[0] = k.integer(0)
    least, most = Variable(k.vector(math.inf)), Variable(k.vector(0))  # Of the patches' peaks that are not 0.
    for column in k.range((first_column + group_columns).at_most(channels), start=first_column, step=panel_width):
        for point in k.range(span * span):
            panel, ahead = panels + (column * span * span + point * panel_width) * depth, Variable(k.integer(0))
            for first, count in row_tiles(k, tile, k.integer(0), patch_count):
                left = (planes + (point * plane + (first_patch + first) * depth), row_offsets, count, taps, 1, depth)
                to, upcoming = sums + (point * sums_plane + first * panel_width), panel + panel_width * depth
                k.call(multiply_tile, *left, panel, to, panel_width, upcoming.cast("i8") + ahead.get(), ahead_step)
                ahead.add(ahead_per_tile)
        for patch in k.range(patch_count):
            (image, top, leftmost), peak = grid.corner(first_patch + patch, side), Variable(k.vector(0))
            for lane in k.range((channels - column).at_most(panel_width), step=k.lanes):
                corner, channel = sums + (patch * panel_width + lane), column + lane

                def read(row: int, at: Staged, corner: Pointer = corner) -> Staged:
                    return corner.load((at + row * span) * sums_plane)

                for i, values in _both_ways(k, _transforms(side).output, read, (height - top).at_most(side)):
                    magnitude = reduce(add, [value.intrinsic("fabs") for value in values])
                    probe.set(magnitude.fma(0, probe.get()))
                    peak.set(peak.get().at_least(magnitude))
                    for at, value in enumerate(values):
                        with k.when(leftmost + at < width):
                            pixel = (image * height + top + i) * width + leftmost + at
                            value = finish(k, expressions, operands, value, (0, pixel, channel), None)
                            out.store(pixel * channels + channel, value)
            highest = across(peak.get(), Staged.at_least)
            least.set((highest > 0).select(least.get().at_most(highest), least.get()))
            most.set(most.get().at_least(highest))
    spoilt[k.task] = (most.get() > least.get() * _WIDEST_RANGE).select(1, total(probe.get())).first()


def pack_filters(w: Tensor, side: int) -> Tensor:
    """[out, in, 3, 3] as panels whose depth is each point's input channels in turn."""
    recorder, (count, depth), points = w.recorder, w.shape[:2], (side + 2) ** 2
    both = np.kron(*[_transforms(side).filter] * 2).T.astype(FLOAT32)
    evaluated = recorder.empty((1, count * depth, points))
    multiply(
        Rows(recorder.copy(w).reshape((count * depth, 9)), 0, 1), pack(recorder.tensor(both)), evaluated, Epilogue()
    )
    return pack(evaluated.reshape((count, depth, points)).transpose((2, 1, 0)).reshape((points * depth, count)))


def convolve(x: Tensor, panels: Tensor, side: int, pads: Sequence[int], out: Tensor, epilogue: Epilogue) -> Tensor:
    """`x` and dense `out` are [N, H, W, C], and operands [1, pixels, C]. Gives floats that are 0 if `out` holds."""
    recorder, x, (batch, height, width, channels) = x.recorder, x.with_dense_lines(), out.shape
    depth, points, (panel_count, _, panel_width) = x.shape[-1], (side + 2) ** 2, panels.shape
    down, along, tile = ceil_div(height, side), ceil_div(width, side), recorder.target.tile_of_width(panel_width)
    patches = batch * down * along
    grid = _Grid._make((down, along, patches))
    # An odd number of cache lines in a plane spreads the planes over the cache's sets.
    plane = round_up(patches * depth, CACHE_LINE // 2) + CACHE_LINE // 4
    planes, zeros = recorder.empty((points, plane)), recorder.tensor(np.zeros(depth, FLOAT32))
    per_task = ceil_div(patches, recorder.task_count(planes.size * 16))
    sizes, steps = (*x.shape[1:], *pads), (*x.strides[:3], plane)
    recorder.launch(
        _transform_image, ceil_div(patches, per_task), x, zeros, planes, grid, sizes, steps, per_task, side=side
    )

    most = max(_BLOCK_BYTES // (4 * points * depth), _LEAST_BLOCK_TILES * tile.rows)
    block = round_up(ceil_div(patches, max(1, round(patches / most))), tile.rows)
    blocks, tasks = ceil_div(patches, block), recorder.task_count(patches * points * depth * channels)
    group_panels = ceil_div(panel_count, ceil_div(tasks, blocks))
    groups = ceil_div(panel_count, group_panels)
    spoilt = recorder.empty((blocks * groups,))
    recorder.launch(
        _multiply_and_restore,
        blocks * groups,
        tile_routine(recorder.target, tile),
        planes,
        recorder.offsets((tile.rows,), (depth,)),
        panels,
        out,
        epilogue.arguments(),
        spoilt,
        grid,
        (height, width, depth, channels, plane),
        (block, group_panels * panel_width, groups),
        prefetch_steps(tile, recorder.target.lanes, depth, block),
        scratch_bytes=4 * points * (block + 1) * panel_width,
        side=side,
        tile=tile,
        expressions=epilogue.expressions,
    )
    return spoilt
