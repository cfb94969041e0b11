"""Reductions, in two forms.

Either the vectorised axis is reduced, and its lanes are combined at the end, or that axis is kept, with a running total
for each column.
"""

from math import prod
from typing import Any, NamedTuple

from arrayort.array.checks import Shape
from arrayort.array.dtypes import FLOAT32, FLOAT64
from arrayort.compiler.formula import Expression, Formula, no_epilogue, reading
from arrayort.compiler.recorder import Fold
from arrayort.compiler.tensor import Tensor, common_order
from arrayort.eps.cpu.primitives.folds import Folding
from arrayort.eps.cpu.primitives.lines import Line, cursors
from arrayort.eps.cpu.primitives.walking import (
    ELEMENT_WORK,
    WORTH_TUNING,
    Axis,
    Odometer,
    Steps,
    Walk,
    lanes_along,
    line_cost,
    merged_axes,
    most_lanes,
    operands,
    piece_size,
    single_axis,
    spans,
    steps_along,
    with_pieces,
)
from arrayort.eps.cpu.staging.functions import cast
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.values import Staged, Variable

_PIECE = 1024  # Columns, whose totals stay in the first-level cache.
_LEAST_LANES = 16  # Each step of a fold waits for the step before, so narrower registers are used two or four at once.
_MEETING_COST = 16
# A longer chain of float32 additions is carried in float64, as its rounding errors pile up. The bound for columns is
# low because their length usually varies, and both lengths should share one kernel.
_LONGEST_CHAIN_IN_LINE, _LONGEST_CHAIN_OF_COLUMNS = 64, 4
# A large reduction with few results is split into parts, so that threads can share it. Only sizes decide the split, so
# that the number of threads never changes a result.
_PARTS, _WORTH_SHARING = 16, 1 << 17


class _Operands(NamedTuple):
    """The tensors are the formula's inputs, then the epilogue's, then the output."""

    tensors: Any
    strides: Any
    numbers: Any
    epilogue_numbers: Any
    kept: Any
    reduced: Any  # A walk over the formula's inputs alone.
    columns: Any
    piece: Any


class _Shape(NamedTuple):
    """The settings that are compiled into the kernel."""

    folding: Folding
    expression: Expression
    epilogue: Expression
    inputs: int
    steps: Steps
    lanes: int


def _reduce_lines(k: TaskBuilder, given: _Operands, *, shape: _Shape) -> None:
    folding, expression, epilogue, inputs, steps, lanes = shape
    reduced = Odometer(k, given.reduced, inputs, k.integer(0))
    for offsets in given.kept.of_task(k, len(steps)):
        corners = cursors(given.tensors, offsets, steps, given.strides)
        states = {width: list(map(Variable, folding.initial(k, width))) for width in (lanes, 1)}
        for _ in k.range(given.reduced.count):
            lines = [corner.moved(offset) for corner, offset in zip(corners, reduced.offsets(), strict=False)]
            line = Line(k, expression, lines, given.numbers)
            for column, width, fresh in spans(k, given.columns, lanes, True):
                with k.wide(width):
                    value, lane = (
                        cast(line.value(column, width), expression.dtype, folding.dtype),
                        k.lane_numbers("i32"),
                    )
                minds_repeats = width > 1 and folding.fold in ("add", "multiply")
                for overlaps in k.cases(fresh != column) if minds_repeats else [False]:
                    unseen = value
                    if overlaps:
                        unseen = (lane >= (fresh - column).convert("trunc", "i32")).select(value, folding.neutral)
                    state = [part.get() for part in states[width]]
                    state = folding.step(state, unseen, lane + column.convert("trunc", "i32"))
                    for part, new in zip(states[width], state, strict=True):
                        part.set(new)
            reduced.advance()
        for is_wide in k.cases(given.columns >= lanes):
            if is_wide:
                for part, total in zip(states[1], folding.of_lanes([x.get() for x in states[lanes]]), strict=True):
                    part.set(total)
        result, zero = folding.result([part.get() for part in states[1]], expression.dtype), k.integer(0)
        value = Line(k, epilogue, corners[inputs:], given.epilogue_numbers).value(zero, 1, result)
        corners[-1].store(k, zero, value, 1, epilogue.dtype)


def _reduce_columns(k: TaskBuilder, given: _Operands, *, shape: _Shape) -> None:
    """Keeps a total for each column. A last vector that overlaps the one before has separate totals."""
    folding, expression, epilogue, inputs, steps, lanes = shape
    reduced, initial = Odometer(k, given.reduced, inputs, k.integer(0)), folding.initial(k, lanes)
    totals = [k.stack(part.element, _PIECE) for part in initial]

    def state_at(place: Staged, width: int) -> list[Staged]:
        with k.wide(width):
            return [part.load(place) for part in totals]

    def keep(place: Staged, state: list[Staged]) -> None:
        for part, value in zip(totals, state, strict=True):
            part.store(place, value)

    for offsets in given.kept.of_task(k, len(steps) + 1):
        corners = cursors(given.tensors, offsets, steps, given.strides)
        count = (given.columns - offsets[-1]).at_most(given.piece)
        for place in k.range(count, step=lanes):
            keep(place, initial)
        for position in k.range(given.reduced.count):
            lines = [corner.moved(offset) for corner, offset in zip(corners, reduced.offsets(), strict=False)]
            line = Line(k, expression, lines, given.numbers)
            for column, width, place in spans(k, count, lanes, True):
                value = cast(line.value(column, width), expression.dtype, folding.dtype)
                keep(place, folding.step(state_at(place, width), value, position.convert("trunc", "i32")))
            reduced.advance()
        line = Line(k, epilogue, corners[inputs:], given.epilogue_numbers)
        for column, width, place in spans(k, count, lanes, True):
            value = line.value(column, width, folding.result(state_at(place, width), expression.dtype))
            corners[-1].store(k, column, value, width, epilogue.dtype)


