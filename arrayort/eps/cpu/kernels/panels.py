"""Packs the right operand of a product into panels, each one tile wide and contiguous from top to bottom."""

from math import prod

from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import transposed
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged

_ELEMENT_WORK = 16


def _pack(
    k: TaskBuilder,
    b: Pointer,
    out: Pointer,
    batches: Pointer,
    row_stride: Staged,
    column_stride: Staged,
    depth: Staged,
    columns: Staged,
    panels: Staged,
    total: Staged,
    per_task: Staged,
    *,
    vectors: int,
) -> None:
    width = vectors * k.lanes
    for number in k.range(((k.task + 1) * per_task).at_most(total), start=k.task * per_task):
        left = number % panels * width
        source, panel = b + (batches[number // panels] + left * column_stride), out + number * depth * width
        masks = [k.first_lanes(columns - left - vector * k.lanes) for vector in range(vectors)]
        # Columns that are dense in memory, such as attention's keys, are transposed in registers, which is quicker than
        # gathering.
        turned = (row_stride == 1).select(depth - depth % k.lanes, 0)
        for first in k.range(width, step=k.lanes):
            present = k.first_lanes(columns - left - first)
            starts = [source + (first + at).at_most(columns - left - 1) * column_stride for at in range(k.lanes)]
            for any_present in k.cases(left + first < columns):
                for row in k.range(turned, step=k.lanes if any_present else 1):
                    square = transposed([start.load(row) for start in starts]) if any_present else [k.vector(0)]
                    for at, value in enumerate(square):
                        panel.store((row + at) * width + first, present.select(value, 0))
        for whole in k.cases(left + width <= columns):
            for dense in k.cases(column_stride == 1):
                for row in k.range(depth, start=turned):
                    for vector, mask in enumerate([None] * vectors if whole else masks):
                        start = source + (row * row_stride + vector * k.lanes * column_stride)
                        value = start.load(0, mask) if dense else start.gather(column_stride, mask)
                        panel.store(row * width + vector * k.lanes, value)


def pack(b: Tensor, *, fixed_columns: bool = True) -> Tensor:
    """[..., depth, columns] becomes [..., panels, depth, width], with zeros beyond the last column.

    The tile is chosen to suit the columns only if weights fix their number, since each further tile costs a compile.
    """
    recorder, (*batch, depth, columns) = b.recorder, b.shape
    vectors = (recorder.target.tile_for(columns) if fixed_columns else recorder.target.tiles[0]).vectors
    width = vectors * recorder.target.lanes
    panels = ceil_div(columns, width)
    out = recorder.empty((*batch, panels, depth, width), b.dtype)
    if out.size:
        total = prod(batch) * panels
        per_task = ceil_div(total, recorder.task_count(out.size * _ELEMENT_WORK))
        batches = recorder.offsets(b.shape[:-2], b.strides[:-2])
        arguments = (b, out, batches, *b.strides[-2:], depth, columns, panels, total, per_task)
        recorder.launch(_pack, ceil_div(total, per_task), *arguments, vectors=vectors)
    return out
