"""Kernels that take one row at a time: Softmax and normalisations."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.kernels.epilogue import Operands, finish
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import Stage, TaskBuilder
from arrayort.eps.cpu.staging.math import across, exp_of_negative, exp_with_subnormals, folded, log1p, masked, total
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable

_ELEMENT_WORK = 24
_SUM_BLOCK = 4096
_ABREAST = 4

Reader: TypeAlias = Callable[[Staged, Staged | None], Staged]  # From (index, mask) to a vector of a row.
Power: TypeAlias = Callable[[Staged], Staged]


def _row_sum(k: Builder, read: Reader, size: Staged) -> Staged:
    """Sums a row in blocks that are added as doubles, so that rounding does not pile up along a very long row."""
    sums = Variable(k.vector(0, "double").first())
    for start in k.range(size, step=_SUM_BLOCK):
        block = Variable(k.vector(0))
        for index, mask in k.vectors((start + _SUM_BLOCK).at_most(size), start=start, abreast=_ABREAST):
            block.add(folded(masked(read(index, mask), mask, 0), operator.add))
        sums.add(total(block.get()).first().convert("fpext", "double"))
    return sums.get().convert("fptrunc", "float").splat()


def exponentiate(k: Builder, read: Reader, out: Pointer, size: Staged, power: Power = exp_of_negative) -> Staged:
    """Stores exp(x - max x) for the row that `read` gives. Returns the sum: NaN if softmax is NaN."""
    return store_powers(k, out, size, store_and_find_peak(k, read, out, size, k.vector(-math.inf)), power)


def store_and_find_peak(k: Builder, read: Reader, out: Pointer, size: Staged, least: Staged) -> Staged:
    largest = Variable(least)
    for index, mask in k.vectors(size, abreast=_ABREAST):
        x = read(index, mask)
        out.store(index, x, mask)
        largest.set(largest.get().at_least(folded(masked(x, mask, -math.inf), Staged.at_least)))
    return across(largest.get(), Staged.at_least).first()


def store_powers(k: Builder, out: Pointer, size: Staged, peak: Staged, power: Power = exp_of_negative) -> Staged:
    """Replaces each x by exp(x - peak), and returns their sum."""

    def stored_power(index: Staged, mask: Staged | None) -> Staged:
        value = power(out.load(index, mask) - peak)
        out.store(index, value, mask)
        return value

    return _row_sum(k, stored_power, size)


def _row_mean(k: Builder, read: Reader, size: Staged) -> Staged:
    return _row_sum(k, read, size) / size.convert("sitofp", "float")


def _moments(k: Builder, line: Pointer, size: Staged, centred: bool) -> tuple[Staged, Staged]:
    """Mean and variance, in two passes, as the mean may dwarf the deviations.

    Unless `centred`, the mean is taken as 0.
    """
    mean = (_row_mean(k, line.load, size) if centred else k.vector(0)).first()

    def squared_deviation(index: Staged, mask: Staged | None) -> Staged:
        deviation = line.load(index, mask) - mean
        return deviation * deviation

    return mean, _row_mean(k, squared_deviation, size)


def _task_rows(k: TaskBuilder, rows: Staged, per_task: Staged) -> Iterator[Staged]:
    return k.range(((k.task + 1) * per_task).at_most(rows), start=k.task * per_task)


def _softmax(
    k: TaskBuilder, x: Pointer, stride: Staged, out: Pointer, rows: Staged, size: Staged, per_task: Staged
) -> None:
    for row in _task_rows(k, rows, per_task):
        scores, line = x + row * stride, out + row * size
        peak = _row_peak(k, scores, size)

        def stored_power(index: Staged, mask: Staged | None) -> Staged:
            line.store(index, power := exp_with_subnormals(scores.load(index, mask) - peak), mask)  # noqa: B023
            return power

        factor = (1 / _row_sum(k, stored_power, size)).first()
        for index, mask in k.vectors(size, abreast=_ABREAST):
            line.store(index, line.load(index, mask) * factor, mask)


def _row_peak(k: Builder, line: Pointer, size: Staged) -> Staged:
    largest = Variable(k.vector(-math.inf))
    for index, mask in k.vectors(size, abreast=_ABREAST):
        largest.set(largest.get().at_least(folded(masked(line.load(index, mask), mask, -math.inf), Staged.at_least)))
    return across(largest.get(), Staged.at_least).first()


def _log_of_row_sum(k: Builder, scores: Pointer, size: Staged, peak: Staged) -> Staged:
    """log(sum(exp(x - peak))). The peaks' weights of 1 are counted apart, as they would swamp tiny weights."""
    peaks = Variable(k.vector(0))

    def lesser_power(index: Staged, mask: Staged | None) -> Staged:
        shifted = scores.load(index, mask) - peak
        peaks.add(folded(masked((shifted == 0).select(shifted.like(1), 0), mask, 0), operator.add))
        return (shifted == 0).select(0, exp_of_negative(shifted))

    others = _row_sum(k, lesser_power, size)
    return log1p(others + (total(peaks.get()) - 1)).first()


def _log_softmax(
    k: TaskBuilder, x: Pointer, stride: Staged, out: Pointer, rows: Staged, size: Staged, per_task: Staged
) -> None:
    for row in _task_rows(k, rows, per_task):
        scores = x + row * stride
        peak = _row_peak(k, scores, size)
        log_of_sum = _log_of_row_sum(k, scores, size, peak)
        for index, mask in k.vectors(size, abreast=_ABREAST):
            out.store(row * size + index, scores.load(index, mask) - peak - log_of_sum, mask)


def _layer_norm(
    k: TaskBuilder,
    x: Pointer,
    stride: Staged,
    out: Pointer,
    rows: Staged,
    size: Staged,
    per_task: Staged,
    epsilon: Staged,
    operands: Operands,
    *,
    expression: Expression,
    centred: bool,
) -> None:
    for row in _task_rows(k, rows, per_task):
        line = x + row * stride
        mean, variance = _moments(k, line, size, centred)
        factor = 1 / (variance + epsilon).intrinsic("sqrt")
        for index, mask in k.vectors(size):
            value = finish(k, expression, operands, (line.load(index, mask) - mean) * factor, (0, row, index), mask)
            out.store(row * size + index, value, mask)


def _launch(stage: Stage, x: Tensor, out: Tensor, *arguments: Any, **fixed: Any) -> Tensor:
    if x.size:
        x, (rows, size) = x.with_dense_lines(), x.shape
        per_task = ceil_div(rows, x.recorder.task_count(x.size * _ELEMENT_WORK))
        x.recorder.launch(
            stage, ceil_div(rows, per_task), x, x.strides[0], out, rows, size, per_task, *arguments, **fixed
        )
    return out


def softmax(x: Tensor) -> Tensor:
    """The softmax of each row of a matrix."""
    return _launch(_softmax, x, x.recorder.empty(x.shape))


def log_softmax(x: Tensor) -> Tensor:
    return _launch(_log_softmax, x, x.recorder.empty(x.shape))


def layer_norm(x: Tensor, epsilon: float, epilogue: Formula, *, centred: bool = True) -> Tensor:
    """Normalises each row of a matrix. The epilogue applies scale and bias; its operands are [1, rows, columns]."""
    out = x.recorder.empty(x.shape, epilogue.dtype)
    return _launch(_layer_norm, x, out, epsilon, Operands.of(epilogue), expression=epilogue.expression, centred=centred)
