"""How a region's patterns join into one program.

Drawing it visits every step. After that, other input sizes need only the distinct calls, which are about one layer's
worth, and a few array operations: a decoder can afford a new program for every token.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from arrayort.array.protocol import Array
from arrayort.eps.cpu.memory import ALIGNMENT, lodge_cells, share_cells
from arrayort.eps.cpu.pattern import Form, Known, Pattern, Structure, address_of, content_key
from arrayort.eps.cpu.program import ABSOLUTE, INPUTS, WORKSPACE, Program, Result, Stretch
from arrayort.eps.cpu.tracer import Script, Step, Tracer


class _Call(NamedTuple):
    """Stands for all steps of one function whose arguments were the same variables. A variable is a `Known`."""

    step: Step
    arguments: tuple[int, ...]
    pattern: int  # Calls whose arguments turned out equal share it, and so share the variables of their results.
    structure: Structure


class _Start(NamedTuple):
    """Where a pattern's share begins in the joined words and numbers of all patterns, and among the variables."""

    word: int
    number: int
    variable: int


def _integers(values: Iterable[int]) -> Array:
    return np.fromiter(values, np.int64)


def _input_key(known: Known) -> Hashable:
    return known.form if known.array is None else (known.form, content_key(known.array))


class Blueprint:
    def __init__(self, script: Script, inputs: Sequence[Known], tracer: Tracer) -> None:
        draft = _Draft(script, inputs, tracer)
        self._calls, self._stretches = list(draft.calls.values()), draft.stretches
        self._equal_inputs = draft.equal_inputs
        self._first_results = [start.variable for start in draft.starts]
        fixed = set(draft.constants.values())
        self._constants = [known if at in fixed else None for at, known in enumerate(draft.variables)]
        self._outputs = [(draft.variable(slot, False), draft.buffer(slot)) for slot in script.outputs]

        filled = [buffer for _, buffer in self._outputs if draft.bases[buffer] == WORKSPACE]
        self._blocks = list(dict.fromkeys(filled))
        for base, buffer in enumerate(self._blocks, INPUTS + len(inputs)):
            draft.bases[buffer] = base
        arena = {buffer: span for buffer, span in draft.lifetimes.items() if draft.bases[buffer] == WORKSPACE}
        cells = share_cells([draft.numbers[draft.sources[buffer]] for buffer in arena], list(arena.values()))
        self._cell_count = max(cells, default=-1) + 1
        self._arena, self._cells = _integers(arena), _integers(cells)
        self._last_uses = np.zeros(self._cell_count, np.int64)
        np.maximum.at(self._last_uses, self._cells, _integers(last for _, last in arena.values()))
        self._first_uses = [draft.lifetimes.get(buffer, [0])[0] for buffer in self._blocks]
        self._bases, self._sources, self._addresses = map(_integers, (draft.bases, draft.sources, draft.addresses))
        self._words = _integers(draft.words)
        self._pointers, self._pointed = _integers(draft.pointers), _integers(draft.pointers.values())

    def program(self, inputs: Sequence[Known], tracer: Tracer, threads: int) -> Program | None:
        """None if these inputs do not fit: calls that were equal now differ, or one has another structure."""
        keys = list(map(_input_key, inputs))
        if [keys[first] for first in self._equal_inputs] != keys:
            return None
        variables: list[Known | None] = self._constants.copy()
        variables[1 : 1 + len(inputs)] = inputs
        patterns: list[Pattern] = []
        for step, arguments, number, structure in self._calls:
            pattern = tracer.pattern(step, [variables[at] for at in arguments])
            if number == len(patterns) and pattern.structure == structure:
                first = self._first_results[number]
                variables[first : first + len(pattern.results)] = pattern.results
                patterns.append(pattern)
            elif number == len(patterns) or pattern is not patterns[number]:
                return None
        return self._assembled(inputs, patterns, variables, threads)

    def _assembled(
        self, inputs: Sequence[Known], patterns: Sequence[Pattern], variables: Sequence[Known | None], threads: int
    ) -> Program:
        joined = _input_numbers(inputs) + [number for pattern in patterns for number in pattern.numbers]
        places = np.array(joined, np.int64)[self._sources] + self._addresses
        capacities = np.zeros(self._cell_count + 1, np.int64)
        np.maximum.at(capacities, self._cells + 1, places[self._arena] + (-places[self._arena]) % ALIGNMENT)
        block_sizes, bases = places[self._blocks].tolist(), self._bases.copy()
        for cell, block in lodge_cells(capacities[1:], self._last_uses, block_sizes, self._first_uses).items():
            bases[self._arena[self._cells == cell]], capacities[cell + 1] = bases[self._blocks[block]], 0
        offsets = capacities.cumsum()
        places[self._arena], places[self._blocks] = offsets[self._cells] * (bases[self._arena] == WORKSPACE), 0

        table = np.concatenate([pattern.words for pattern in patterns])[self._words]
        table[self._pointers] = bases[self._pointed]
        table[self._pointers + 1] += places[self._pointed]

        def result(known: Known | None, buffer: int) -> Result | Array:
            assert known is not None
            return (
                Result.of(known.form, int(self._bases[buffer]), int(places[buffer]))
                if known.array is None
                else known.array
            )

        return Program(
            table,
            self._stretches,
            [result(variables[variable], buffer) for variable, buffer in self._outputs],
            block_sizes,
            input_count=len(inputs),
            arena_bytes=int(offsets[-1]),
            scratch_bytes=max(pattern.scratch_bytes for pattern in patterns),
            threads=threads if any(pattern.parallel for pattern in patterns) else 1,
            constants=[x.array for x in inputs if x.array is not None] + [c for p in patterns for c in p.constants],
            refusals={number: pattern.refusals for number, pattern in enumerate(patterns) if pattern.refusals},
            shapes=[known and known.form.shape for known in variables],
        )


