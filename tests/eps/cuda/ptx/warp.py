"""The registers and the memory of one warp. A register is an array of 32 lanes, which holds each value's bits."""

import ctypes

import numpy as np
from ml_dtypes import bfloat16

LANES = np.arange(32)
TYPES = {
    **{f"{kind}{8 * size}": np.dtype(f"u{size}") for kind in "bu" for size in (1, 2, 4, 8)},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "bf16": np.dtype(bfloat16),
    "pred": np.dtype(bool),
}
_UNWRITTEN = np.full(32, 2**64 - 1, np.uint64)  # NaN in each float type.


class PtxFault(Exception):
    pass


class Warp:
    """Every space lies in the host's memory. `bases` has where each begins, and `ranges` what may be touched."""

    def __init__(self, registers, bases, ranges):
        self._registers = {name: np.full(32, value, np.uint64) for name, value in registers.items()}
        self.bases, self._ranges = bases, ranges
        self.active = np.ones(32, bool)  # The lanes that execute the current instruction.

    def read(self, operand, type_name):
        dtype = TYPES[type_name]
        return self._bits(operand).astype(f"u{dtype.itemsize}").view(dtype)

    def write(self, register, values):
        """A signed value fills the register with its sign, as a load into a wider register does."""
        values = np.ascontiguousarray(values)
        bits = values.astype(np.int64) if values.dtype.kind == "i" else values.view(f"u{values.itemsize}")
        self._registers[register] = np.where(self.active, bits.astype(np.uint64), self._bits(register))

    def _bits(self, operand):
        if operand in self._registers:
            return self._registers[operand]
        if operand[0] not in "-0123456789":
            return _UNWRITTEN
        is_float = operand[:2].lower() in ("0f", "0d")
        return np.full(32, (int(operand[2:], 16) if is_float else int(operand.rstrip("U"), 0)) % 2**64, np.uint64)

    def load(self, modifiers, place, size, lanes):
        """The bytes [32, size] at a place such as `[%rd1+8]`. Lanes outside `lanes` get zeros."""
        result = np.zeros((32, size), np.uint8)
        for inside, memory, offsets in self._located(modifiers, place, size, lanes):
            result[inside] = memory[offsets]
        return result

    def store(self, modifiers, place, values):
        for inside, memory, offsets in self._located(modifiers, place, values.shape[1], self.active):
            memory[offsets] = values[inside]

    def _located(self, modifiers, place, size, lanes):
        """For each range that some lanes point into: those lanes, the range, and the offsets of their bytes."""
        register, _, offset = place[1:-1].partition("+")
        addresses = self.read(register, "s64") + int(offset or 0)
        if space := next((name for name in modifiers if name in self.bases and name != "global"), None):
            addresses = self.bases[space] + addresses % 2**32
        if (addresses[lanes] % size).any():
            raise PtxFault(f"an access of {size} bytes is not aligned")
        for start, stop in self._ranges:
            if (inside := lanes & (start <= addresses) & (addresses + size <= stop)).any():
                memory = np.frombuffer((ctypes.c_char * (stop - start)).from_address(start), np.uint8)
                yield inside, memory, addresses[inside, None] - start + np.arange(size)
                lanes = lanes & ~inside
        if lanes.any():
            raise PtxFault(f"lane {lanes.argmax()} is out of bounds")
