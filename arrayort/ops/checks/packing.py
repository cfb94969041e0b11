"""The layouts of Pack, Unpack and DequantizePacked."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from arrayort.errors import InvalidArgument
from arrayort.limits import check_shape
from arrayort.ops.checks import Shape


class Packing(NamedTuple):
    """Each `group_size` codes are the digits of one number in base `radix`, which takes `width` bits."""

    radix: int
    group_size: int
    width: int

    def groups(self, codes: int) -> int:
        return -(-codes // self.group_size)

    def words(self, codes: int, word_bits: int) -> int:
        return -(-self.groups(codes) * self.width // word_bits)


def checked_packing(bits: int | None, radix: int | None, group_size: int | None) -> Packing:
    """From either spelling: `bits`, or `radix` with `group_size`."""
    if bits is not None and radix is None and group_size is None:
        if not 1 <= bits <= 8:
            raise InvalidArgument(f"bits is {bits}, but must be between 1 and 8")
        return Packing(2**bits, 1, bits)
    if bits is not None or radix is None or group_size is None:
        raise InvalidArgument(f"give bits ({bits}), or else both radix ({radix}) and group_size ({group_size})")
    if not (2 <= radix <= 256 and 0 < group_size < 63 and radix**group_size < 2**63):
        raise InvalidArgument(f"radix {radix} must be from 2 to 256, and {group_size} of its digits fit in 63 bits")
    return Packing(radix, group_size, (radix**group_size - 1).bit_length())


def check_word_count(words: int, codes: int, packing: Packing, word_bits: int) -> None:
    """Unpack's input has exactly the words that `codes` codes take."""
    if codes < 0 or words != packing.words(codes, word_bits):
        raise InvalidArgument(f"{words} words of {word_bits} bits are not what {codes} codes take")


def block_count(payload: Shape, shape: Sequence[int], block_elements: int, block_bytes: int) -> int:
    """The number of blocks in DequantizePacked's payload, which must fill `shape` in whole rows."""
    if not shape or min(shape) < 0 or shape[-1] % block_elements:
        raise InvalidArgument(f"shape {list(shape)} must have rows of whole blocks of {block_elements} elements")
    check_shape(shape)
    count = prod(shape) // block_elements
    if payload != (count * block_bytes,):
        raise InvalidArgument(f"shape {list(shape)} takes {count * block_bytes} bytes, but x has shape {list(payload)}")
    return count
