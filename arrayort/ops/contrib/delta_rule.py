"""The recurrence of linear attention. For each token, a head's state S of [key size, value size] takes three steps:

    S = exp(decay) * S
    write = beta * (value - key @ S), or just the value if there is no beta
    S = S + outer(key, write)

The token's output is then `query @ S`. A chunk of tokens takes all these steps at once, in matrix products.
"""

from typing import NamedTuple

from arrayort.array.overriding import overridable
from arrayort.array.protocol import Array, ArrayModule
from arrayort.array.sums import running_sums, summed

_CHUNK = 64


class Tokens(NamedTuple):
    """Each is [..., tokens, size]. Leading axes broadcast, so that several query heads can read one state."""

    query: Array
    key: Array
    value: Array
    decay: Array | None  # Logarithms: one for the head, or one for each element of the key.
    beta: Array | None  # Of size 1.

    def part(self, start: int, stop: int) -> "Tokens":
        query, key, value = (x[..., start:stop, :] for x in (self.query, self.key, self.value))
        decay, beta = (None if x is None else x[..., start:stop, :] for x in (self.decay, self.beta))
        return Tokens(query, key, value, decay, beta)


class Recurred(NamedTuple):
    output: Array
    writes: Array
    states: list[Array]  # After each of the last tokens that were asked for, and always after the very last.


def recurred(xp: ArrayModule, tokens: Tokens, state: Array, kept_states: int = 0) -> Recurred:
    length = tokens.key.shape[-2]
    if not length:
        return Recurred(xp.matmul(tokens.query, state), tokens.value, [state])
    chunked = max(length - kept_states, 0)
    starts, outputs, writes, states = [*[0] * bool(chunked), *range(chunked, length)], [], [], [state]
    for start, stop in zip(starts, [*starts[1:], length], strict=True):
        output, written, state = (_step if stop - start == 1 else through_chunks)(xp, tokens.part(start, stop), state)
        outputs.append(output)
        writes.append(written)
        states = [*states, state] if start > chunked else [state]
    return Recurred(xp.concatenate(outputs, -2), xp.concatenate(writes, -2), states)


@overridable
def through_chunks(xp: ArrayModule, tokens: Tokens, state: Array) -> tuple[Array, Array, Array]:
    """The outputs, the writes and the last state."""
    outputs, writes = [], []
    for start in range(0, tokens.key.shape[-2], _CHUNK):
        part = tokens.part(start, start + _CHUNK)
        output, written, state = (_step if part.key.shape[-2] == 1 else _chunk)(xp, part, state)
        outputs.append(output)
        writes.append(written)
    return xp.concatenate(outputs, -2), xp.concatenate(writes, -2), state


def _step(xp: ArrayModule, token: Tokens, state: Array) -> tuple[Array, Array, Array]:
    key, write = token.key.swapaxes(-1, -2), token.value
    if token.decay is not None:
        state = state * xp.exp(token.decay).swapaxes(-1, -2)
    if token.beta is not None:
        write = token.beta * (write - summed(key * state, -2, keepdims=True))
    state = state + key * write
    return summed(token.query.swapaxes(-1, -2) * state, -2, keepdims=True), write, state


def _chunk(xp: ArrayModule, tokens: Tokens, state: Array) -> tuple[Array, Array, Array]:
    query, key, writes, decay, beta = tokens
    steps = xp.arange(key.shape[-2])
    ages = steps[:, None] - steps
    if decay is None:
        decay = xp.zeros((len(steps), 1), key.dtype)
    # What is left at token i of the first state, and at [i, j] of token j's write. Differences of running sums would
    # lose the small decays that follow a large one.
    left_of_state = xp.exp(running_sums(decay, decay.ndim - 2))
    left_of_writes = xp.exp(running_sums(xp.where(ages[..., None] > 0, decay[..., None, :], 0.0), decay.ndim - 2))

    def matches(readers: Array, least_age: int) -> Array:
        """How much of each token's write each reader gets."""
        if decay.shape[-1] == 1:
            products = xp.matmul(readers, key.swapaxes(-1, -2)) * left_of_writes[..., 0]
        else:
            products = summed(readers[..., None, :] * key[..., None, :, :] * left_of_writes, -1)
        return xp.where(ages >= least_age, products, 0.0)

    if beta is not None:  # Each write depends on the earlier ones, which makes a triangular system.
        corrections = beta * (writes - xp.matmul(key * left_of_state, state))
        writes = xp.matmul(_unit_triangle_inverse(xp, beta * matches(key, 1)), corrections)
    output = xp.matmul(query * left_of_state, state) + xp.matmul(matches(query, 0), writes)
    added = xp.matmul((key * left_of_writes[..., -1, :, :]).swapaxes(-1, -2), writes)
    return output, writes, state * left_of_state[..., -1, :, None] + added


def _unit_triangle_inverse(xp: ArrayModule, lower: Array) -> Array:
    """Of the identity plus a strictly lower triangle. Each round joins the inverted diagonal blocks in pairs."""
    steps = xp.arange(lower.shape[-1])
    differing_bits = steps[:, None] ^ steps
    inverse = (differing_bits == 0).astype(lower.dtype) - xp.where(differing_bits == 1, lower, 0.0)
    for bit in range(1, (len(steps) - 1).bit_length()):
        between_blocks = xp.where(differing_bits >> bit == 1, lower, 0.0)
        inverse = inverse - xp.matmul(xp.matmul(inverse, between_blocks), inverse)
    return inverse
