"""How a kernel walks any number of axes: one axis, the line, in vectors, and the other axes like an odometer."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

from arrayort.array.checks import Shape
from arrayort.array.dtypes import INT64
from arrayort.compiler.formula import Expression
from arrayort.compiler.symbols import array_of, repeated
from arrayort.compiler.tensor import POSITIONS, Tensor
from arrayort.eps.cpu.kernels import ceil_div, round_up
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.target import Target
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.limits import RANK

# Each tensor's stride along a line, as compiled in. None stands for a stride that is passed at run time.
Steps: TypeAlias = tuple[int | None, ...]

# Smaller tensors get the plainest kernel for their strides, so that a new length needs no new kernel.
WORTH_TUNING = 4096
# What moving one element costs, in multiply-adds of a product.
ELEMENT_WORK = 8
_SHUFFLED_STEPS = (-1, 2, 3, 4)
_FEWEST_LANES = 4
_LINE_COST = 10  # The cost of starting a line, in loads.
_PIECE_MULTIPLE = 64  # A multiple of every number of lanes.


class Axis(NamedTuple):
    size: int
    strides: Shape  # One stride for each tensor.


def merged_axes(shape: Shape, tensors: Sequence[Tensor], order: Iterable[int]) -> list[Axis]:
    """The axes, fastest first, joined wherever every tensor's strides allow. `order` lists them slowest first."""
    axes: list[Axis] = []
    for axis in reversed(list(order)):
        if (size := shape[axis]) == 1:
            continue
        strides = tuple([tensor.strides[axis] for tensor in tensors])
        if axes and strides == tuple([stride * axes[-1].size for stride in axes[-1].strides]):
            axes[-1] = Axis(axes[-1].size * size, axes[-1].strides)
        else:
            axes.append(Axis(size, strides))
    return axes


def single_axis(tensors: Sequence[Tensor]) -> Axis:
    """The axis for a line of one element. Has the strides that a longer line would likely have, to share its kernel."""
    return Axis(1, tuple([int(any(tensor.strides) or not tensor.strides) for tensor in tensors]))


def most_lanes(expression: Expression, target: Target) -> int:
    """As many lanes as a register holds of the widest values, but never fewer than it holds of float32."""
    sizes = [4 if each.dtype.kind in "fV" else each.dtype.itemsize for each in expression.instructions]
    return target.lanes * 4 // min(max(sizes), 4)


@repeated
def lanes_along(axis: Axis, most: int, size: int) -> int:
    """The number of lanes for walking `axis`. `size` is the size of the whole tensor."""
    if not all(-1 <= stride <= _SHUFFLED_STEPS[-1] for stride in axis.strides):
        most = min(most, 16)  # With such strides, each lane costs an instruction.
    if size < WORTH_TUNING or axis.size >= most:
        return most
    return max(1 << axis.size.bit_length() - 1, _FEWEST_LANES)


@repeated
def line_cost(axis: Axis, most: int, size: int, extra: int = 0) -> float:
    """The cost for each element if `axis` were the line. `extra` is any further cost for each line."""
    if size < WORTH_TUNING:
        return sum([stride not in (0, 1) for stride in axis.strides]) + (1 not in axis.strides) / 2
    lanes = lanes_along(axis, most, size) if axis.size >= _FEWEST_LANES else 1
    loads = [
        1 if stride in (0, 1) else 2 * abs(stride) if stride in _SHUFFLED_STEPS else 2 * lanes
        for stride in axis.strides
    ]
    return ((sum(loads) + 1) * ceil_div(axis.size, lanes) + _LINE_COST + extra) / axis.size


def steps_along(axis: Axis, size: int) -> Steps:
    compiled_in = (0, 1) if size < WORTH_TUNING else (0, 1, *_SHUFFLED_STEPS)
    return tuple([stride if stride in compiled_in else None for stride in axis.strides])


@repeated
def piece_size(columns: int, lines: int, tasks: int, most: int | None = None) -> int:
    """The columns in each piece of a line. Lines are cut into pieces if there are too few lines for the tasks."""
    return round_up(min(ceil_div(columns, ceil_div(tasks, lines)), most or columns), _PIECE_MULTIPLE)


