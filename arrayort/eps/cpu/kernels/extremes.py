"""The least and the greatest element of a tensor, as dynamic quantisation needs them."""

from arrayort.eps.cpu.kernels import ceil_div
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import across, maximum, minimum
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.eps.cpu.tensor import Tensor

_ELEMENT_WORK = 8


def _extremes(k: TaskBuilder, x: Pointer, out: Pointer, size: Staged, per_task: Staged) -> None:
    low, high = Variable(k.vector(0)), Variable(k.vector(0))
    for index, mask in k.vectors(((k.task + 1) * per_task).at_most(size), start=k.task * per_task):
        value = x.load(index, mask)
        low.set(minimum(low.get(), value))
        high.set(maximum(high.get(), value))
    out[k.task * 2], out[k.task * 2 + 1] = across(low.get(), minimum).first(), across(high.get(), maximum).first()


def extremes_with_zero(x: Tensor) -> tuple[Tensor, Tensor]:
    """min(x, 0) and max(x, 0) as scalars. Both are NaN if any element is."""
    recorder = x.recorder
    line = x.transpose(x.memory_order).reshape((x.size,)).with_dense_lines()
    per_task = max(1, ceil_div(x.size, recorder.task_count(x.size * _ELEMENT_WORK)))
    tasks = max(1, ceil_div(x.size, per_task))
    pairs = recorder.empty((2 * tasks,))
    recorder.launch(_extremes, tasks, line, pairs, x.size, per_task)
    if tasks > 1:
        line, pairs = pairs, recorder.empty((2,))
        recorder.launch(_extremes, 1, line, pairs, line.size, line.size)
    return pairs.restrided((), ()), pairs.restrided((), (), 1)
