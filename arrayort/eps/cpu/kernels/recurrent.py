"""RNN, GRU and LSTM. Weights are packed in chunks; a chunk holds all the gates of one vector of hidden units."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from itertools import product
from typing import Any, NamedTuple

from arrayort.array.dtypes import FLOAT32
from arrayort.compiler.formula import Expression
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import ceil_div, task_range
from arrayort.eps.cpu.kernels.arithmetic import FLOATS
from arrayort.eps.cpu.kernels.epilogue import Lines, Operands, finish
from arrayort.eps.cpu.kernels.padding import padded
from arrayort.eps.cpu.kernels.tile import zero_sums
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.functions import apply
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import across, maximum, minimum
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable

# The extra rows of a chunk, which follow the rows of W and of R.
_INPUT_BIAS, _RECURRENT_BIAS, _PEEPHOLES, _EXTRA_ROWS = range(4)
# The planes of the states: 0 and 1 hold the hidden state in even and in odd steps; 2 and 3 hold an LSTM's cells or a
# GRU's two gates.
CELLS, _RESET_HIDDEN, PLANES = 2, 3, 4
_ACCUMULATORS, _SUMS_OF_A_ROW = 12, 4
_BLOCK_ROWS = 48
# Recurrent weights larger than a core's cache are split among the threads in each step, so that each part stays cached.
_LEAST_SHARED_BYTES = 640 * 1024
_MOST_SPAN_WORK = 1 << 27  # Multiply-adds in one task, so that a run notices in good time that it should end.


class Cell(NamedTuple):
    gates: int  # 1 for RNN, 3 for GRU and 4 for LSTM.
    activations: tuple[tuple[Expression, tuple[int, ...]], ...]  # Each expression with its run-time numbers.
    resets_first: bool = False  # A GRU that applies its reset gate before R.
    has_peepholes: bool = False
    input_forget: bool = False
    # Whether the batch's hidden states are rounded as by DynamicQuantizeLinear before R multiplies them.
    quantizes: bool = False


class _Layer(NamedTuple):
    """The packed weights and their sizes: a tensor and ints in a launch, and staged values in a kernel."""

    weights: Any
    chunks: Any
    depth: Any
    hidden: Any

    def chunk(self, k: Builder, direction: Staged, number: Staged, gates: int) -> Pointer:
        rows = self.depth + self.hidden + _EXTRA_ROWS
        return self.weights + (direction * self.chunks + number) * rows * (gates * k.lanes)


def pack_gates(w: Tensor, r: Tensor, bias: Tensor | None, peepholes: Tensor | None, gates: int) -> Tensor:
    """Packs the weights as [directions, chunks, rows, gates, lanes], with zeros for omitted inputs."""
    recorder, (directions, _, hidden), depth = w.recorder, r.shape, w.shape[2]
    lanes, rows = recorder.target.lanes, depth + hidden + _EXTRA_ROWS
    chunks = ceil_div(hidden, lanes)
    joined = padded(w.reshape((directions, gates, hidden, depth)), (directions, gates, chunks * lanes, rows), (0,) * 4)
    recurrent, extras = joined[:, :, :hidden, depth : depth + hidden], joined[:, :, :hidden, depth + hidden :]
    recorder.assign(recurrent, r.reshape(recurrent.shape))
    if bias is not None:
        recorder.assign(extras[:, :, :, :_PEEPHOLES], bias.reshape((directions, 2, gates, hidden)).moveaxis(1, -1))
    if peepholes is not None:
        recorder.assign(extras[:, :3, :, _PEEPHOLES:], peepholes.reshape((directions, 3, hidden, 1)))
    return recorder.copy(joined.reshape((directions, gates, chunks, lanes, rows)).transpose((0, 2, 4, 1, 3)))


def _gate_sums(
    k: Builder,
    a: Lines,
    start: Staged,
    stop: Staged,
    weights: Pointer,
    depth: Staged,
    gates: int,
    wanted: Sequence[int],
) -> Iterator[tuple[Staged, list[Staged]]]:
    """Yields each row's number with that row's products with the `wanted` gates of one chunk."""
    # Fewer gates are summed in more strands, so that even a single row has sums that do not wait for each other.
    strands = _SUMS_OF_A_ROW // len(wanted)
    most, in_strands = _ACCUMULATORS // (strands * len(wanted)), depth - depth % strands
    results = k.stack("float", most * len(wanted) * k.lanes)

    def add_terms(sums: list[list[Variable]], lines: list[Pointer], index: Staged) -> None:
        # Beside the sums, 16 registers hold the rows' inputs or the gates' weights, whichever are fewer, but not both.
        terms = list(product(range(len(lines)), range(len(wanted))))
        x = cache(lambda row: lines[row][index].splat())
        weight = cache(lambda place: (weights + index * (gates * k.lanes)).load(wanted[place] * k.lanes))
        for row, place in terms if len(lines) > len(wanted) else sorted(terms, key=operator.itemgetter(1)):
            sums[row][place].set(x(row).fma(weight(place), sums[row][place].get()))

    for first in k.range(stop, start=start, step=most):
        count = (stop - first).at_most(most)
        for height in range(1, most + 1):
            with k.when(count == height):
                lines = [a.at(0, first + row) for row in range(height)]
                sums = [zero_sums(k, height, len(wanted), FLOATS) for _ in range(strands)]
                for index in k.range(in_strands, step=strands):
                    for strand in range(strands):
                        add_terms(sums[strand], lines, index + strand)
                for index in k.range(depth, start=in_strands) if strands > 1 else ():
                    add_terms(sums[0], lines, index)
                for line, place in product(range(height), range(len(wanted))):
                    total = reduce(operator.add, [strand[line][place].get() for strand in sums])
                    results.store((line * len(wanted) + place) * k.lanes, total)
        for row in k.range(count):
            yield first + row, [results.load((row * len(wanted) + place) * k.lanes) for place in range(len(wanted))]


def _project(k: TaskBuilder, x: Lines, layer: _Layer, out: Pointer, sizes: tuple[Staged, ...], *, gates: int) -> None:
    """All steps' inputs times W, plus its bias, as [directions, chunks, rows, gates, lanes]."""
    (rows, all_chunks, pieces, per_task), width = sizes, gates * k.lanes
    for piece in task_range(k, pieces, per_task):
        top, number = piece // all_chunks * _BLOCK_ROWS, piece % all_chunks
        weights = layer.chunk(k, k.integer(0), number, gates)
        bias = weights + (layer.depth + layer.hidden + _INPUT_BIAS) * width
        bottom = (top + _BLOCK_ROWS).at_most(rows)
        for row, sums in _gate_sums(k, x, top, bottom, weights, layer.depth, gates, range(gates)):
            for gate, total in enumerate(sums):
                out.store((number * rows + row) * width + gate * k.lanes, total + bias.load(gate * k.lanes))


