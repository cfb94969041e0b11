"""Raw kernels and the driver's call that launches them. The simulator runs them."""

import ctypes
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import numpy as np

from arrayort.eps.cuda.programs import prelude
from arrayort.errors import ERRORS
from tests.eps.cuda import simulator
from tests.eps.cuda.stand_in import device

_numbers = {}  # The handle of each kernel, by its source and name.
_kernels = [None]  # The reverse.
_unbuilt = {}
mode = SimpleNamespace(runs_kernels=True, refuses_unbuilt=False)


class Unbuilt(BaseException):
    """Not an Exception, which the provider would blame on a node."""


class RawKernel:
    def __init__(self, code, name, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        device.counts["compiles"] += 1
        if (code, name) not in _numbers:
            _numbers[code, name], _unbuilt[code, name] = len(_kernels), None
            _kernels.append((code, name))
        self.kernel = SimpleNamespace(ptr=_numbers[code, name])


def build_all():
    """With one call of g++, which takes longer to start than to build a kernel."""
    simulator.build_together(list(_unbuilt), prelude())
    _unbuilt.clear()


@contextmanager
def in_mode(**settings):
    """Without `runs_kernels`, launches are only counted. With `refuses_unbuilt`, one that needs g++ raises Unbuilt."""
    before = vars(mode).copy()
    vars(mode).update(settings)
    try:
        yield
    finally:
        vars(mode).update(before)


def build_for(runs):
    """Starts each of `runs` to see which kernels it needs first, and builds all those together."""
    for run in runs:
        with in_mode(refuses_unbuilt=True), suppress(Unbuilt, *ERRORS):  # The real run will meet an error again.
            run()
    build_all()


def _run(kernel, grid, block, parameter):
    """A kernel may touch only what some word of its parameter points into."""
    words = np.frombuffer(parameter, np.int64)
    ranges = set(filter(None, map(device.lent_range, words[words > 2**32].tolist())))
    simulator.launch_packed(*kernel, grid, block, [parameter], [bound for found in ranges for bound in found])


def _launch_kernel(function, *arguments):
    *sizes, shared_bytes, stream, parameters, extra = arguments
    assert (shared_bytes, extra) == (0, 0) and all(type(number) is int for number in arguments)
    if not mode.runs_kernels:
        return device.enqueue(int, device.streams[stream])
    if (kernel := _kernels[function]) in _unbuilt:
        if mode.refuses_unbuilt:
            raise Unbuilt
        build_all()
    (size,) = simulator.parameter_sizes(*kernel)
    parameter = ctypes.string_at(ctypes.c_size_t.from_address(parameters).value, size)
    return device.enqueue(partial(_run, kernel, sizes[:3], sizes[3:], parameter), device.streams[stream])


driver = SimpleNamespace(launchKernel=_launch_kernel)
