"""Runs unmodified CUDA source on the CPU, built by g++ behind cuda_on_cpu.h.

It faults on an access outside the arguments' memory or off its type's alignment, on a barrier or shuffle that some
threads miss, and on arguments or a grid that a driver would refuse or misread. It does not cover inline PTX, the
flushing of subnormals, or races between blocks.
"""

import ctypes
import hashlib
import math
import os
import re
import subprocess
from contextlib import suppress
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
_OWN_MEMORY = """
extern "C" {
__attribute__((visibility("hidden"))) extern char __ehdr_start[], __bss_start[], _end[];
char* simulated_memory[] = {__ehdr_start, __bss_start, __bss_start, _end};
}
"""
_KERNEL = """
namespace of_{key} {{
{source}
extern "C" {{
const int* sizes_{key} = Entry<decltype(kernel_{key})>::sizes;
void entry_{key}(const char* bytes) {{ Entry<decltype(kernel_{key})>::call(kernel_{key}, bytes); }}
}}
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
def _header():
    return (HERE / "cuda_on_cpu.h").read_text() + _OWN_MEMORY


@cache
def _key(source, name):
    return hashlib.sha256(repr((_header(), _KERNEL, _options(), source, name)).encode()).hexdigest()[:32]


def _options():
    return (
        *_CHECKED,
        "-Og",
        "-fno-gnu-unique",
        "-fno-exceptions",
        "-nostdlib",
        "-Wl,-Bsymbolic",
        _scheduler_path(),
        "-lgcc",
    )


def build_together(kernels, prelude=""):
    """Builds one library for those pairs of source and name that have none. Each source begins with `prelude`."""
    parts = {}
    for source, name in kernels:
        if not (BUILDS / f"{(key := _key(source, name))}.so").exists():
            renamed = re.sub(
                rf"(__global__ void [^{{;]*?)\b{name}\(", rf"\1kernel_{key}(", source.removeprefix(prelude)
            )
            parts[key] = _KERNEL.format(key=key, source=renamed)
    if parts:
        library = _built("".join([_header(), prelude, *parts.values()]), *_options())
        for key in parts:
            with suppress(FileExistsError):
                os.link(library, BUILDS / f"{key}.so")


@cache
def _kernel(source, name):
    """Its entry point, the sizes of its parameters, and the bounds of its library's own memory."""
    build_together([(source, name)])
    library = ctypes.PyDLL(str(BUILDS / f"{(key := _key(source, name))}.so"))
    sizes = ctypes.POINTER(ctypes.c_int).in_dll(library, f"sizes_{key}")
    memory = list((ctypes.c_size_t * 4).in_dll(library, "simulated_memory"))
    return library[f"entry_{key}"], list(takewhile(bool, (sizes[i] for i in count()))), memory


def parameter_sizes(source, name):
    return _kernel(source, name)[1]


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
