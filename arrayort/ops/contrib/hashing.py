"""MurmurHash3, in its 32-bit form for x86. All the elements take each step of the hash together."""

from typing import Any

import numpy as np

from arrayort.array.dtypes import INT32, INT64, STRING, UINT32
from arrayort.array.protocol import Array, ArrayModule
from arrayort.interruption import stop_if_terminated
from arrayort.ops.contrib.domain import Attributes, Types, contrib
from arrayort.ops.registry import Type
from arrayort.ops.strings import texts

_WORD_BYTES = 4
_TAIL_MASKS = np.array([0, 0xFF, 0xFFFF, 0xFFFFFF], UINT32)  # By the number of bytes after the last whole word.


def _rotated(words: Array, bits: int) -> Array:
    return words << bits | words >> (32 - bits)


def _scrambled(words: Array) -> Array:
    return _rotated(words * 0xCC9E2D51, 15) * 0x1B873593


def _absorbed(states: Array, words: Array) -> Array:
    return _rotated(states ^ _scrambled(words), 13) * 5 + 0xE6546B64


def _finished(states: Array, lengths: Array | int) -> Array:
    states = states ^ lengths
    states = (states ^ states >> 16) * 0x85EBCA6B
    states = (states ^ states >> 13) * 0xC2B2AE35
    return states ^ states >> 16


def _of_numbers(x: Array, states: Array) -> Array:
    for words in x.ravel().view(UINT32).reshape(x.size, x.itemsize // _WORD_BYTES).T:
        states = _absorbed(states, words)
    return _finished(states, x.itemsize)


def _of_strings(x: Array, states: Array) -> Array:
    listed: list[Any] = x.ravel().tolist()
    if (text := "".join(listed)).isascii():  # Then each character is a byte.
        joined = text.encode() + bytes(_WORD_BYTES)
    else:
        listed = list(map(str.encode, texts(x)))
        joined = b"".join([*listed, bytes(_WORD_BYTES)])
    lengths = np.fromiter(map(len, listed), INT64, x.size)
    word_at_byte: Array = np.ndarray(len(joined) - _WORD_BYTES + 1, "<u4", joined, strides=(1,))
    cursors = lengths.cumsum() - lengths
    tail_lengths = lengths & (_WORD_BYTES - 1)
    tails = cursors + lengths - tail_lengths
    unread = np.flatnonzero(cursors < tails)
    while unread.size:
        stop_if_terminated()
        places = cursors.take(unread)
        states[unread] = _absorbed(states.take(unread), word_at_byte[places])
        cursors[unread] = places = places + _WORD_BYTES
        unread = unread.compress(places < tails.take(unread))
    return _finished(states ^ _scrambled(word_at_byte[tails] & _TAIL_MASKS[tail_lengths]), lengths.astype(UINT32))


def _infer(inputs: Types, attributes: Attributes) -> list[Type]:
    return [Type(UINT32 if attributes.get("positive", 1) == 1 else INT32, inputs[0].shape)]


@contrib("MurmurHash3", host_only=True, infer=_infer)
def murmur_hash(xp: ArrayModule, x: Array, *, seed: int = 0, positive: int = 1) -> Array:
    """Of each string's UTF-8, or of each number's bytes."""
    hashes = (_of_strings if x.dtype == STRING else _of_numbers)(x, np.full(x.size, seed % 2**32, UINT32))
    return hashes.view(UINT32 if positive == 1 else INT32).reshape(x.shape)
