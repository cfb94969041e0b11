"""The arithmetic of grids."""

from typing import NamedTuple

from arrayort.compiler.symbols import repeated

THREADS = 256  # Of a block, unless a kernel needs another number.
WARP = 32
WIDEST = 16  # The bytes of the widest load or store.


class Divisor(NamedTuple):
    """An argument by which a kernel divides."""

    value: int


def ceil_div(count: int, size: int) -> int:
    return (count + (size - 1)) // size


@repeated
def power_of_two(wanted: int, most: int) -> int:
    """The least that is not below `wanted`, but no more than `most`."""
    return min(1 << max(wanted - 1, 0).bit_length(), most)
