"""Memory between pages that no one may touch, so that one byte read or written out of bounds crashes."""

import ctypes
import mmap
import os
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import numpy as np

from arrayort.compiler.recorder import Recorder
from arrayort.compiler.region import Region
from arrayort.compiler.session import Compiler
from arrayort.compiler.weights import Weight
from arrayort.eps.cpu.memory import address_of

PAGE = mmap.PAGESIZE
_PAGE_NOACCESS, _PROT_NONE = 1, 0


def _forbid(page):
    if os.name == "nt":
        before = ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(page, ctypes.c_size_t(PAGE), _PAGE_NOACCESS, before)
    else:
        assert ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(PAGE), _PROT_NONE) == 0


def fenced_bytes(nbytes, at_end=True):
    """They touch the guard after them, or else the one before, and start as NaN in every float."""
    size = -(-nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * PAGE), np.uint8)
    memory[:] = 0xFF
    for guard in (0, size + PAGE):
        _forbid(ctypes.c_void_p(address_of(memory) + guard))
    start = PAGE + (size - nbytes) * at_end
    return memory[start : start + nbytes]


def fenced(x, at_end=True):
    """With x's strides, over exactly the bytes that it spans."""
    if not x.size or x.dtype.hasobject:
        return x
    low, high = np.lib.array_utils.byte_bounds(x)
    memory = fenced_bytes(high - low, at_end)
    ctypes.memmove(address_of(memory), low, high - low)
    return np.ndarray(x.shape, x.dtype, memory, address_of(x) - low, x.strides)


@contextmanager
def guarded_buffers(at_end):
    """In sessions made and run meanwhile, every input, weight, table, result and scratch has a fence of its own."""
    from arrayort.eps.cpu import board, pool, replay  # They need llvmlite, which the tests on a GPU do without.

    empty, constant, hold, call = Recorder.empty, Recorder.constant, Weight.__init__, Region.__call__
    run, numbers = pool.POOL.run, count()

    def fenced_empty(*arguments, **keywords):
        result = empty(*arguments, **keywords)
        result.buffer.constant = fenced_bytes(result.buffer.nbytes, at_end)
        return result

    def fenced_run(frame, threads, policy):
        scratch = fenced_bytes(frame[board.SCRATCH_BYTES], at_end)
        frame[board.SCRATCH] = address_of(scratch)
        run(frame, 1, policy)

    with (
        patch.object(Recorder, "empty", fenced_empty),
        patch.object(Recorder, "constant", lambda recorder, x: constant(recorder, fenced(x, at_end))),
        patch.object(Weight, "__init__", lambda weight, x, *a, **k: hold(weight, fenced(x, at_end), *a, **k)),
        patch.object(Region, "__call__", lambda region, *inputs: call(region, *[fenced(x, at_end) for x in inputs])),
        patch.object(pool.POOL, "run", fenced_run),
        patch.object(replay, "ALIGNMENT", 1),
        # A recording now owns its results, so no two groups may share one.
        patch.object(Compiler, "number", lambda compiler, signature: next(numbers)),
    ):
        yield