def _activated(k: Builder, expression: Expression, numbers: Sequence[int], x: Staged) -> Staged:
    return finish(k, expression, Operands((), list(map(k.integer, numbers))), x, (0, 0, 0), None)


def _lstm(
    cell: Cell, functions: Sequence[Callable[[Staged], Staged]], sums: list[Staged], peepholes: Pointer, c: Staged
) -> tuple[Staged, Staged]:
    (f, g, squash), (inlet, outlet, forget, candidate) = functions, range(4)

    def gate(number: int, c: Staged) -> Staged:
        return f(sums[number] + peepholes.load(number * c.lanes) * c if cell.has_peepholes else sums[number])

    admitted = gate(inlet, c)
    c = (1 - admitted if cell.input_forget else gate(forget, c)) * c + admitted * g(sums[candidate])
    return gate(outlet, c) * squash(c), c


def _on_byte_grid(k: TaskBuilder, states: Lines, size: Staged, stride: Staged, hidden: Staged) -> Lines:
    """A copy of the dense `states` in the scratch memory, rounded as DynamicQuantizeLinear would round them."""
    low, high = Variable(k.vector(0)), Variable(k.vector(0))
    for line in k.range(size, step=stride):
        for index, mask in k.vectors(hidden):
            low.set(minimum(low.get(), h := states.data.load(line + index, mask)))
            high.set(maximum(high.get(), h))
    least, most = across(low.get(), minimum), across(high.get(), maximum)
    scale = (most == least).select(least.like(1), (most - least) / 255)

    def byte(steps: Staged) -> Staged:
        return (steps > 0).select(steps, 0).at_most(255)  # NaN becomes 0.

    zero_point = byte(apply("rint", FLOAT32, -least / scale))
    for index in k.range(size, step=k.lanes):
        steps = apply("rint", FLOAT32, states.data.load(index) / scale)
        k.scratch.store(index, (byte(steps + zero_point) - zero_point) * scale)
    return Lines(k.scratch, 0, stride)


