"""Runs unmodified CUDA source on the CPU, built by g++ behind cuda_on_cpu.h.

It faults on an access outside the arguments' memory or off its type's alignment, on a barrier or shuffle that some
threads miss, and on arguments or a grid that a driver would refuse or misread. It does not cover inline PTX, the
flushing of subnormals, or races between blocks.
"""

import ctypes
import hashlib
import math
import os
import subprocess
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
BUILDS = HERE.parents[1] / ".pytest_cache" / "cuda_on_cpu"

_CHECKED = (
    *("-fsanitize=kernel-address,alignment", "--param=asan-instrumentation-with-call-threshold=0"),
    *("--param=asan-stack=0", "--param=asan-globals=0"),
)
# The linker's symbols bound the library's constants and its zeroed data, which is all shared memory.
_EXPORTS = """
extern "C" {{
__attribute__((visibility("hidden"))) extern char __ehdr_start[], __bss_start[], _end[];
char* simulated_memory[] = {{__ehdr_start, __bss_start, __bss_start, _end}};
const int* simulated_sizes = Entry<decltype({name})>::sizes;
void simulated_entry(const char* bytes) {{ Entry<decltype({name})>::call({name}, bytes); }}
}}
"""


class KernelFault(Exception):
    pass


class Memory(NamedTuple):
    """Stands for a device array, of which a kernel gets the bare pointer."""

    array: np.ndarray


def _built(source, *options):
    """The path of a shared library, which is kept by its source for other tests and processes."""
    library = BUILDS / f"{hashlib.sha256(repr((source, options)).encode()).hexdigest()[:32]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}")
        flags = "-std=c++17", "-shared", "-fPIC", "-pipe", "-fno-strict-aliasing", "-ffp-contract=off"
        command = ["g++", *flags, "-xc++", "-", "-xnone", *options, "-o", draft]
        result = subprocess.run(command, input=source, text=True, capture_output=True)
        if result.returncode:
            raise KernelFault(result.stderr)
        draft.replace(library)
    return str(library)


@cache
def _scheduler_path():
    return _built((HERE / "fibers.cpp").read_text(), "-O2", "-fcf-protection=none", "-Wl,--no-as-needed", "-lm")


@cache
def _run_grid():
    function = ctypes.PyDLL(_scheduler_path()).run_grid  # PyDLL holds the GIL, so one grid runs at a time.
    function.restype = ctypes.c_char_p
    return function


@cache
def _kernel(source, name):
    """Its entry point, the sizes of its parameters, and the bounds of its own memory."""
    text = (HERE / "cuda_on_cpu.h").read_text() + source + _EXPORTS.format(name=name)
    options = "-Og", "-finline", "-fno-gnu-unique", "-nostdlib", "-Wl,-Bsymbolic", _scheduler_path(), "-lgcc"
    library = ctypes.PyDLL(_built(text, *_CHECKED, *options))
    sizes = ctypes.POINTER(ctypes.c_int).in_dll(library, "simulated_sizes")
    memory = list((ctypes.c_size_t * 4).in_dll(library, "simulated_memory"))
    return library.simulated_entry, list(takewhile(bool, (sizes[i] for i in count()))), memory


def _as_passed(argument):
    """The bytes that CuPy hands to the driver."""
    if argument is None or isinstance(argument, Memory):
        return np.uint64(0 if argument is None else argument.array.ctypes.data).tobytes()
    value = np.asarray(argument)
    if value.size != 1:
        raise TypeError(f"a host array of shape {value.shape} cannot be passed to a kernel")
    return value.tobytes()


def launch(source, name, grid, block, arguments):
    """Runs the `extern "C"` kernel `name`. Arguments are as for a RawKernel, with a `Memory` for each device array."""
    arrays = [argument.array for argument in arguments if isinstance(argument, Memory) and argument.array.size]
    bounds = [bound for array in arrays for bound in np.lib.array_utils.byte_bounds(array)]
    launch_packed(source, name, grid, block, list(map(_as_passed, arguments)), bounds)


def launch_packed(source, name, grid, block, passed, bounds):
    """`passed` has the bytes of each argument, and `bounds` the start and the end of each range that it may touch."""
    grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
    if min(grid + block) < 1 or grid[0] >= 2**31 or max(grid[1:]) > 65535 or math.prod(block) > 1024:
        raise KernelFault(f"{name} cannot be launched with grid {grid} and block {block}")
    entry, sizes, own_memory = _kernel(source, name)
    if list(map(len, passed)) != sizes:
        raise KernelFault(f"{name} has parameters of {sizes} bytes, but got {list(map(len, passed))}")
    ranges = (ctypes.c_size_t * (len(bounds) + len(own_memory)))(*bounds, *own_memory)
    if fault := _run_grid()(entry, b"".join(passed), (ctypes.c_uint * 6)(*grid, *block), ranges, len(ranges) // 2):
        raise KernelFault(f"{name}, {fault.decode()}")
