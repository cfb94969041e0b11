"""One kernel for every elementwise expression and every copy, on any strides."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from arrayort.array.protocol import DType
from arrayort.eps.cpu.kernels import ceil_div, round_up
from arrayort.eps.cpu.staging.expression import evaluate
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.eps.cpu.tensor import Tensor
from arrayort.ops.checks import Shape
from arrayort.ops.expression import Expression, record

# What moving one element costs, in multiply-adds of a product.
_ELEMENT_WORK = 8
# A transposed operand has a cache line for each column, which must stay until the next rows have used it too.
_TRANSPOSED_COLUMNS = 16
_LEAST_TRANSPOSED_ROWS = 64  # So that such a strip is worth a task.


class _Axis(NamedTuple):
    size: int
    strides: Shape  # Of the output, then of each input.


def _load(k: TaskBuilder, line: Pointer, stride: Staged, column: Staged, mask: Staged | None) -> Staged:
    """Branches on the stride as it runs. That is well predicted, and no new layout ever needs a compile."""
    value = Variable(k.vector(0, line.element))
    for dense in k.cases(stride == 1):
        if dense:
            value.set(line.load(column, mask))
            continue
        for broadcast in k.cases(stride == 0):
            value.set(line[0] if broadcast else (line + column * stride).gather(stride, mask))
    return value.get()


def _map(
    k: TaskBuilder,
    tensors: tuple[Pointer, ...],
    row_strides: tuple[Staged, ...],
    column_strides: tuple[Staged, ...],
    outer_axes: Pointer,
    outer_rank: Staged,
    rows: Staged,
    columns: Staged,
    lines: Staged,
    lines_per_task: Staged,
    columns_per_task: Staged,
    pieces: Staged,
    *,
    expressions: tuple[Expression],
) -> None:
    """The tensors are [outer axes..., rows, columns]. A task is some whole lines, or a piece of one."""
    first_column = k.task % pieces * columns_per_task
    last_column = (first_column + columns_per_task).at_most(columns)
    line = Variable(k.task // pieces * lines_per_task)
    last_line = (line.get() + lines_per_task).at_most(lines)
    with k.repeat_while(lambda: line.get() < last_line):
        first_row, outer = line.get() % rows, Variable(line.get() // rows)
        offsets = [Variable(k.integer(0)) for _ in tensors]
        for number in k.range(outer_rank):
            axis = outer_axes + number * (len(tensors) + 1)
            for position, offset in enumerate(offsets, 1):
                offset.add(outer.get() % axis[0] * axis[position])
            outer.set(outer.get() // axis[0])
        row_count = (rows - first_row).at_most(last_line - line.get())
        for row in k.range(first_row + row_count, start=first_row):
            out, *inputs = (t + (o.get() + row * s) for t, o, s in zip(tensors, offsets, row_strides, strict=True))
            out_stride, *strides = column_strides
            for column, mask in k.vectors(last_column, start=first_column):
                values = [_load(k, x, stride, column, mask) for x, stride in zip(inputs, strides, strict=True)]
                result = evaluate(k, expressions[0], values)
                for dense in k.cases(out_stride == 1):
                    if dense:
                        out.store(column, result, mask)
                    else:
                        (out + column * out_stride).scatter(out_stride, result, mask)
        line.add(row_count)


def _merged_axes(tensors: Sequence[Tensor]) -> list[_Axis]:
    """Fastest first in the output's memory, with neighbours joined where every tensor allows it."""
    axes: list[_Axis] = []
    for axis in reversed(tensors[0].memory_order):
        size, strides = tensors[0].shape[axis], tuple([tensor.strides[axis] for tensor in tensors])
        if size == 1:
            continue
        if axes and strides == tuple([stride * axes[-1].size for stride in axes[-1].strides]):
            axes[-1] = _Axis(axes[-1].size * size, axes[-1].strides)
        else:
            axes.append(_Axis(size, strides))
    return axes + [_Axis(1, (1,) * len(tensors))] * (2 - len(axes))


def map_into(out: Tensor, expression: Expression, *inputs: Tensor) -> Tensor:
    """`out` may be one of the inputs, but must not overlap one in any other way."""
    if not out.size:
        return out
    recorder = out.recorder
    tensors = (out, *[x.broadcast_to(out.shape) for x in inputs])
    columns, rows, *outer = _merged_axes(tensors)
    if columns.size < min(rows.size, recorder.target.lanes // 2):  # Such as an image's three channels.
        columns, rows = rows, columns
    lines = rows.size * prod([axis.size for axis in outer])
    tasks = recorder.task_count(out.size * (_ELEMENT_WORK + len(expression.instructions)))
    columns_per_task = round_up(ceil_div(columns.size, ceil_div(tasks, lines)), 64)
    is_transposing = any(
        0 < abs(down) < abs(across) for down, across in zip(rows.strides, columns.strides, strict=True)
    )
    if is_transposing and rows.size >= _LEAST_TRANSPOSED_ROWS:
        columns_per_task = min(columns_per_task, _TRANSPOSED_COLUMNS)
    pieces = ceil_div(columns.size, columns_per_task)
    lines_per_task = ceil_div(lines, ceil_div(tasks, pieces))
    recorder.launch(
        _map,
        ceil_div(lines, lines_per_task) * pieces,
        tensors,
        rows.strides,
        columns.strides,
        recorder.tensor(np.array([(axis.size, *axis.strides) for axis in outer], np.int64)),
        len(outer),
        rows.size,
        columns.size,
        lines,
        lines_per_task,
        columns_per_task,
        pieces,
        expressions=(expression,),
    )
    return out


def common_order(shape: Shape, tensors: Sequence[Tensor]) -> list[int]:
    """The memory order of the tensor that fills most of `shape`. So results stay channels-last once they are."""

    def elements(tensor: Tensor) -> int:
        return prod([size for size, stride in zip(tensor.shape, tensor.strides, strict=True) if stride])

    leader = max(tensors, key=elements).broadcast_to(shape)
    spanned = iter([axis for axis in leader.memory_order if leader.strides[axis]])
    return [next(spanned) if stride else axis for axis, stride in enumerate(leader.strides)]


def apply(expression: Expression, shape: Shape, *inputs: Tensor) -> Tensor:
    out = inputs[0].recorder.empty(shape, expression.dtype, common_order(shape, inputs))
    return map_into(out, expression, *inputs)


@cache
def _identity(dtype: DType) -> Expression:
    return record(lambda xp, x: x, dtype)


def assign(out: Tensor, x: Tensor) -> Tensor:
    return map_into(out, _identity(x.dtype), x)


def padded(
    x: Tensor, shape: Shape, before: Shape, fill: float | Tensor = 0, order: Sequence[int] | None = None
) -> Tensor:
    """A tensor of `shape` that holds `x` from the index `before` on, and `fill` around it."""
    recorder = x.recorder
    out = rest = recorder.empty(shape, x.dtype, order)
    border = fill if isinstance(fill, Tensor) else recorder.tensor(np.array(fill, x.dtype))
    for axis, (start, size) in enumerate(zip(before, x.shape, strict=True)):
        if size < out.shape[axis]:
            whole = (slice(None),) * axis
            assign(rest[(*whole, slice(start))], border)
            assign(rest[(*whole, slice(start + size, None))], border)
            rest = rest[(*whole, slice(start, start + size))]
    assign(rest, x)
    return out
