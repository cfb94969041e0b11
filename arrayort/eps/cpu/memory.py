"""The memory that kernels fill."""

import ctypes

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.arena import ALIGNMENT

_read_pointer, _DATA_FIELD = ctypes.c_size_t.from_address, object.__basicsize__


def address_of(array: Array) -> int:
    """As `array.ctypes.data`, but ten times quicker. NumPy's ABI puts the pointer right after the object's header."""
    return _read_pointer(id(array) + _DATA_FIELD).value


class Block:
    """New memory that starts on a cache line."""

    __slots__ = ("address", "memory", "nbytes", "padding")

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        self.memory = self.allocate(nbytes + ALIGNMENT)
        start = address_of(self.memory)
        self.padding = -start % ALIGNMENT
        self.address = start + self.padding

    @staticmethod
    def allocate(nbytes: int) -> Array:
        return np.empty(nbytes, np.uint8)