def reduce(recorder: Any, fold: Fold, formula: Formula, axes: Shape, epilogue: Formula) -> Tensor:
    out = recorder.empty(epilogue.shape, epilogue.dtype, common_order(len(formula.shape), formula.inputs))
    if out.size:
        _reduce_into(out, Folding(fold, formula.dtype), formula, axes, epilogue)
    return out


def _reduce_into(out: Tensor, folding: Folding, formula: Formula, over: Shape, epilogue: Formula) -> None:
    recorder, size, inputs = out.recorder, prod(formula.shape), len(formula.inputs)
    tensors = [*formula.inputs, *[x.broadcast_to(formula.shape) for x in (*epilogue.inputs, out)]]
    order = common_order(len(formula.shape), formula.inputs)
    reduced = merged_axes(formula.shape, tensors, [axis for axis in order if axis in over])
    kept = merged_axes(formula.shape, tensors, [axis for axis in order if axis not in over])
    most = max(most_lanes(formula.expression, recorder.target), _LEAST_LANES)

    def cost(axis: Axis, extra: int = 0) -> float:
        return line_cost(Axis(axis.size, axis.strides[:inputs]), most, size, extra)

    if not reduced and not kept:
        reduced = [Axis(1, (*single_axis(formula.inputs).strides, *[0] * (len(tensors) - inputs)))]
    costs = [*[cost(axis, _MEETING_COST * (len(reduced) == 1)) for axis in reduced], *map(cost, kept)]
    at = costs.index(min(costs))
    is_reduced = at < len(reduced)
    line = reduced.pop(at) if is_reduced else kept.pop(at := at - len(reduced))
    lanes = lanes_along(line, most, size)

    chain = size // out.size // (lanes if is_reduced and line.size >= lanes else 1)
    parts = min(_PARTS, chain // _PARTS)
    is_few = out.size < _PARTS * (1 if is_reduced else 64)
    if size >= _WORTH_SHARING and is_few and parts > 1 and not folding.is_search:
        axis = next(axis for axis in order if axis in over and formula.shape[axis] > 1)
        partial = _partial_results(recorder, folding, formula, over, axis, parts, order)
        _reduce_into(out, folding, reading(partial), (axis,), epilogue)
        return
    is_short = (
        chain <= _LONGEST_CHAIN_IN_LINE if is_reduced else chain <= _LONGEST_CHAIN_OF_COLUMNS and size >= WORTH_TUNING
    )
    if folding == ("add", FLOAT32) and not is_short:
        folding = Folding("add", FLOAT64)

    tasks, piece = recorder.task_count(size * (ELEMENT_WORK // 2 + formula.expression.cost)), 0
    if not is_reduced:
        piece = piece_size(line.size, out.size // line.size, min(tasks, 2 * recorder.threads), _PIECE)
        kept = with_pieces(kept, at, line, piece)
    walk = Walk.of(recorder, kept, len(tensors) + (not is_reduced), tasks)
    inner = Walk.of(recorder, [Axis(axis.size, axis.strides[:inputs]) for axis in reduced], inputs)
    given = _Operands(operands(tensors), line.strides, formula.numbers, epilogue.numbers, walk, inner, line.size, piece)
    shape = _Shape(folding, formula.expression, epilogue.expression, inputs, steps_along(line, size), lanes)
    recorder.launch(_reduce_lines if is_reduced else _reduce_columns, walk.tasks, given, shape=shape)


def _partial_results(
    recorder: Any, folding: Folding, formula: Formula, over: Shape, axis: int, parts: int, order: list[int]
) -> Tensor:
    """Reduces over all the axes `over`, except that `axis` keeps one result for each of about `parts` parts."""
    length = formula.shape[axis]
    chunk = max(length // parts, 1)
    whole, rest = divmod(length, chunk)
    shape = [1 if at in over else size for at, size in enumerate(formula.shape)]
    shape[axis] = whole + bool(rest)
    partial = recorder.empty(tuple(shape), formula.dtype, order)
    shifted = tuple([at + (at >= axis) for at in over])
    for first, count, size in ((0, whole, chunk), (whole, 1, rest)) if rest else ((0, whole, chunk),):
        part = formula.part(axis, first * chunk, count * size)
        part = part.reshape((*part.shape[:axis], count, size, *part.shape[axis + 1 :]))
        out = partial.part(axis, first, count).reshape((*shape[:axis], count, 1, *shape[axis + 1 :]))
        _reduce_into(out, folding, part, shifted, no_epilogue(out.shape, out.dtype))
    return partial