def _input_numbers(inputs: Sequence[Known]) -> list[int]:
    """The first is 0, for buffers whose place no size changes."""
    return [0, *[0 if x.array is None else address_of(x.array) for x in inputs]]


class _Draft:
    """One walk over all steps. Variable 0 is an omitted input, and the region's inputs follow it."""

    def __init__(self, script: Script, inputs: Sequence[Known], tracer: Tracer) -> None:
        self._script, self._tracer = script, tracer
        firsts: dict[Hashable, int] = {}
        self.equal_inputs = [firsts.setdefault(_input_key(x), number) for number, x in enumerate(inputs)]
        self.variables: list[Known | None] = [None, *inputs]
        self.constants: dict[Hashable, int] = {}
        self._variable_of = {slot: 1 + first for slot, first in zip(script.inputs, self.equal_inputs, strict=True)}
        self.calls: dict[Hashable, _Call] = {}
        self._patterns: dict[Pattern, int] = {}
        self.starts: list[_Start] = []
        self._joined_words, self.numbers = 0, _input_numbers(inputs)

        # By buffer. Its place is its fixed address plus the number at its source, or that number is its size.
        self.bases = [INPUTS + number if x.array is None else ABSOLUTE for number, x in enumerate(inputs)]
        self.sources, self.addresses = list(range(1, 1 + len(inputs))), [0] * len(inputs)
        self._buffer_of = {slot: number for number, slot in enumerate(script.inputs)}
        self.lifetimes: dict[int, list[int]] = {}

        self.words: list[int] = []  # For each word of the table, its position in the joined words.
        self.pointers: dict[int, int] = {}  # Buffers by position in the table.
        self.stretches: list[Stretch] = []
        self._launches = 0
        for step in script.steps:
            self._add(step)

    def variable(self, slot: int, by_value: bool) -> int:
        if slot in self._variable_of or (constant := self._script.constants[slot]) is None:
            return self._variable_of.get(slot, 0)
        key = content_key(constant) if by_value else Form.of(constant)
        if key not in self.constants:
            self.constants[key] = len(self.variables)
            self.variables.append(Known.of(constant))
        return self.constants[key]

    def buffer(self, slot: int) -> int:
        if slot not in self._buffer_of:
            constant = self._script.constants[slot]
            self._buffer_of[slot] = self._new_buffer(ABSOLUTE, 0, 0 if constant is None else address_of(constant))
        return self._buffer_of[slot]

    def _new_buffer(self, base: int, source: int, address: int = 0) -> int:
        self.bases.append(base)
        self.sources.append(source)
        self.addresses.append(address)
        return len(self.bases) - 1

    def _call(self, step: Step) -> _Call:
        arguments = tuple(map(self.variable, step.inputs, step.by_value))
        if (key := (step.signature, arguments)) not in self.calls:
            pattern = self._tracer.pattern(step, [self.variables[at] for at in arguments])
            if pattern not in self._patterns:
                self._patterns[pattern] = len(self.starts)
                self.starts.append(_Start(self._joined_words, len(self.numbers), len(self.variables)))
                self._joined_words += pattern.structure.length
                self.numbers += pattern.numbers
                self.variables += pattern.results
            self.calls[key] = _Call(step, arguments, self._patterns[pattern], pattern.structure)
        return self.calls[key]

    def _add(self, step: Step) -> None:
        _, arguments, number, structure = self._call(step)
        start, position = self.starts[number], len(self.words)
        buffers = list(map(self.buffer, step.inputs)) + [
            self._new_buffer(ABSOLUTE if is_constant else WORKSPACE, source)
            for source, is_constant in enumerate(structure.is_constant, start.number)
        ]
        self.words += range(start.word, start.word + structure.length)
        for word, buffer, launch in structure.pointers:
            self.pointers[position + word] = buffers[buffer]
            self.lifetimes.setdefault(buffers[buffer], [self._launches + launch] * 2)[1] = self._launches + launch
        self._launches += len(structure.starts)
        results = range(start.variable, start.variable + len(structure.results))
        for slot, variable, buffer in zip(step.outputs, results, structure.results, strict=False):
            self._variable_of[slot], self._buffer_of[slot] = variable, buffers[buffer]
        self.stretches.append(Stretch(position, len(self.words), number, step.label, arguments, results))
