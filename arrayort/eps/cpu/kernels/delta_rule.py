"""The recurrence of linear attention, a token at a time. A task has one head, whose state stays in the cache."""

from typing import Any, NamedTuple

from arrayort.eps.cpu.staging.kernel import TaskBuilder
from arrayort.eps.cpu.staging.values import Variable

_ABREAST = 4  # Independent sums, which hide the latency of a multiply-add.


class Recurrence(NamedTuple):
    """Dense tensors of [heads, tokens, size], but for those noted, and then sizes."""

    query: Any  # [heads, readers, tokens, key size]
    key: Any
    value: Any
    kept: Any  # The share of the state that a token keeps: one factor, or one for each row.
    beta: Any  # None without corrections.
    state: Any  # [heads, key size, value size], which the kernel updates.
    output: Any  # [heads, readers, tokens, value size]
    writes: Any
    readers: Any
    tokens: Any
    key_size: Any
    value_size: Any
    kept_size: Any


def recur(k: TaskBuilder, given: Recurrence) -> None:
    """The columns of a state do not depend on each other, so some go through all the tokens before the next."""
    rows, columns, kept_step = given.key_size, given.value_size, (given.kept_size - 1).at_most(1)
    for column, mask in k.vectors(columns, abreast=_ABREAST):
        state = given.state + (k.task * rows * columns + column)
        for token in k.range(given.tokens):
            place = k.task * given.tokens + token
            key, kept, recalled = given.key + place * rows, given.kept + place * given.kept_size, Variable(k.vector(0))
            write = given.value.load(place * columns + column, mask)
            if given.beta is not None:
                for row in k.range(rows):
                    recalled.set(state.load(row * columns, mask).fma(kept[row * kept_step] * key[row], recalled.get()))
                write = (write - recalled.get()) * given.beta[place]
            given.writes.store(place * columns + column, write, mask)
            for row in k.range(rows):
                state.store(
                    row * columns, write.fma(key[row], state.load(row * columns, mask) * kept[row * kept_step]), mask
                )
            for reader in k.range(given.readers):
                own, total = (k.task * given.readers + reader) * given.tokens + token, Variable(k.vector(0))
                for row in k.range(rows):
                    total.set(state.load(row * columns, mask).fma(given.query[own * rows + row], total.get()))
                given.output.store(own * columns + column, total.get(), mask)