def _recur(
    k: TaskBuilder,
    layer: _Layer,
    given: Pointer,
    states: Pointer,
    y: Pointer,
    lengths: Pointer,
    backward: Pointer,
    sizes: tuple[Staged, Staged, Staged],
    cut: tuple[Staged, Staged, Staged, Staged],
    span: tuple[Staged, Staged],
    *,
    cell: Cell,
) -> None:
    """A task takes a band of one direction's sequences through the steps in `span`, for a group of the chunks."""
    (steps, directions, batch), (band_rows, bands, group_chunks, groups), gates = sizes, cut, cell.gates
    direction, top, left = (
        k.task // (bands * groups),
        k.task // groups % bands * band_rows,
        k.task % groups * group_chunks,
    )
    bottom, right = (top + band_rows).at_most(batch), (left + group_chunks).at_most(layer.chunks)
    functions = [partial(_activated, k, *activation) for activation in cell.activations]
    width, stride = gates * k.lanes, layer.chunks * k.lanes

    def plane(number: Staged | int) -> Lines:
        return Lines(states + (directions * number + direction) * batch * stride, 0, stride)

    def advance(step: Staged, source: Lines, wanted: Sequence[int]) -> None:
        time = (backward[direction] != 0).select(steps - 1 - step, step)
        for turn in k.range(right, start=left):
            # Alternate the direction, so that the chunks which are still in the cache come first.
            number = (step % 2 == 0).select(turn, left + right - 1 - turn)
            r, unit = layer.chunk(k, direction, number, gates) + layer.depth * width, number * k.lanes
            extras = r + layer.hidden * width
            for row, products in _gate_sums(k, source, top, bottom, r, layer.hidden, gates, wanted):
                inputs = given + (((direction * layer.chunks + number) * steps + time) * batch + row) * width
                xs = [inputs.load(gate * k.lanes) for gate in wanted]
                hs = [
                    p + extras.load(_RECURRENT_BIAS * width + g * k.lanes)
                    for g, p in zip(wanted, products, strict=True)
                ]
                sums, is_running = [x + h for x, h in zip(xs, hs, strict=True)], time < lengths[row]
                old, kept = plane(step % 2).read(0, row, unit, None), plane(CELLS).at(0, row) + unit
                if gates == 1:
                    new = functions[0](sums[0])
                elif gates == 4:
                    new, c = _lstm(cell, functions, sums, extras + _PEEPHOLES * width, kept.load())
                    kept.store(0, is_running.select(c, kept.load()))
                elif len(wanted) == 2:  # The candidate must wait until all units have been reset.
                    kept.store(0, functions[0](sums[0]))
                    plane(_RESET_HIDDEN).at(0, row).store(unit, functions[0](sums[1]) * old)
                    continue
                else:
                    update = kept.load() if cell.resets_first else functions[0](sums[0])
                    candidate = sums[0] if cell.resets_first else xs[2] + functions[0](sums[1]) * hs[2]
                    new = (1 - update) * functions[1](candidate) + update * old
                plane((step + 1) % 2).at(0, row).store(unit, is_running.select(new, old))
                line = y + ((time * directions + direction) * batch + row) * layer.hidden
                line.store(unit, is_running.select(new, 0), k.first_lanes(layer.hidden - unit))

    for step in k.range(span[1], start=span[0]):
        source = plane(step % 2)
        source = _on_byte_grid(k, source, batch * stride, stride, layer.hidden) if cell.quantizes else source
        advance(step, source, range(2 if cell.resets_first else gates))
        if cell.resets_first:
            advance(step, plane(_RESET_HIDDEN), [2])


def run_layer(
    x: Tensor, weights: Tensor, states: Tensor, y: Tensor, lengths: Tensor, backward: Tensor, cell: Cell
) -> None:
    """`x` is [steps, batch, depth] and `y` is [steps, directions, batch, hidden].

    `states` is [PLANES, directions, batch, units of all chunks]. The last hidden state is left in plane `steps % 2`.
    """
    if not y.size:
        return
    recorder, (steps, directions, batch, hidden), depth = x.recorder, y.shape, x.shape[2]
    chunks, lanes = weights.shape[1], recorder.target.lanes
    layer, x = _Layer(weights, chunks, depth, hidden), x.reshape((steps * batch, depth)).with_dense_lines()
    given = recorder.empty((directions, chunks, steps * batch, cell.gates, lanes))
    pieces = ceil_div(steps * batch, _BLOCK_ROWS) * directions * chunks
    per_task = ceil_div(pieces, recorder.task_count(given.size * depth))
    sizes = steps * batch, directions * chunks, pieces, per_task
    recorder.launch(
        _project, ceil_div(pieces, per_task), Lines(x, 0, x.strides[0]), layer, given, sizes, gates=cell.gates
    )

    threads, step_work = ceil_div(recorder.threads, directions), cell.gates * hidden * hidden
    is_shared = threads > 1 and 4 * step_work >= _LEAST_SHARED_BYTES and not cell.resets_first
    band_rows = batch if is_shared or cell.quantizes else ceil_div(batch, threads)
    group_chunks = ceil_div(chunks, threads) if is_shared else chunks
    bands, groups = ceil_div(batch, band_rows), ceil_div(chunks, group_chunks)
    span = 1 if is_shared else max(1, _MOST_SPAN_WORK // (band_rows * step_work))
    arguments = (
        layer,
        given,
        states,
        y,
        lengths,
        backward,
        (steps, directions, batch),
        (band_rows, bands, group_chunks, groups),
    )
    for first in range(0, steps, span):
        times, scratch_bytes = (first, min(first + span, steps)), 4 * batch * chunks * lanes * cell.quantizes
        recorder.launch(_recur, directions * bands * groups, *arguments, times, scratch_bytes=scratch_bytes, cell=cell)
