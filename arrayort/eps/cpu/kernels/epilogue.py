"""Elementwise work that a hand kernel does on each result before storing it: bias, activation, residual."""

from __future__ import annotations

from typing import Any, NamedTuple

from arrayort.array.checks import Shape
from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.expression import computed, widened
from arrayort.eps.cpu.staging.functions import loaded, stored
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Operand, Staged


class Lines(NamedTuple):
    """An operand of shape [batch, rows, columns] with dense columns. `data` is a Tensor, or in a kernel a Pointer."""

    data: Any
    batch_stride: Any
    row_stride: Any

    def at(self, batch: Operand, row: Operand) -> Pointer:
        return self.data + (self.batch_stride * batch + self.row_stride * row)

    def read(self, batch: Operand, row: Operand, column: Operand, mask: Staged | None) -> Staged:
        return self.at(batch, row).load(column, mask)


class Scalars(Lines):
    """An operand that is the same in all columns."""

    def read(self, batch: Operand, row: Operand, column: Operand, mask: Staged | None) -> Staged:
        return self.at(batch, row)[0].splat(1)


def is_same_in_columns(x: Tensor) -> bool:
    return x.strides[-1] == 0


def _as_lines(x: Tensor) -> Lines:
    if is_same_in_columns(x):
        return Scalars(x, *x.strides[:2])
    x = x.distinct().with_dense_lines().broadcast_to(x.shape)  # Copies no repeats of a broadcast.
    return Lines(x, *x.strides[:2])


class Operands(NamedTuple):
    """An epilogue's run-time arguments."""

    lines: Any
    numbers: Any

    @staticmethod
    def of(epilogue: Formula) -> Operands:
        """The arguments of an epilogue whose shape is [batch, rows, columns]."""
        return Operands(tuple(map(_as_lines, epilogue.inputs)), epilogue.numbers)


def reshaped(epilogue: Formula, shape: Shape) -> Formula:
    """The epilogue in another shape. An operand that cannot be viewed so is copied, without its broadcast columns."""

    def follow(x: Tensor) -> Tensor:
        if not (x.ndim and is_same_in_columns(x) and x.shape[-1] == shape[-1]):
            return x.reshape(shape)
        column = x.part(-1, 0, 1).reshape((*shape[:-1], 1))
        return column.restrided(shape, (*column.strides[:-1], 0))

    return epilogue.viewed(shape, follow)


def finish(
    k: Builder,
    expression: Expression,
    operands: Operands,
    value: Staged,
    position: tuple[Operand, Operand, Operand],
    mask: Staged | None,
) -> Staged:
    """Stages the epilogue for the vector at (batch, row, column). Returns the result in the form that is stored."""
    values: list[Staged] = []
    for instruction in expression.instructions:
        if instruction.name == "result":
            values.append(value)
        elif instruction.name == "input":
            values.append(loaded(operands.lines[instruction.detail].read(*position, mask), instruction.dtype))
        else:
            values.append(
                computed(k, expression, instruction, [values[at] for at in instruction.operands], operands.numbers)
            )
    return widened(stored(values[-1], expression.dtype), value.lanes)
