"""The best elements of each line, in order.

An element becomes an entry: an integer that holds its rank above its position, so that no two entries are equal. A
whole vector is skipped if none of its elements beats the worst entry that is kept. Other entries collect until there
are enough to be worth a sort.
"""

from typing import Any, NamedTuple

from arrayort.array.dtypes import INT64, is_integer
from arrayort.array.protocol import DType
from arrayort.compiler.tensor import Tensor
from arrayort.eps.cpu.kernels import round_up
from arrayort.eps.cpu.primitives.lines import Cursor
from arrayort.eps.cpu.primitives.walking import ELEMENT_WORK, Walk, merged_axes
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.math import isnan, total
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged, Variable

_LANES = 16
_RUN, _RUN_LANES = 64, 8  # Runs of this many entries are sorted by counting, which needs no branch, and then merged.
_LEAST_COLLECTED = 12
_SORT_WORK = 400


def _ranks(x: Staged, dtype: DType, largest: bool) -> Staged:
    """Signed integers that order as the elements do, with the least rank for the best element."""
    if not is_integer(dtype):
        bits, top = (x + 0.0).bits(), 2 ** (x.width - 1) - 1  # Adding 0 turns -0.0 into 0.0.
        x = isnan(x).select(top, bits ^ ((bits >> x.width - 1) & top))
    elif dtype.itemsize < 4:
        x = x.convert("zext" if dtype.kind == "u" else "sext", "i32")
    elif dtype.kind == "u":
        x ^= -(2 ** (x.width - 1))
    return ~x if largest else x


def _sort_runs(k: Builder, source: Pointer, target: Pointer, size: Staged, beyond: int) -> None:
    with k.wide(_RUN_LANES):
        source.store(size, k.vector(beyond, source.element))
        for start in k.range(size, step=_RUN):
            stop = (start + _RUN).at_most(size)
            for place in k.range(stop, start=start):
                entry, smaller = source[place], Variable(k.vector(0, "i64"))
                for other in k.range(stop, start=start, step=_RUN_LANES):
                    smaller.add((source.load(other) < entry).convert("zext", "i64"))
                target[start + total(smaller.get()).first()] = entry


def _merge_runs(k: Builder, source: Pointer, target: Pointer, size: Staged, run: Staged, count: Staged) -> None:
    """Only the first `count` entries of a run matter."""
    for start in k.range(size, step=2 * run):
        middle, stop = (start + run).at_most(size), (start + 2 * run).at_most(size)
        left, right = Variable(start), Variable(middle)
        for place in k.range(stop.at_most(start + count), start=start):
            a, b = source[left.get()], source[right.get()]
            is_left = (right.get() >= stop) | ((left.get() < middle) & (a < b))
            target[place] = is_left.select(a, b)
            left.add(is_left.convert("zext", "i64"))
            right.add((~is_left).convert("zext", "i64"))


class _Sizes(NamedTuple):
    length: Any
    wanted: Any
    enough: Any  # How many entries are worth a sort.
    room: Any  # The entries in each half of the scratch memory. A sort moves them from half to half.


class _Selection:
    """The search for the best elements of one line."""

    def __init__(self, k: TaskBuilder, sizes: _Sizes, dtype: DType, largest: bool) -> None:
        self._k, self._sizes, self._dtype, self._largest = k, sizes, dtype, largest
        self._rank_bits = max(8 * dtype.itemsize, 32)
        self._memory = k.scratch.cast(f"i{2 * self._rank_bits}")
        self._column, self._size, self._half = (Variable(k.integer(0)) for _ in range(3))
        self._worst = Variable(k.integer(0, f"i{self._rank_bits}"))

    @property
    def entries(self) -> Pointer:
        return self._memory + self._half.get()

    def search(self, line: Cursor) -> None:
        with self._k.repeat_while(lambda: self._column.get() < self._sizes.length):
            takes_all = self._size.get() == 0
            for lanes in (_LANES, 1):
                self._collect(line, lanes, takes_all)
            self._sort()
            self._size.set(self._sizes.wanted)
            self._worst.set(
                (self.entries[self._sizes.wanted - 1] >> self._rank_bits).convert("trunc", f"i{self._rank_bits}")
            )

    def _collect(self, line: Cursor, lanes: int, takes_all: Staged) -> None:
        k, column, size, entry = self._k, self._column, self._size, self._memory.element
        with k.repeat_while(lambda: (column.get() + lanes <= self._sizes.length) & (size.get() < self._sizes.enough)):
            ranks = _ranks(line.load(k, column.get(), lanes, self._dtype), self._dtype, self._largest)
            passing = Variable(((ranks < self._worst.get()) | takes_all).packed())
            with k.repeat_while(lambda: passing.get() != 0):
                lane = passing.get().lowest_bit()
                position = column.get() + lane
                position = position if position.element == entry else position.convert("zext", entry)
                self.entries[size.get()] = ranks.lane(lane).convert("sext", entry) << self._rank_bits | position
                size.add(1)
                passing.set(passing.get() & passing.get() - 1)
            column.add(lanes)

    def _sort(self) -> None:
        k, size, run = self._k, self._size.get(), Variable(self._k.integer(_RUN))
        _sort_runs(k, *self._turned(), size, 2 ** (2 * self._rank_bits - 1) - 1)
        with k.repeat_while(lambda: run.get() < size):
            _merge_runs(k, *self._turned(), size, run.get(), self._sizes.wanted)
            run.add(run.get())

    def _turned(self) -> tuple[Pointer, Pointer]:
        """Swaps the halves of the scratch memory.

        Returns the half that holds the entries, and the half to move them to.
        """
        source = self.entries
        self._half.set(self._sizes.room - self._half.get())
        return source, self.entries


def _select(
    k: TaskBuilder,
    x: Pointer,
    stride: Staged,
    out: Pointer,
    walk: Walk,
    sizes: _Sizes,
    *,
    dtype: DType,
    step: int | None,
    largest: bool,
) -> None:
    for source, target in walk.of_task(k, 2):
        selection = _Selection(k, sizes, dtype, largest)
        selection.search(Cursor(x + source, step, stride))
        for place in k.range(sizes.wanted):
            out[target + place] = selection.entries[place].convert("trunc", "i32").convert("zext", "i64")


def select(recorder: Any, x: Tensor, count: int, largest: bool) -> Tensor:
    out, length = recorder.empty((*x.shape[:-1], count), INT64), x.shape[-1]
    if not out.size:
        return out
    if x.strides[-1] == 0:
        x = recorder.copy(x)
    enough = min(count + max(count, _LEAST_COLLECTED), length + 1)
    room = round_up(enough + _LANES + _RUN_LANES, _RUN_LANES)
    axes = merged_axes(x.shape, (x, out), [axis for axis in x.memory_order if axis != x.ndim - 1])
    walk = Walk.of(recorder, axes, 2, recorder.task_count(x.size * ELEMENT_WORK + out.size * _SORT_WORK))
    recorder.launch(
        _select,
        walk.tasks,
        x,
        x.strides[-1],
        out,
        walk,
        _Sizes(length, count, enough, room),
        scratch_bytes=4 * room * max(x.dtype.itemsize, 4),
        dtype=x.dtype,
        step=1 if x.strides[-1] == 1 else None,
        largest=largest,
    )
    return out
