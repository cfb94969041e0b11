"""Maps whose output's fastest axis has two to four elements, as when pixels are doubled or channels are put last.

The next axis is the line. Each of the short axis's positions gives a vector, and these are interleaved in registers.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.primitives.lines import Line, cursors
from arrayort.eps.cpu.primitives.walking import (
    Axis,
    Steps,
    Walk,
    lanes_along,
    most_lanes,
    operands,
    piece_size,
    steps_along,
    with_pieces,
)
from arrayort.eps.cpu.staging.expression import widened
from arrayort.eps.cpu.staging.functions import stored
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.values import Staged

_MOST_WAYS = 4
_MOST_COST = 32  # The expression is staged once for each way, which for a costly one only slows the compile.


def _interleaved(vectors: Sequence[Staged]) -> Staged:
    ways, lanes = len(vectors), vectors[0].lanes
    if ways > 2:
        both = list(range(2 * lanes))
        vectors = [vectors[0].shuffle(both, vectors[1]), vectors[2].shuffle(both, vectors[-1])]
    return vectors[0].shuffle([way * lanes + lane for lane in range(lanes) for way in range(ways)], vectors[1])


def _map_interleaved(
    k: TaskBuilder,
    tensors: tuple[Any, ...],
    strides: tuple[Staged, ...],
    way_strides: tuple[Staged, ...],
    numbers: tuple[Staged, ...],
    walk: Walk,
    columns: Staged,
    piece: Staged,
    *,
    expression: Expression,
    steps: Steps,
    lanes: int,
    ways: int,
) -> None:
    """The output is the last tensor. A line's last vector overlaps the one before."""
    for *offsets, left in walk.of_task(k, len(tensors) + 1):
        starts = cursors(tensors, offsets, steps, strides)
        lines = [
            Line(k, expression, [x.moved(stride * way) for x, stride in zip(starts, way_strides, strict=True)], numbers)
            for way in range(ways)
        ]
        for first in k.range((columns - left).at_most(piece), step=lanes):
            column = first.at_most(columns - lanes - left)
            values = [widened(stored(line.value(column, lanes), expression.dtype), lanes) for line in lines]
            starts[-1].at(column).store(0, _interleaved(values))


def map_interleaved(recorder: Any, formula: Formula, out: Tensor, axes: Sequence[Axis], tasks: int) -> bool:
    """Launches the map in this way if it fits, and returns whether it did. The arguments are as for `map_in_tiles`."""
    short, line, *others = axes
    if short.size > _MOST_WAYS or short.strides[-1] != 1 or line.strides[-1] != short.size:
        return False
    size = prod(formula.shape)
    lanes, steps = lanes_along(line, most_lanes(formula.expression, recorder.target), size), steps_along(line, size)
    if line.size < lanes or None in steps or formula.expression.cost > _MOST_COST:
        return False
    tensors, piece = (*formula.inputs, out), piece_size(line.size, prod([axis.size for axis in others]), tasks)
    walk = Walk.of(recorder, with_pieces(others, 0, line, piece), len(tensors) + 1, tasks)
    arguments = operands(tensors), line.strides, short.strides, formula.numbers, walk, line.size, piece
    ways = next(ways for ways in range(2, _MOST_WAYS + 1) if ways == short.size)  # A plain number, even in a template.
    recorder.launch(
        _map_interleaved, walk.tasks, *arguments, expression=formula.expression, steps=steps, lanes=lanes, ways=ways
    )
    return True
