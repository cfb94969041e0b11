"""Stages a formula along one line: the axis of its tensors that a kernel walks in vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from arrayort.array.protocol import DType
from arrayort.compiler.formula import Expression, Instruction
from arrayort.eps.cpu.primitives.walking import Steps
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.expression import computed, widened
from arrayort.eps.cpu.staging.functions import ELEMENTS, loaded, stored
from arrayort.eps.cpu.staging.pointers import Pointer
from arrayort.eps.cpu.staging.values import Staged

_AHEAD_BYTES = 2048


class Cursor(NamedTuple):
    """One tensor's line."""

    start: Any  # A Pointer or, for an `arange`, the first value.
    step: int | None
    stride: Staged | int

    def moved(self, elements: Staged) -> "Cursor":
        return self._replace(start=self.start + elements)

    def at(self, column: Staged) -> Any:
        return self.start + column * (self.stride if self.step is None else self.step)

    def offsets(self, k: Builder, lanes: int, element: str = "i64") -> Staged:
        """Each lane's offset from the first lane."""
        with k.wide(lanes):
            offsets = k.lane_numbers("i64") * (self.stride if self.step is None else self.step)
        return offsets if element == "i64" else offsets.convert("trunc", element)

    def load(self, k: Builder, column: Staged, lanes: int, dtype: DType) -> Staged:
        """A vector from `column` on. Never reads beyond the last lane's element."""
        first = self.at(column)
        if not isinstance(first, Pointer):
            element = ELEMENTS[dtype]
            return self.offsets(k, lanes, element) + (first if element == "i64" else first.convert("trunc", element))
        if lanes == 1 or self.step == 0:
            return loaded(first[0].splat(1), dtype)
        with k.wide(lanes):
            if self.step is not None:
                return loaded(_shuffled(first, self.step, lanes), dtype)
            value = k.vector(0, first.element)
            for lane in range(lanes):
                value = value.with_lane(k.integer(lane, "i32"), first[self.stride * lane])
            return loaded(value, dtype)

    def store(self, k: Builder, column: Staged, value: Staged, lanes: int, dtype: DType) -> None:
        first, value = self.at(column), widened(stored(value, dtype), lanes)
        if self.step == 1 or lanes == 1:
            first.store(0, value)
        elif self.step == -1:
            first.store(1 - lanes, value.shuffle(list(reversed(range(lanes)))))
        else:
            for lane in range(lanes):
                first[(self.stride if self.step is None else self.step) * lane] = value.lane(lane)


def _shuffled(first: Pointer, step: int, lanes: int) -> Staged:
    if step == 1:
        return first.load()
    if step == -1:
        return first.load(1 - lanes).shuffle(list(reversed(range(lanes))))
    starts = [min(part * lanes, (lanes - 1) * step + 1 - lanes) for part in range(step)]
    parts = [first.load(start) for start in starts]
    if step > 2:
        both = list(range(2 * lanes))
        parts = [parts[0].shuffle(both, parts[1]), parts[2].shuffle(both, parts[-1])]
    sources = [divmod(lane * step, lanes)[0] for lane in range(lanes)]
    return parts[0].shuffle([part * lanes + lane * step - starts[part] for lane, part in enumerate(sources)], parts[1])


def cursors(starts: Sequence[Any], offsets: Sequence[Staged], steps: Steps, strides: Sequence[Staged]) -> list[Cursor]:
    """A cursor for each tensor. Any further entries in `offsets` are ignored."""
    tensors = zip(starts, offsets, steps, strides, strict=False)
    return [Cursor(start + at, step, stride) for start, at, step, stride in tensors]


