"""How a region's fragments join into one recording.

Drawing a blueprint visits every group. After that, other input sizes need only the distinct calls, which are about one
layer's worth, and a few array operations: a decoder can afford a new recording for every token.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.arena import ALIGNMENT, lodge_cells, share_cells
from arrayort.compiler.fragment import CONSTANT, Facts, Fragment, Structure, content_key
from arrayort.compiler.operations import OMITTED, Argument, Group, Role
from arrayort.compiler.recording import ABSOLUTE, ARENA, INPUTS, Recording, Result, Stretch
from arrayort.compiler.tracer import Tracer


class Script(NamedTuple):
    """A region's groups in running order, with the slots that the region reads and writes."""

    groups: Sequence[Group]
    inputs: Sequence[int]
    outputs: Sequence[int]


class _Call(NamedTuple):
    """One entry for all equal groups that take the same variables. A variable is the index of a value's `Facts`."""

    group: Group
    arguments: tuple[int, ...]
    fragment: int  # The fragment's number. Calls with equal arguments share a fragment, and its result variables.
    structure: Structure


class _Start(NamedTuple):
    """Where one fragment's entries begin in three joined lists: all fragments' words, numbers and result variables."""

    word: int
    number: int
    variable: int


def _integers(values: Iterable[int]) -> Array:
    return np.fromiter(values, np.int64)


def _input_key(facts: Facts) -> Hashable:
    return facts.form, facts.is_overwritable, None if facts.array is None else content_key(facts.array)


def constant_facts(argument: Argument) -> Facts:
    assert argument.weight is not None
    return Facts(argument.weight.form, argument.weight.array if argument.role is Role.VALUE else None)


