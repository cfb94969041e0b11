"""Runs a loop's iterations inside one native call: a last step moves the table's bases on, and jumps back."""

from collections.abc import Sequence

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.recording import ABSOLUTE, INPUTS
from arrayort.eps.cpu.board import ARGUMENTS, LENGTH
from arrayort.eps.cpu.memory import address_of
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import routine
from arrayort.eps.cpu.staging.target import runnable
from arrayort.ops.control_flow import Cycle

# The last step's arguments: the iterations done, the most to do, the base of the condition or ABSOLUTE if there is
# none, the words to jump back, and the number of words in the moves that follow.
_DONE, _MOST, _CONDITION, _BODY_WORDS, _MOVE_WORDS, _MOVES = range(6)
# A move sets bases[target] = bases[source] * sign + addend.
_TARGET, _SOURCE, _SIGN, _ADDEND, _MOVE = range(5)


def _turn(k: Builder) -> None:
    own, _, bases = k.pointer_parameter("i64"), k.integer_parameter(), k.pointer_parameter("i64")
    k.pointer_parameter("float")
    own[_DONE] = own[_DONE] + 1
    with k.when(own[_CONDITION] != ABSOLUTE), k.when(k.pointer_at(bases[own[_CONDITION]], "i8")[0] == 0):
        own[_MOST] = own[_DONE]
    for at in k.range(own[_MOVE_WORDS], step=_MOVE):
        move = own + (at + _MOVES)
        bases[move[_TARGET]] = bases[move[_SOURCE]] * move[_SIGN] + move[_ADDEND]
    # Jump by changing this step's length, which the leader reads only after the step is done.
    onwards = own[_MOVE_WORDS] + (ARGUMENTS + _MOVES)
    own[LENGTH - ARGUMENTS] = (own[_DONE] < own[_MOST]).select(k.integer(0) - own[_BODY_WORDS], onwards)


def cyclic_table(body: Array, cycle: Cycle, input_count: int, buffers: Sequence[Array]) -> Array:
    """A private copy of the table `body`, with the step that loops added.

    A stacked result's buffer has a row for each iteration. Any other result's buffer has two rows, used in turn.
    """
    first_result = INPUTS + input_count
    moves = [(INPUTS + at, first_result + result, 1, 0) for at, result in cycle.carried.items()]
    moves += [(INPUTS + at, INPUTS + at, 1, stride) for at, stride in cycle.strides.items()]
    for base, buffer in enumerate(buffers, first_result):
        row = buffer.nbytes // len(buffer)
        is_stacked = base - first_result in cycle.stacked
        moves.append((base, base, 1, row) if is_stacked else (base, base, -1, 2 * address_of(buffer) + row))
    condition = ABSOLUTE if cycle.condition is None else first_result + cycle.condition
    kernel, words = routine(_turn, next(iter(runnable().values())))(), [word for move in moves for word in move]
    return np.concatenate([body, np.array([kernel, 1, 0, 0, cycle.most, condition, len(body), len(words), *words])])


def iterations_done(table: Array, body: Array) -> int:
    return int(table[len(body) + ARGUMENTS + _DONE])
