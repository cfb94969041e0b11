"""Picks positions along one axis, or weighted sums of them. The axes that are faster in memory move as one line."""

from functools import partial
from math import prod

from arrayort.eps.cpu.kernels import ceil_div, task_range
from arrayort.eps.cpu.kernels.epilogue import Lines
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable
from arrayort.eps.cpu.tensor import Tensor
from arrayort.ops.checks.indices import check_index_range

_ELEMENT_WORK = 8
_LINE_WORK = 32


def _resample(
    k: TaskBuilder,
    x: Lines,
    indices: Pointer,
    weights: Pointer | None,
    out: Pointer,
    sizes: tuple[Staged, Staged, Staged, Staged, Staged],
    per_task: Staged,
) -> None:
    lines, old_size, new_size, taps, width = sizes
    outer, place = Variable(k.task * per_task // new_size), Variable(k.task * per_task % new_size)

    def copy(to: Pointer) -> None:
        index = indices[place.get()]
        index = index if index.element == "i64" else index.convert("sext", "i64")
        for valid in k.cases((index >= -old_size) & (index < old_size)):
            if not valid:
                k.refuse(index)
                continue
            source = x.at(outer.get(), (index < 0).select(index + old_size, index))
            with k.when(width == 1):
                to[0] = source[0]
            with k.when(width != 1):
                for column, mask in k.vectors(width):
                    to.store(column, source.load(column, mask), mask)

    def blend(to: Pointer, weights: Pointer) -> None:
        for column, mask in k.vectors(width):
            total = Variable(k.vector(0))
            for tap in k.range(taps * new_size, start=place.get(), step=new_size):
                total.add(x.read(outer.get(), indices[tap], column, mask) * weights[tap])
            to.store(column, total.get(), mask)

    for line in task_range(k, lines, per_task):
        if weights is None:
            copy(out + line * width)
        else:
            blend(out + line * width, weights)
        is_last = place.get() + 1 == new_size
        outer.add(is_last.convert("zext", "i64"))
        place.set(is_last.select(0, place.get() + 1))


def _refuse_index(size: int, index: int) -> None:
    check_index_range(index, index, size)


def resampled(x: Tensor, axis: int, indices: Tensor, weights: Tensor | None = None) -> Tensor:
    """`indices` and `weights` are dense [taps, new size]. Without weights there is one tap, and it is checked."""
    recorder, order, (taps, new_size), old_size = x.recorder, x.memory_order, indices.shape, x.shape[axis]
    out = recorder.empty((*x.shape[:axis], new_size, *x.shape[axis + 1 :]), order=order)
    sizes, split = [x.shape[each] for each in order], order.index(axis)
    outer, width = (prod(sizes[:split]), prod(sizes[split + 1 :])) if out.size else (1, 0)  # Only indices to check.
    if out.size:
        x = x.transpose(order).reshape((outer, old_size, width)).with_dense_lines()
    lines = outer * new_size
    per_task = ceil_div(lines, recorder.task_count(lines * taps * (width * _ELEMENT_WORK + _LINE_WORK))) or 1
    recorder.launch(
        _resample,
        ceil_div(lines, per_task),
        Lines(x, *x.strides[:2]) if out.size else Lines(x, 0, 0),
        indices,
        weights,
        out,
        (lines, old_size, new_size, taps, width),
        per_task,
        refusal=partial(_refuse_index, old_size),
    )
    return out
