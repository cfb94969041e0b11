"""Finds each row's range and turns the row into bytes, while the row is in the cache."""

import math

from arrayort.array.dtypes import UINT8
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div, task_range
from arrayort.eps.cpu.staging.floats import nearest_integer
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import across, folded, masked, maximum, minimum
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.ops.quantized_rows import LEAST_STEP, STEP_OF_RANGE

_ELEMENT_WORK = 24
_ABREAST = 4
# The ranges of this many rows are found before their bytes, so that the CPU can overlap the divisions.
_OVERLAPPED_ROWS = 4


def _quantize_rows(
    k: TaskBuilder,
    x: Pointer,
    stride: Staged,
    balance: tuple[Pointer, Pointer],
    results: tuple[Pointer, Pointer, Pointer],
    rows: Staged,
    size: Staged,
    per_task: Staged,
) -> None:
    (centres, factors), (out, steps, lows) = balance, results
    reciprocals = k.stack("float", _OVERLAPPED_ROWS)

    def balanced(row: Staged, index: Staged, mask: Staged | None) -> Staged:
        return ((x + row * stride).load(index, mask) - centres.load(index, mask)) * factors.load(index, mask)

    def find_range(row: Staged) -> Staged:
        # Only the lowest value needs to carry a NaN, as the step is computed from it.
        low, high = Variable(k.vector(math.inf)), Variable(k.vector(-math.inf))
        for index, mask in k.vectors(size, abreast=_ABREAST):
            value = balanced(row, index, mask)
            low.set(minimum(low.get(), folded(masked(value, mask, math.inf), minimum)))
            high.set(high.get().at_least(folded(masked(value, mask, -math.inf), Staged.at_least)))
        lowest, highest = across(low.get(), minimum).first(), across(high.get(), Staged.at_least).first()
        step = (highest - lowest) * STEP_OF_RANGE
        lows[row], steps[row] = lowest, maximum(step, step.like(LEAST_STEP))
        return 1 / steps[row]

    def store_bytes(row: Staged, reciprocal: Staged) -> None:
        lowest = lows[row]
        for index, mask in k.vectors(size):
            counted = (balanced(row, index, mask) - lowest) * reciprocal
            _, whole = nearest_integer((counted > 0).select(counted, 0))  # NaN gives 0, and no value rounds above 255.
            out.store(row * size + index, whole.convert("trunc", "i8"), mask)

    for turn in task_range(k, (rows + (_OVERLAPPED_ROWS - 1)) // _OVERLAPPED_ROWS, per_task):
        first = turn * _OVERLAPPED_ROWS
        count = (rows - first).at_most(_OVERLAPPED_ROWS)
        for number in k.range(count):
            reciprocals[number] = find_range(first + number)
        for number in k.range(count):
            store_bytes(first + number, reciprocals[number])


def quantize_rows(x: Tensor, centres: Tensor, factors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The bytes of a matrix, and each row's step and lowest value."""
    recorder, (rows, size) = x.recorder, x.shape
    results = recorder.empty(x.shape, UINT8), recorder.empty((rows,)), recorder.empty((rows,))
    if x.size:
        x, balance = x.with_dense_lines(), (centres.with_dense_lines(), factors.with_dense_lines())
        turns = ceil_div(rows, _OVERLAPPED_ROWS)
        per_task = ceil_div(turns, recorder.task_count(x.size * _ELEMENT_WORK))
        recorder.launch(
            _quantize_rows, ceil_div(turns, per_task), x, x.strides[0], balance, results, rows, size, per_task
        )
    return results
