"""The one way to launch a kernel. CuPy checks no argument, ignores strides, and runs an empty grid as one block."""

from collections.abc import Sequence
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np

from arrayort.array.protocol import DType
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.programs import OPTIONS, Pointer, Program
from arrayort.errors import Fail

_MOST_BLOCKS = 2**31 - 1
_THREADS = 256


class Launcher:
    """For one node or chain. A launch neither waits nor uploads, so a graph can capture it.

    An argument is a device array or None for a pointer, a Python number for a number or a `Divisor`, and a tuple for a
    struct or an array. A struct of one member is given as that member, and an array is filled up with zeros.
    """

    def __init__(self, gpu: Gpu, sites: Sequence[int] = ()) -> None:
        self.gpu, self.empty = gpu, gpu.xp.empty
        self.faults = (gpu.fault_flag, *sites) if sites else ()  # The flag, and the number of each check.
        self._kernels: dict[Program, Any] = {}

    def __call__(self, program: Program, blocks: int, threads: tuple[int, ...], *arguments: Any) -> None:
        if len(arguments) != len(program.pointers) + len(program.scalars):
            raise TypeError(f"{program.name} takes {len(program.pointers) + len(program.scalars)} arguments")
        passed = _by_value(program, *[arguments[scalar.position] for scalar in program.scalars]).copy()
        for pointer in program.pointers:
            if (array := arguments[pointer.position]) is not None:
                self._check(program, pointer, array)
                passed[pointer.position] = array
        if blocks > _MOST_BLOCKS:
            raise Fail(f"{program.name} needs {blocks} blocks, but a grid has at most {_MOST_BLOCKS}")
        if blocks:
            if program not in self._kernels:
                self._kernels[program] = self.gpu.cupy.RawKernel(program.source, program.name, OPTIONS)
            self._kernels[program]((blocks,), threads, tuple(passed))

    def each(self, program: Program, count: int, *arguments: Any) -> None:
        """Launches at least `count` threads."""
        self(program, -(-count // _THREADS), (_THREADS,), *arguments)

    def _check(self, program: Program, pointer: Pointer, array: Any) -> None:
        if not isinstance(array, self.gpu.cupy.ndarray):
            raise TypeError(f"{pointer.name} of {program.name} must be a device array, not {type(array).__name__}")
        if pointer.dtype is not None and array.dtype != pointer.dtype:
            raise TypeError(f"{pointer.name} of {program.name} must hold {pointer.dtype}, not {array.dtype}")
        if not (pointer.is_strided or array.flags.c_contiguous):
            raise TypeError(f"{pointer.name} of {program.name} must be contiguous, but has strides {array.strides}")


@lru_cache(maxsize=4096, typed=True)
def _by_value(program: Program, *values: Any) -> list[Any]:
    """The arguments as CuPy takes them, with None for the pointers."""
    passed: list[Any] = [None] * (len(program.pointers) + len(values))
    for scalar, value in zip(program.scalars, values, strict=True):
        try:
            with np.errstate(over="ignore"):
                array = np.array([_converted(scalar.dtype, value)], scalar.dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise TypeError(f"{scalar.name} of {program.name} cannot be {value!r}: {error}") from None
        # A struct goes as bare bytes, or NumPy would describe its fields to CuPy in each launch.
        passed[scalar.position] = array.view(f"V{array.itemsize}") if scalar.dtype.names else array[0]
    return passed


def _converted(dtype: DType, value: Any) -> Any:
    if dtype.subdtype:
        element, (length,) = dtype.subdtype
        return [_converted(element, item) for item in value] + [np.zeros((), element).item()] * (length - len(value))
    if dtype.names is None:
        return float(value) if dtype.kind == "f" else index(value)
    if dtype.names == ("value", "multiplier", "shift"):
        return _divisor(index(value))
    members = (value,) if len(dtype.names) == 1 else value
    return tuple(_converted(dtype[name], member) for name, member in zip(dtype.names, members, strict=True))


def _divisor(value: int) -> tuple[int, int, int]:
    """`n // value` is `((n * multiplier >> 64) + n) >> shift` for all n below 2**63. An empty grid may divide by 0."""
    shift = (max(value, 1) - 1).bit_length()
    return value, value and ((2**shift - value) << 64) // value + 1, shift
