"""Elementwise work that a kernel does on each result before storing it: bias, activation, residual."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import DType
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.expression import evaluate
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Operand, Staged
from arrayort.eps.cpu.tensor import Tensor
from arrayort.ops.expression import Expression, record

Expressions: TypeAlias = tuple[Expression, ...]
ADD = record(lambda xp, x, y: x + y, FLOAT32, FLOAT32)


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
        return self.at(batch, row)[0].splat()


def as_operand(x: Tensor) -> Lines:
    if x.strides[2] == 0 and x.shape[2] > 1:
        return Scalars(x, *x.strides[:2])
    # Only what differs is copied, so a broadcast stays one.
    distinct = x[tuple([slice(None if stride else 1) for stride in x.strides[:2]])]
    x = distinct.with_dense_lines().broadcast_to(x.shape)
    return Lines(x, *x.strides[:2])


class Epilogue(NamedTuple):
    """Each expression takes the result so far, then its own share of the operands."""

    expressions: Expressions = ()
    operands: tuple[Tensor, ...] = ()

    def after(self, expression: Expression, *operands: Tensor) -> Epilogue:
        return Epilogue((expression, *self.expressions), (*operands, *self.operands))

    def after_adding(self, bias: Tensor | None) -> Epilogue:
        return self if bias is None else self.after(ADD, bias)

    def viewed(self, view: Callable[[Tensor], Tensor]) -> Epilogue:
        return Epilogue(self.expressions, tuple(map(view, self.operands)))

    def dtype(self, unfinished: DType = FLOAT32) -> DType:
        return self.expressions[-1].dtype if self.expressions else unfinished

    def arguments(self) -> tuple[Lines, ...]:
        """For a launch, once the operands have been viewed as [batch, rows, columns]."""
        return tuple(map(as_operand, self.operands))


def finish(
    k: Builder,
    expressions: Expressions,
    operands: Sequence[Lines],
    value: Staged,
    position: tuple[Operand, Operand, Operand],
    mask: Staged | None,
) -> Staged:
    """Stages the epilogue for the vector at (batch, row, column)."""
    pending = iter(operands)
    for expression in expressions:
        value = evaluate(k, expression, [value, *(next(pending).read(*position, mask) for _ in expression.inputs[1:])])
    return value