class Blueprint:
    def __init__(self, script: Script, inputs: Sequence[Facts], tracer: Tracer) -> None:
        draft = _Draft(script, inputs, tracer)
        self._calls, self._stretches = list(draft.calls.values()), draft.stretches
        self._equal_inputs, self._weights, self._prepared = draft.equal_inputs, draft.weights, draft.prepared
        self._first_results = [start.variable for start in draft.starts]
        fixed = set(draft.constants.values())
        self._constants = [facts if at in fixed else None for at, facts in enumerate(draft.variables)]
        self._output_variables = [draft.variable_of[slot] for slot in script.outputs]
        self._outputs = _integers(draft.buffer_of[slot] for slot in script.outputs)

        filled = [buffer for buffer in self._outputs.tolist() if draft.bases[buffer] == ARENA]
        self._blocks = list(dict.fromkeys(filled))
        for base, buffer in enumerate(self._blocks, INPUTS + len(inputs)):
            draft.bases[buffer] = base
        arena = {buffer: span for buffer, span in draft.lifetimes.items() if draft.bases[buffer] == ARENA}
        cells = share_cells([draft.numbers[draft.sources[buffer]] for buffer in arena], list(arena.values()))
        self._cell_count = max(cells, default=-1) + 1
        self._arena, self._cells = _integers(arena), _integers(cells)
        self._last_uses = np.zeros(self._cell_count, np.int64)
        np.maximum.at(self._last_uses, self._cells, _integers(last for _, last in arena.values()))
        self._first_uses = [draft.lifetimes.get(buffer, [0])[0] for buffer in self._blocks]
        self._bases, self._sources, self._addresses = map(_integers, (draft.bases, draft.sources, draft.addresses))
        self._words, self._starts = _integers(draft.words), _integers(draft.launches)
        self._pointers, self._pointed = _integers(draft.pointers), _integers(draft.pointers.values())

    def recording(self, inputs: Sequence[Facts], tracer: Tracer) -> Recording | None:
        """A recording for `inputs`, or None if the blueprint does not fit them.

        The blueprint does not fit if calls that were equal now differ, or if a call's fragment has another structure.
        """
        keys = list(map(_input_key, inputs))
        if [keys[first] for first in self._equal_inputs] != keys:
            return None
        variables: list[Facts | None] = self._constants.copy()
        variables[1 : 1 + len(inputs)] = inputs
        fragments: list[Fragment] = []
        for group, arguments, number, structure in self._calls:
            fragment = tracer.fragment(group, [variables[at] for at in arguments])
            if number == len(fragments) and fragment.structure == structure:
                first = self._first_results[number]
                variables[first : first + len(fragment.results)] = fragment.results
                fragments.append(fragment)
            elif number == len(fragments) or fragment is not fragments[number]:
                return None
        return self._assembled(inputs, fragments, variables, tracer)

    def _assembled(
        self, inputs: Sequence[Facts], fragments: Sequence[Fragment], variables: Sequence[Facts | None], tracer: Tracer
    ) -> Recording:
        joined = _input_numbers(inputs, tracer) + [number for fragment in fragments for number in fragment.numbers]
        places = np.array(joined, np.int64)[self._sources] + self._addresses
        capacities = np.zeros(self._cell_count + 1, np.int64)
        np.maximum.at(capacities, self._cells + 1, places[self._arena] + (-places[self._arena]) % ALIGNMENT)
        block_sizes, bases = places[self._blocks].tolist(), self._bases.copy()
        for cell, block in lodge_cells(capacities[1:], self._last_uses, block_sizes, self._first_uses).items():
            bases[self._arena[self._cells == cell]], capacities[cell + 1] = bases[self._blocks[block]], 0
        offsets = capacities.cumsum()
        places[self._arena], places[self._blocks] = offsets[self._cells] * (bases[self._arena] == ARENA), 0

        tracer.compiler.load_kernels([kernel for fragment in fragments for kernel in fragment.pending_kernels])
        table = np.concatenate([fragment.words for fragment in fragments])[self._words]
        table[self._pointers] = bases[self._pointed]
        pointer_places, result_places = places[self._pointed], places[self._outputs].tolist()
        table[self._pointers + 1] += pointer_places

        unplaced: dict[int, Result] = {}  # By variable. Equal layers share an entry.

        def result(variable: int, base: int, place: int) -> Result | Array:
            facts = variables[variable]
            assert facts is not None
            if facts.array is not None:
                return facts.array
            if variable not in unplaced:
                unplaced[variable] = Result.of(facts.form)
            _, offset, shape, strides, dtype = unplaced[variable]
            return Result(base, place + offset, shape, strides, dtype)

        constants = [x.array for x in inputs if x.array is not None] + [c for f in fragments for c in f.constants]
        return Recording(
            table,
            self._stretches,
            list(map(result, self._output_variables, self._bases[self._outputs].tolist(), result_places)),
            block_sizes,
            input_count=len(inputs),
            arena_bytes=int(offsets[-1]),
            scratch_bytes=max(fragment.scratch_bytes for fragment in fragments),
            is_parallel=any(fragment.most_tasks > 1 for fragment in fragments),
            constants=constants + self._prepared,
            weights=self._weights,
            refusals=[fragment.refusals for fragment in fragments],
            summaries=[fragment.summary for fragment in fragments],
            starts=self._starts,
            pointers=self._pointers,
            pointer_places=pointer_places,
            result_places=result_places,
        )


def _input_numbers(inputs: Sequence[Facts], tracer: Tracer) -> list[int]:
    """A 0, for buffers whose place never changes, then each input's address if the input is taken by value."""
    return [0, *[0 if x.array is None else tracer.compiler.address_of(x.array) for x in inputs]]


