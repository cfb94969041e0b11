"""What a stateful operator keeps of single tokens, so that a speculative decoder can take some back."""

from collections.abc import Sequence

from arrayort.array.protocol import Array, ArrayModule


def last_states(xp: ArrayModule, states: Sequence[Array], window: int) -> Array:
    """The last `window` states along a new first axis, after zeros if there are fewer. For 0, just the last state."""
    if not window:
        return states[-1]
    return xp.stack([*[xp.zeros(states[-1].shape, states[-1].dtype)] * window, *states][-window:])


def captured(xp: ArrayModule, sequences: Sequence[Array], counts: Array | None, capacity: int) -> Array:
    """The first `counts` rows of each [tokens, width] sequence and then zeros, as [sequences, capacity, width]."""
    rows = xp.zeros((len(sequences), capacity, sequences[0].shape[1]), sequences[0].dtype)
    if counts is None:
        return rows
    for number, sequence in enumerate(sequences):
        rows[number, : len(sequence)] = sequence[:capacity]
    return xp.where(xp.arange(capacity)[:, None] < counts[:, None, None], rows, 0.0)
