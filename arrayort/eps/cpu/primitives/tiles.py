"""Maps with an input that is transposed relative to the output. Squares of that input are transposed in registers."""

from collections.abc import Sequence
from typing import Any

from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.tensor import POSITIONS, Tensor
from arrayort.eps.cpu.primitives.lines import Cursor, Line, cursors
from arrayort.eps.cpu.primitives.walking import WORTH_TUNING, Axis, Steps, Walk, operands, steps_along, with_pieces
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import transposed
from arrayort.eps.cpu.staging.values import Staged

_SIDES = (16, 8, 4)
_PIECE = 128  # In columns. Each column of a transposed input is a separate stream from memory.


def _map_tiles(
    k: TaskBuilder,
    tensors: tuple[Any, ...],
    strides: tuple[Staged, ...],
    row_strides: tuple[Staged, ...],
    numbers: tuple[Staged, ...],
    walk: Walk,
    sizes: tuple[Staged, Staged],
    *,
    expression: Expression,
    steps: Steps,
    turned: tuple[int, ...],
    side: int,
) -> None:
    """The output is the last tensor. A square at an edge overlaps its neighbour, so that all squares are whole."""
    rows, columns = sizes
    squares = {at: k.stack(tensors[at].element, side * side) for at in turned}
    for *offsets, left, top in walk.of_task(k, len(tensors) + 2):
        corners = cursors(tensors, offsets, steps, strides)
        up = (rows - side - top).at_most(0)
        for first in k.range((columns - left).at_most(_PIECE), step=side):
            column = first.at_most(columns - side - left)
            for at, square in squares.items():
                with k.wide(side):
                    loads = [corners[at].at(column + lane).load(up) for lane in range(side)]
                for number, vector in enumerate(transposed(loads)):
                    square.store(number * side, vector)
            for row in k.range(side):
                lines = [corner.moved((row + up) * stride) for corner, stride in zip(corners, row_strides, strict=True)]
                for at, square in squares.items():
                    lines[at] = Cursor(square + (row * side - column), 1, 1)
                value = Line(k, expression, lines, numbers).value(column, side)
                lines[-1].store(k, column, value, side, expression.dtype)


def map_in_tiles(recorder: Any, formula: Formula, out: Tensor, axes: Sequence[Axis], tasks: int) -> bool:
    """Launches the map in tiles if an input is transposed, and returns whether it did.

    `axes` have the strides of the inputs and of `out`. The first axis is the fastest in `out`.
    """
    line, *others = axes
    steps, gathered = (
        steps_along(line, WORTH_TUNING),
        [i.detail for i in formula.expression.instructions if i.name == "load"],
    )
    strided = [
        at
        for at, x in enumerate(formula.inputs)
        if steps[at] is None and x.buffer is not POSITIONS and at not in gathered
    ]
    rows = next((axis for at in strided for axis in others if axis.strides[at] == 1 and axis.size >= _SIDES[-1]), None)
    if rows is None or steps[-1] != 1 or line.size < _SIDES[-1]:
        return False
    others.remove(rows)
    turned = tuple([at for at in strided if rows.strides[at] == 1])
    widest = max([formula.inputs[at].dtype.itemsize for at in turned])
    side = next(
        side for side in _SIDES if side <= min(line.size, rows.size, max(recorder.target.lanes * 4 // widest, 4))
    )
    walked = with_pieces(with_pieces(others, 0, line, _PIECE), 0, Axis(rows.size, (*rows.strides, 0)), side)
    tensors = (*formula.inputs, out)
    walk = Walk.of(recorder, walked, len(tensors) + 2, tasks)
    arguments = operands(tensors), line.strides, rows.strides, formula.numbers, walk, (rows.size, line.size)
    recorder.launch(
        _map_tiles, walk.tasks, *arguments, expression=formula.expression, steps=steps, turned=turned, side=side
    )
    return True