class Line:
    """A formula on one line.

    Values that are the same in all columns are computed once, before any loop over columns.
    """

    def __init__(
        self,
        k: Builder,
        expression: Expression,
        inputs: Sequence[Cursor],
        numbers: Sequence[Staged],
        *,
        prefetches_gathers: bool = True,
    ) -> None:
        """What follows a gathered line is often not read next, and then fetching it only takes bandwidth."""
        self._prefetched = ("input", "load") if prefetches_gathers else ("input",)
        self._k, self._expression, self.inputs, self._numbers = k, expression, inputs, numbers
        self._uniform: dict[int, Staged] = {}
        for position, instruction in enumerate(expression.instructions):
            name, _, operands, detail = instruction
            moves = name == "result" or (name in ("input", "load") and inputs[detail].step != 0)
            if not (moves or _is_effect(instruction)) and all(operand in self._uniform for operand in operands):
                self._uniform[position] = self._value(instruction, self._uniform, k.integer(0), 1)

    def values(self, column: Staged, lanes: int, result: Staged | None = None) -> dict[int, Staged]:
        """Each instruction's value, by its position. A final store or `require` is left to the caller."""
        values = self._uniform.copy()
        if lanes > 1:
            self.prefetch(column)
        for position, instruction in enumerate(self._expression.instructions):
            if instruction.name == "result":
                assert result is not None
                values[position] = result
            elif position not in values and not _is_effect(instruction):
                values[position] = self._value(instruction, values, column, lanes)
        return values

    def value(self, column: Staged, lanes: int, result: Staged | None = None) -> Staged:
        return widened(self.values(column, lanes, result)[len(self._expression.instructions) - 1], lanes)

    def dense_source(self, position: int) -> Pointer | None:
        """The address from which the instruction reads the line, if it reads consecutive elements."""
        name, _, operands, detail = self._expression.instructions[position]
        if name not in ("input", "load") or not self._uniform.keys() >= set(operands):
            return None
        source = self.inputs[detail]
        if source.step != 1 or not isinstance(source.start, Pointer):
            return None
        return source.start + as_offset(self._uniform[operands[0]]) if operands else source.start

    def prefetch(self, column: Staged) -> None:
        """Prefetches the dense inputs, since the processor's own prefetching stops at the end of each page."""
        for position, instruction in enumerate(self._expression.instructions):
            if instruction.name in self._prefetched and (source := self.dense_source(position)):
                ((source + column).cast("i8") + _AHEAD_BYTES).prefetch()

    def _value(self, instruction: Instruction, values: dict[int, Staged], column: Staged, lanes: int) -> Staged:
        name, dtype, positions, detail = instruction
        operands = [values[position] for position in positions]
        if name == "input":
            return self.inputs[detail].load(self._k, column, lanes, dtype)
        if name != "load":
            return computed(self._k, self._expression, instruction, operands, self._numbers)
        source, (offsets,) = self.inputs[detail], operands
        if offsets.lanes == 1:
            return source.moved(as_offset(offsets)).load(self._k, column, lanes, dtype)
        if not isinstance(source.start, Pointer):
            positions_dtype = source.load(self._k, column, lanes, dtype)
            return positions_dtype + _resized(offsets, positions_dtype.element)
        if source.step in (1, -1):
            offsets += source.offsets(self._k, lanes, offsets.element)
        elif source.step != 0:
            offsets = _resized(offsets, "i64") + source.offsets(self._k, lanes)
        with self._k.wide(lanes):
            return loaded(source.at(column).gather_at(offsets), dtype)


def _is_effect(instruction: Instruction) -> bool:
    return instruction.name.startswith(("store", "require"))


def _resized(x: Staged, element: str) -> Staged:
    return x if x.element == element else x.convert("sext" if element == "i64" else "trunc", element)


def as_offset(x: Staged) -> Staged:
    """A vector of one lane as a 64-bit scalar."""
    return _resized(x, "i64").first()


def uniform_positions(expression: Expression, steps: Steps) -> set[int]:
    """The positions of the instructions that a `Line` computes only once."""
    found: set[int] = set()
    for position, (name, _, operands, detail) in enumerate(expression.instructions):
        if (name not in ("input", "load") or steps[detail] == 0) and found.issuperset(operands):
            found.add(position)
    return found
