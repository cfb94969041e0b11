"""Attention for one query, as in a step of decoding. Keys and values are read once, so they are not worth packing."""

from collections.abc import Sequence
from math import prod

from arrayort.compiler.formula import Expression, Formula
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div, task_range
from arrayort.eps.cpu.kernels.attention import attend, masks_of
from arrayort.eps.cpu.kernels.deep_tile import PART_TERMS
from arrayort.eps.cpu.kernels.epilogue import Operands, finish
from arrayort.eps.cpu.kernels.rows import exponentiate
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import isnan
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable

_VALUE_VECTORS = 8
_ELEMENT_WORK = 8  # Each multiply-add waits for memory.


def _totals(k: Builder, vectors: Sequence[Staged]) -> Staged:
    """Lane i gets the sum of the lanes of vector i."""
    for bit in range(k.lanes.bit_length() - 1):
        upper, swap = (k.lane_numbers("i32") & 1 << bit) != 0, [lane ^ 1 << bit for lane in range(k.lanes)]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [upper.select(b, a) + upper.select(a, b).shuffle(swap) for a, b in pairs]
    return vectors[0]


def _score(k: TaskBuilder, query: Pointer, key: Pointer, stride: Staged, keys: Staged, depth: Staged) -> None:
    """Writes the query's product with each key into the scratch memory."""
    for first in k.range(keys, step=k.lanes):
        lines = [key + (first + lane).at_most(keys - 1) * stride for lane in range(k.lanes)]
        sums = [Variable(k.vector(0)) for _ in lines]
        for index, mask in k.vectors(depth):
            part = query.load(index, mask)
            for line, total in zip(lines, sums, strict=True):
                total.set(part.fma(line.load(index, mask), total.get()))
        k.scratch.store(first, _totals(k, [total.get() for total in sums]))


def _mix(
    k: TaskBuilder, value: Pointer, stride: Staged, out: Pointer, keys: Staged, size: Staged, factor: Staged
) -> None:
    """Sums the values, weighted by the probabilities in the scratch memory."""

    def columns(left: Staged, masks: Sequence[Staged | None]) -> None:
        totals = [Variable(k.vector(0, "double")) for _ in masks]
        for first in k.range(keys, step=PART_TERMS):
            sums = [Variable(k.vector(0)) for _ in masks]
            for key in k.range((first + PART_TERMS).at_most(keys), start=first):
                weight, line = k.scratch[key].splat(), value + (key * stride + left)
                for number, (mask, part) in enumerate(zip(masks, sums, strict=True)):
                    part.set(weight.fma(line.load(number * k.lanes, mask), part.get()))
            for total, part in zip(totals, sums, strict=True):
                total.add(part.get().convert("fpext", "double"))
        for number, (mask, total) in enumerate(zip(masks, totals, strict=True)):
            out.store(left + number * k.lanes, total.get().convert("fptrunc", "float") * factor, mask)

    done = Variable(k.integer(0))
    for vectors in (_VALUE_VECTORS, _VALUE_VECTORS // 2):
        with k.repeat_while(lambda width=vectors * k.lanes: done.get() + width <= size):  # type: ignore[misc]
            columns(done.get(), [None] * vectors)
            done.add(vectors * k.lanes)
    for left, mask in k.vectors(size, start=done.get()):
        columns(left, [mask])


def _attend_once(
    k: TaskBuilder,
    tensors: tuple[tuple[Pointer, Pointer], ...],
    masks: Operands,
    sizes: tuple[Staged, Staged, Staged, Staged],
    strides: tuple[Staged, Staged],
    per_task: Staged,
    *,
    expression: Expression,
    nan_to_zero: bool,
) -> None:
    """Each tensor, and each mask's `data`, comes with a table of its heads' offsets."""
    heads, keys, depth, features = sizes
    for head in task_range(k, heads, per_task):
        query, key, value, out = (data + offsets[head] for data, offsets in tensors)
        own = masks._replace(lines=[type(mask)(mask.data[0] + mask.data[1][head], 0, 0) for mask in masks.lines])
        _score(k, query, key, strides[0], keys, depth)

        def score(index: Staged, mask: Staged | None, own: Operands = own) -> Staged:
            return finish(k, expression, own, k.scratch.load(index), (0, 0, index), mask)

        total = Variable(exponentiate(k, score, k.scratch, keys).first())
        if nan_to_zero:
            with k.when(isnan(total.get())):
                total.set(1)
                for index in k.range(keys, step=k.lanes):
                    k.scratch.store(index, k.vector(0))
        _mix(k, value, strides[1], out, keys, features, 1 / total.get().at_least(1))


def attend_any(query: Tensor, key_t: Tensor, value: Tensor, out: Tensor, scoring: Formula, nan_to_zero: bool) -> None:
    """Uses the single-query kernel for one query on two or more dense keys, and `attend` for everything else.

    A single key also goes to `attend`, so that an encoder given one token compiles no new kernel.
    """
    if out.shape[-2] != 1 or key_t.shape[-1] < 2 or key_t.strides[-2] != 1 or not out.size:
        attend(query, key_t, value, out, scoring, nan_to_zero)
        return
    recorder, batch, (depth, keys), features = out.recorder, out.shape[:-2], key_t.shape[-2:], out.shape[-1]
    value, heads = value.with_dense_lines(), prod(batch)

    def by_head(x: Tensor) -> tuple[Tensor, Tensor]:
        return x, recorder.offsets(batch, x.broadcast_to(batch + x.shape[-2:]).strides[:-2])

    per_task = ceil_div(heads, recorder.task_count(heads * keys * (depth + features) * _ELEMENT_WORK))
    recorder.launch(
        _attend_once,
        ceil_div(heads, per_task),
        tuple(map(by_head, (query.with_dense_lines(), key_t, value, out))),
        Operands(tuple([kind(by_head(mask), 0, 0) for kind, mask in masks_of(scoring)]), scoring.numbers),
        (heads, keys, depth, features),
        (key_t.strides[-1], value.strides[-2]),
        per_task,
        scratch_bytes=4 * (keys + recorder.target.lanes),
        expression=scoring.expression,
        nan_to_zero=nan_to_zero,
    )