class _Draft:
    """Walks all groups once to collect a blueprint's tables.

    Variable 0 is an omitted input, and the region's inputs are the next variables.
    """

    def __init__(self, script: Script, inputs: Sequence[Facts], tracer: Tracer) -> None:
        self._tracer = tracer
        firsts: dict[Hashable, int] = {}
        self.equal_inputs = [firsts.setdefault(_input_key(x), number) for number, x in enumerate(inputs)]
        self.variables: list[Facts | None] = [None, *inputs]
        self.constants: dict[Hashable, int] = {}
        self.variable_of = {slot: 1 + first for slot, first in zip(script.inputs, self.equal_inputs, strict=True)}
        self.calls: dict[Hashable, _Call] = {}
        self._fragments: dict[Fragment, int] = {}
        self.starts: list[_Start] = []
        self._joined_words, self.numbers = 0, _input_numbers(inputs, tracer)

        # Three lists, indexed by buffer. A buffer lies at `addresses[b] + numbers[sources[b]]` from the base
        # `bases[b]`. For a buffer that launches fill, `numbers[sources[b]]` is its size in bytes instead.
        self.bases = [INPUTS + number if x.array is None else ABSOLUTE for number, x in enumerate(inputs)]
        self.sources, self.addresses = list(range(1, 1 + len(inputs))), [0] * len(inputs)
        self.buffer_of = {slot: number for number, slot in enumerate(script.inputs)}
        self.variable_of[OMITTED], self.buffer_of[OMITTED] = 0, self._new_buffer(ABSOLUTE, 0)
        self.lifetimes: dict[int, list[int]] = {}
        self.weights: list[Array] = []  # Arrays that the session keeps anyway.
        self.prepared: list[Array] = []  # Arrays that only recordings keep alive.

        self.words: list[int] = []  # For each word of the table, its position among all fragments' joined words.
        self.pointers: dict[int, int] = {}  # For each pointer's position in the table, the buffer that it points into.
        self.stretches: list[Stretch] = []
        self.launches: list[int] = []  # The position of each launch in the table.
        for group in script.groups:
            self._add(group)

    def _variable(self, argument: Argument) -> int:
        if argument.weight is None:
            return self.variable_of[argument.slot]
        facts = constant_facts(argument)
        key = facts.form if facts.array is None else content_key(facts.array)
        if key not in self.constants:
            self.constants[key] = len(self.variables)
            self.variables.append(facts)
        return self.constants[key]

    def _buffer(self, argument: Argument) -> int:
        if argument.weight is None or argument.weight.array is None:
            return self.buffer_of[argument.slot]
        return self._fixed_buffer(argument.weight.array)

    def _fixed_buffer(self, array: Array) -> int:
        (self.weights if self._tracer.compiler.cache.is_weight(array) else self.prepared).append(array)
        return self._new_buffer(ABSOLUTE, 0, self._tracer.compiler.address_of(array))

    def _new_buffer(self, base: int, source: int, address: int = 0) -> int:
        self.bases.append(base)
        self.sources.append(source)
        self.addresses.append(address)
        return len(self.bases) - 1

    def _call(self, group: Group) -> tuple[_Call, Fragment]:
        arguments = tuple(map(self._variable, group.arguments))
        fragment = self._tracer.fragment(group, [self.variables[at] for at in arguments])
        if fragment not in self._fragments:
            self._fragments[fragment] = len(self.starts)
            self.starts.append(_Start(self._joined_words, len(self.numbers), len(self.variables)))
            self._joined_words += fragment.structure.length
            self.numbers += fragment.numbers
            self.variables += fragment.results
        call = _Call(group, arguments, self._fragments[fragment], fragment.structure)
        return self.calls.setdefault((fragment, arguments), call), fragment

    def _add(self, group: Group) -> None:
        (_, _, number, structure), fragment = self._call(group)
        start, position, prepared = self.starts[number], len(self.words), self._tracer.adopt(group, fragment)
        buffers = list(map(self._buffer, group.arguments))
        for at, kind in enumerate(structure.buffers):
            base = ABSOLUTE if kind == CONSTANT else ARENA
            buffers.append(
                self._fixed_buffer(prepared[at]) if at in prepared else self._new_buffer(base, start.number + at)
            )
        self.words += range(start.word, start.word + structure.length)
        for word, buffer, launch in structure.pointers:
            assert buffers[buffer] != self.buffer_of[OMITTED], "a kernel reads a weight that was dropped"
            self.pointers[position + word] = buffers[buffer]
            moment = len(self.launches) + launch
            self.lifetimes.setdefault(buffers[buffer], [moment] * 2)[1] = moment
        self.launches += [position + word for word in structure.starts]
        for variable, (slot, buffer) in enumerate(zip(group.outputs, structure.results, strict=False), start.variable):
            self.variable_of[slot], self.buffer_of[slot] = variable, buffers[buffer]
        self.stretches.append(Stretch(position, len(self.words), number, [each.label for each in group.operations]))
