"""Running sums and products. Sums of float32 are carried in float64, so that a long sum stays accurate."""

from math import prod
from typing import Any

from arrayort.array.dtypes import FLOAT32, FLOAT64
from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.recorder import Fold
from arrayort.compiler.tensor import Tensor, common_order
from arrayort.eps.cpu.primitives.folds import Folding
from arrayort.eps.cpu.primitives.lines import Line, cursors
from arrayort.eps.cpu.primitives.walking import (
    ELEMENT_WORK,
    Axis,
    Steps,
    Walk,
    lanes_along,
    merged_axes,
    operands,
    piece_size,
    spans,
    steps_along,
    with_pieces,
)
from arrayort.eps.cpu.staging.functions import apply, cast
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.values import Staged, Variable

_PIECE = 1024  # Columns, whose totals stay in the first-level cache.
_FEWEST_COLUMNS = 4


def _scan_lines(
    k: TaskBuilder,
    tensors: tuple[Any, ...],
    strides: tuple[Staged, ...],
    numbers: tuple[Staged, ...],
    walk: Walk,
    length: Staged,
    *,
    folding: Folding,
    expression: Expression,
    steps: Steps,
) -> None:
    """The output is the last tensor."""
    dtype = expression.dtype
    for offsets in walk.of_task(k, len(tensors)):
        lines = cursors(tensors, offsets, steps, strides)
        line, total = Line(k, expression, lines, numbers), Variable(folding.initial(k, 1)[0])
        for column in k.range(length):
            total.set(
                apply(folding.fold, folding.dtype, total.get(), cast(line.value(column, 1), dtype, folding.dtype))
            )
            lines[-1].store(k, column, cast(total.get(), folding.dtype, dtype), 1, dtype)


def _scan_columns(
    k: TaskBuilder,
    tensors: tuple[Any, ...],
    strides: tuple[Staged, ...],
    numbers: tuple[Staged, ...],
    walk: Walk,
    along: Axis,
    sizes: tuple[Staged, Staged],
    *,
    folding: Folding,
    expression: Expression,
    steps: Steps,
    lanes: int,
) -> None:
    """Each column of a line has its own total."""
    (columns, piece), dtype, (initial,) = sizes, expression.dtype, folding.initial(k, lanes)
    totals = k.stack(initial.element, _PIECE)
    for offsets in walk.of_task(k, len(tensors) + 1):
        corners, count = cursors(tensors, offsets, steps, strides), (columns - offsets[-1]).at_most(piece)
        for place in k.range(count, step=lanes):
            totals.store(place, initial)
        for position in k.range(along.size):
            lines = [corner.moved(position * stride) for corner, stride in zip(corners, along.strides, strict=True)]
            line = Line(k, expression, lines, numbers)
            for column, width, place in spans(k, count, lanes, True):
                with k.wide(width):
                    before = totals.load(place)
                total = apply(
                    folding.fold, folding.dtype, before, cast(line.value(column, width), dtype, folding.dtype)
                )
                totals.store(place, total)
                lines[-1].store(k, column, cast(total, folding.dtype, dtype), width, dtype)


def scan(recorder: Any, fold: Fold, formula: Formula, axis: int) -> Tensor:
    order, size = common_order(len(formula.shape), formula.inputs), prod(formula.shape)
    out = recorder.empty(formula.shape, formula.dtype, order)
    if not size:
        return out
    tensors, tasks = (*formula.inputs, out), recorder.task_count(size * (2 * ELEMENT_WORK + formula.expression.cost))
    along = Axis(formula.shape[axis], tuple([x.strides[axis] for x in tensors]))
    others = merged_axes(formula.shape, tensors, [other for other in order if other != axis])
    folding = Folding(fold, FLOAT64 if formula.dtype == FLOAT32 and fold == "add" else formula.dtype)
    fixed: dict[str, Any] = {"folding": folding, "expression": formula.expression}
    if along.strides[-1] < _FEWEST_COLUMNS or others[0].size < _FEWEST_COLUMNS:
        walk = Walk.of(recorder, others, len(tensors), tasks)
        arguments = operands(tensors), along.strides, formula.numbers, walk, along.size
        recorder.launch(_scan_lines, walk.tasks, *arguments, steps=steps_along(along, 0), **fixed)
        return out
    line = others.pop(0)
    piece = piece_size(line.size, size // line.size // along.size, min(tasks, 2 * recorder.threads), _PIECE)
    walk = Walk.of(recorder, with_pieces(others, 0, line, piece), len(tensors) + 1, tasks)
    fixed |= {"steps": steps_along(line, size), "lanes": lanes_along(line, recorder.target.lanes, size)}
    given = operands(tensors), line.strides, formula.numbers, walk, along, (line.size, piece)
    recorder.launch(_scan_columns, walk.tasks, *given, **fixed)
    return out