def with_pieces(axes: Sequence[Axis], at: int, line: Axis, piece: int) -> list[Axis]:
    """Inserts an axis that counts the line's pieces. Every axis gains a stride that tracks the piece's first column."""
    pieces = Axis(ceil_div(line.size, piece), (*[stride * piece for stride in line.strides], piece))
    others = [Axis(size, (*strides, 0)) for size, strides in axes]
    return [*others[:at], pieces, *others[at:]]


def operands(tensors: Sequence[Tensor]) -> tuple[Tensor | int, ...]:
    """The tensors as arguments of a launch. An `arange` has no memory, so its first value is passed instead."""
    return tuple([tensor.offset if tensor.buffer is POSITIONS else tensor for tensor in tensors])


class Walk(NamedTuple):
    """A walk over some axes, the fastest first. Members are ints and a tensor in a launch, and staged in a kernel."""

    table: Any  # For each axis: its size, and how far each offset moves when that axis is the one to advance.
    rank: Any
    count: Any
    per_task: Any

    @staticmethod
    def of(recorder: Any, axes: Sequence[Axis], width: int, tasks: int = 1, multiple: int = 1) -> "Walk":
        """Each axis has `width` strides. A task's number of positions is a multiple of `multiple`."""
        rows, behind = [], [0] * width
        for size, strides in axes:
            rows.append([size, *[stride - back for stride, back in zip(strides, behind, strict=True)]])
            behind = [back + (size - 1) * stride for stride, back in zip(strides, behind, strict=True)]
        rows.append([0, *[-back for back in behind]])  # An endless last axis leads back to the start.
        count = prod([axis.size for axis in axes])
        return Walk(
            recorder.constant(array_of(rows, INT64)), len(axes), count, round_up(ceil_div(count, tasks), multiple)
        )

    @property
    def tasks(self) -> int:
        return ceil_div(self.count, self.per_task)

    def of_task(self, k: TaskBuilder, width: int) -> Iterator[list[Staged]]:
        """The offsets of each of this task's positions."""
        first = k.task * self.per_task
        odometer = Odometer(k, self, width, first)
        for _ in k.range((self.count - first).at_most(self.per_task)):
            yield odometer.offsets()
            odometer.advance()


class Odometer:
    def __init__(self, k: Builder, walk: Walk, width: int, position: Staged) -> None:
        self._k, self._table, self._row = k, walk.table, width + 1
        self._digits, self._offsets = k.stack("i64", RANK + 3), [Variable(k.integer(0)) for _ in range(width)]
        turns = Variable(position)
        for axis in k.range(walk.rank):
            size = self._table[axis * self._row]
            carries = turns.get() // size
            self._digits[axis] = turns.get() - carries * size
            self._move(axis, turns.get() - carries)
            turns.set(carries)
        self._digits[walk.rank] = k.integer(0)

    def offsets(self) -> list[Staged]:
        return [offset.get() for offset in self._offsets]

    def advance(self) -> None:
        """Moves to the next position, and from the last position back to the first."""
        axis = Variable(self._k.integer(0))
        with self._k.repeat_while(lambda: self._digits[axis.get()] + 1 == self._table[axis.get() * self._row]):
            self._digits[axis.get()] = self._k.integer(0)
            axis.add(1)
        self._digits[axis.get()] += 1
        self._move(axis.get(), 1)

    def _move(self, axis: Staged, times: Staged | int) -> None:
        row = self._table + axis * self._row
        for place, offset in enumerate(self._offsets, 1):
            offset.add(row[place] * times)


class Span(NamedTuple):
    """Some columns of a line."""

    column: Staged
    lanes: int
    fresh: Staged  # The first column that no earlier span has covered.


def spans(k: Builder, count: Staged, lanes: int, may_overlap: Staged | bool) -> Iterator[Span]:
    """Stages the loop's body for vectors, and again for single elements at the end of the line.

    If `may_overlap`, the last vector overlaps the one before instead. Unlike a mask, that is quick for every type on
    every instruction set.
    """
    stop = Variable(k.integer(0))
    if lanes > 1:
        overlaps = (count >= lanes) & may_overlap
        stop.set(overlaps.select(count, count & -lanes))
        for fresh in k.range(stop.get(), step=lanes):
            yield Span(fresh if may_overlap is False else fresh.at_most(count - lanes), lanes, fresh)
    for column in k.range(count, start=stop.get()):
        yield Span(column, 1, column)
