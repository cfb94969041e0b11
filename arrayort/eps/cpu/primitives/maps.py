"""Maps, and the checks and scatters that walk their tensors in the same way."""

import ctypes
from collections.abc import Sequence
from math import prod
from typing import Any

from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.recorder import Refusal
from arrayort.compiler.tensor import Tensor, common_order
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.primitives.interleaving import map_interleaved
from arrayort.eps.cpu.primitives.lines import Line, as_offset, cursors, uniform_positions
from arrayort.eps.cpu.primitives.tiles import map_in_tiles
from arrayort.eps.cpu.primitives.walking import (
    ELEMENT_WORK,
    WORTH_TUNING,
    Axis,
    Span,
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
from arrayort.eps.cpu.staging.expression import widened
from arrayort.eps.cpu.staging.functions import apply
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.values import Staged, Variable

# In a chain of this cost most steps wait for the one before, so vectors of fewer lanes are computed two at a time.
_LONG_CHAIN, _LANES_TO_OVERLAP = 12, 16
# If faster axes are walked between a line's pieces, the pieces must stay in the first-level cache.
_CACHED_COLUMNS = 512
_GATHER_COST = 32  # In loads. A gather of few lanes takes about as long as a wide one.
# The C library copies long runs without first reading what they overwrite.
_MEMMOVE, _LEAST_MEMMOVE_BYTES = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value, 4096


def _map(
    k: TaskBuilder,
    tensors: tuple[Any, ...],
    strides: tuple[Staged, ...],
    numbers: tuple[Staged, ...],
    walk: Walk,
    columns: Staged,
    piece: Staged,
    may_overlap: Staged,
    memmove: Staged,
    *,
    expression: Expression,
    steps: Steps,
    lanes: int,
) -> None:
    """`tensors` are the formula's inputs and then the output. A formula that stores or requires has no output."""
    last = expression.instructions[-1]
    for offsets in walk.of_task(k, len(tensors) + 1):
        lines = cursors(tensors, offsets, steps, strides)
        line = Line(k, expression, lines, numbers, prefetches_gathers=False)
        count = Variable((columns - offsets[-1]).at_most(piece))
        if steps[-1] == 1 and (source := line.dense_source(len(expression.instructions) - 1)):
            with k.when(count.get() * last.dtype.itemsize >= _LEAST_MEMMOVE_BYTES):
                k.call(memmove, lines[-1].start, source, count.get() * last.dtype.itemsize)
                count.set(0)
        for span in spans(k, count.get(), lanes, may_overlap != 0):
            if last.name == "require":
                _require(k, line, span, expression)
            elif last.name.startswith("store"):
                _store(k, line, span, expression)
            else:
                lines[-1].store(k, span.column, line.value(span.column, span.lanes), span.lanes, last.dtype)


def _require(k: TaskBuilder, line: Line, span: Span, expression: Expression) -> None:
    values = line.values(span.column, span.lanes)
    holds, value = (widened(values[position], span.lanes) for position in expression.instructions[-1].operands)
    with k.when((~holds).any()):
        k.refuse(as_offset(value.lane((~holds).packed().lowest_bit()).splat(1)))


def _store(k: TaskBuilder, line: Line, span: Span, expression: Expression) -> None:
    name, dtype, (offset, update), target = expression.instructions[-1]
    values = line.values(span.column, span.lanes)
    place, value = line.inputs[target].moved(as_offset(values[offset])), widened(values[update], span.lanes)
    if name != "store":
        old = widened(place.load(k, span.column, span.lanes, dtype), span.lanes)
        value = apply(name.removeprefix("store_"), dtype, old, value)
    place.store(k, span.column, value, span.lanes, dtype)


def _launch(
    recorder: Any,
    formula: Formula,
    tensors: Sequence[Tensor],
    line: Axis,
    axes: Sequence[Axis],
    piece: int,
    lanes: int,
    may_overlap: bool,
    tasks: int,
    multiple: int = 1,
    refusal: Refusal | None = None,
) -> None:
    walk = Walk.of(recorder, axes, len(tensors) + 1, tasks, multiple)
    arguments = operands(tensors), line.strides, formula.numbers, walk, line.size, piece, int(may_overlap), _MEMMOVE
    steps = steps_along(line, prod(formula.shape))
    recorder.launch(
        _map, walk.tasks, *arguments, refusal=refusal, expression=formula.expression, steps=steps, lanes=lanes
    )


def _task_count(recorder: Any, formula: Formula) -> int:
    return recorder.task_count(prod(formula.shape) * (ELEMENT_WORK + formula.expression.cost))


def _gathering_cost(formula: Formula, line: Axis, most: int) -> int:
    """What a line costs for the loads whose offsets change along it."""
    instructions = formula.expression.instructions
    if not (offsets := [each.operands[0] for each in instructions if each.name == "load"]):
        return 0
    uniform = uniform_positions(formula.expression, steps_along(line, WORTH_TUNING))
    gathers = sum([offset not in uniform for offset in offsets])
    return gathers * _GATHER_COST * ceil_div(line.size, lanes_along(line, most, WORTH_TUNING))


def _in_any_order(
    recorder: Any, formula: Formula, out: Tensor | None, order: Sequence[int], refusal: Refusal | None = None
) -> None:
    tensors, size = formula.inputs if out is None else (*formula.inputs, out), prod(formula.shape)
    axes = merged_axes(formula.shape, tensors, order) or [single_axis(tensors)]
    is_in_place = out is not None and any(x.buffer is out.buffer for x in formula.inputs)
    most, tasks, at = most_lanes(formula.expression, recorder.target), _task_count(recorder, formula), 0
    if most < _LANES_TO_OVERLAP and formula.expression.cost >= _LONG_CHAIN:
        most *= 2
    if size >= WORTH_TUNING and len(axes) > 1:
        special = (map_in_tiles, map_interleaved)
        if out is not None and not is_in_place and any(way(recorder, formula, out, axes, tasks) for way in special):
            return
        if axes[0].size < most:
            at = min(
                range(len(axes)),
                key=lambda at: line_cost(axes[at], most, size, _gathering_cost(formula, axes[at], most)),
            )
    line = axes.pop(at)
    piece = piece_size(line.size, size // line.size, tasks, _CACHED_COLUMNS if at else None)
    walked, lanes = with_pieces(axes, at, line, piece), lanes_along(line, most, size)
    _launch(recorder, formula, tensors, line, walked, piece, lanes, not is_in_place, tasks, refusal=refusal)


def map_into(out: Tensor, formula: Formula) -> None:
    if out.size:
        _in_any_order(out.recorder, formula, out, out.memory_order)


def check(recorder: Any, formula: Formula, refusal: Refusal) -> None:
    _in_any_order(recorder, formula, None, common_order(len(formula.shape), formula.inputs), refusal)


def scatter(recorder: Any, formula: Formula) -> None:
    """Threads split only the axes along which the target moves, since positions that differ there never collide."""
    _, _, (offset, _), target = formula.expression.instructions[-1]
    tensors, size = formula.inputs, prod(formula.shape)
    axes = merged_axes(formula.shape, tensors, range(len(formula.shape))) or [single_axis(tensors)]
    line, tasks, lanes = axes.pop(0), _task_count(recorder, formula), 1
    if line.strides[target] and offset in uniform_positions(formula.expression, steps_along(line, size)):
        lanes = lanes_along(line, most_lanes(formula.expression, recorder.target), size)
    apart = [axis for axis in axes if axis.strides[target]]
    meeting = [axis for axis in axes if not axis.strides[target]]
    shares = min(tasks, recorder.threads) if line.strides[target] else 1
    piece = piece_size(line.size, prod([axis.size for axis in apart]), shares)
    walked, multiple = with_pieces(meeting + apart, len(meeting), line, piece), prod([axis.size for axis in meeting])
    _launch(recorder, formula, tensors, line, walked, piece, lanes, False, tasks, multiple)
