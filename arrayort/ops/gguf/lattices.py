"""Block formats whose codes each pick 4 or 8 elements from a codebook. A block has 256 elements and the scale `d`.

The codebooks are part of the formats. They come from ggml, under the licence in `codebooks.LICENSE`.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from arrayort.array.protocol import Array
from arrayort.ops.gguf.blocks import bit_fields, block_format, scaled


@cache
def _codebook(name: str) -> Array:
    with files(__package__).joinpath("codebooks.npz").open("rb") as file:
        return np.load(file)[name]


def _signed(scales: Array, entries: Array, signs: Array) -> Array:
    """Each byte of `signs` negates those of eight elements whose bits are set."""
    return scaled(scales, entries.reshape(len(entries), -1) * (1 - 2 * bit_fields(signs, 1)))


def _with_parity(signs: Array) -> Array:
    """Seven signs imply the eighth, as the number of negative elements is even."""
    return (signs + 128 * (np.bitwise_count(signs) % 2)).astype(np.uint8)


def _controlled(d: Array, step: float, entries: Array, controls: Array) -> Array:
    """A control word has the signs and the scale of 32 elements."""
    signs = _with_parity(bit_fields(controls, 7, count=4))
    return _signed(scaled(d, (controls >> 28) + 0.5) * step, entries, signs)


@block_format("iq2_xxs", 256, "1:f2 16:u4")
def iq2_xxs(d: Array, words: Array) -> Array:
    return _controlled(d, 0.25, _codebook("iq2_xxs")[bit_fields(words[:, ::2], 8)], words[:, 1::2])


@block_format("iq3_xxs", 256, "1:f2 64:u1 8:u4")
def iq3_xxs(d: Array, codes: Array, controls: Array) -> Array:
    return _controlled(d, 0.5, _codebook("iq3_xxs")[codes], controls)


@block_format("iq2_xs", 256, "1:f2 32:u2 8:u1")
def iq2_xs(d: Array, words: Array, scales: Array) -> Array:
    entries = _codebook("iq2_xs")[words & 511]
    return _signed(scaled(d, bit_fields(scales, 4) + 0.5) / 4, entries, _with_parity(words >> 9))


@block_format("iq2_s", 256, "1:f2 32:u1 32:u1 8:u1 8:u1")
def iq2_s(d: Array, low: Array, signs: Array, high: Array, scales: Array) -> Array:
    entries = _codebook("iq2_s")[256 * bit_fields(high, 2) + low]
    return _signed(scaled(d, bit_fields(scales, 4) + 0.5) / 4, entries, signs)


@block_format("iq3_s", 256, "1:f2 64:u1 8:u1 32:u1 4:u1")
def iq3_s(d: Array, low: Array, high: Array, signs: Array, scales: Array) -> Array:
    entries = _codebook("iq3_s")[256 * bit_fields(high, 1) + low]
    return _signed(scaled(d, 2 * bit_fields(scales, 4) + 1), entries, signs)


def _ternary(d: Array, scales: Array, codes: Array, lowered: Array) -> Array:
    """Entries of -1, 0 and 1, of which each share moves an eighth up or down."""
    entries = _codebook("iq1")[codes].reshape(*lowered.shape, -1)
    return scaled(scaled(d, 2 * scales + 1), entries + np.where(lowered, -0.125, 0.125)[..., None])


@block_format("iq1_s", 256, "1:f2 32:u1 8:u2")
def iq1_s(d: Array, low: Array, controls: Array) -> Array:
    return _ternary(d, (controls >> 12) & 7, 256 * bit_fields(controls, 3, count=4) + low, controls >> 15)


@block_format("iq1_m", 256, "32:u1 16:u1 4:u2")
def iq1_m(low: Array, high: Array, scales: Array) -> Array:
    """`d` is spread over the top nibbles of the four words of scales."""
    d = ((scales >> 12) @ 16 ** np.arange(4)[:, None]).astype(np.uint16).view(np.float16)
    nibbles = bit_fields(high, 4)
    return _ternary(d, bit_fields(scales, 3, count=4), 256 * (nibbles & 7) + low, nibbles >> 3)
