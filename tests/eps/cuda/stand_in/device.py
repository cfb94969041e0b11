"""The stand-in's `cupy.cuda`: two GPUs whose memory is the host's, with streams, pools and graphs.

Work is done as soon as it is queued. Freed blocks are handed out again, and a graph holds only addresses, so a value
that is used after its time goes wrong here as it would on a GPU.
"""

import copy
import ctypes
import threading
import weakref
from bisect import bisect_right, insort
from collections import Counter, defaultdict
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import numpy as np

DEVICE_COUNT = 2
_ALIGNMENT = 512
POISON = 0xFF  # NaN in each float type.

# Of "launches", "uploads", "uploaded bytes", "downloads", "copies", "waits", "captures" and "replays". A download
# also waits.
counts = Counter()
streams_used = set()
_blocks = weakref.WeakValueDictionary()  # By address.
_starts = []  # Those addresses in order, and some of blocks that are gone.
_lent = {}  # The bytes that were asked for, by address.
streams = weakref.WeakValueDictionary()  # By handle.


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class _Current(threading.local):
    def __init__(self):
        self.device, self.allocator, self.streams = 0, None, defaultdict(list)


_current = _Current()


class Device:
    def __init__(self, device=None):
        self.id = _current.device if device is None else int(device)
        self._outer = []

    def __enter__(self):
        if not 0 <= self.id < DEVICE_COUNT:
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        self._outer.append(_current.device)
        _current.device = self.id
        return self

    def __exit__(self, *error):
        _current.device = self._outer.pop()

    def synchronize(self):
        counts[f"waits for GPU {self.id}"] += 1

    compute_capability = "80"


def _properties(device):
    where = {"pciDomainID": 0, "pciBusID": 0xA0 + device, "pciDeviceID": 0}
    return {"name": b"Stand-in GPU", "totalGlobalMem": 16 << 30, "major": 8, "minor": 0, **where}


runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDevice=lambda: _current.device,
    getDeviceCount=lambda: DEVICE_COUNT,
    getDeviceProperties=_properties,
)


class Stream:
    _handles = count(0x1000, 0x10)

    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(self._handles)
        self.device_id = -1 if null else _current.device
        self.captured = None
        self.waited_for = []
        streams[self.ptr] = self

    @classmethod
    def from_external(cls, foreign):
        _, handle = foreign.__cuda_stream__()
        return streams[handle]

    def __enter__(self):
        if self.device_id not in (-1, _current.device):
            raise RuntimeError(f"This stream was not created on device {_current.device}")
        _current.streams[_current.device].append(self)
        return self

    def __exit__(self, *error):
        _current.streams[_current.device].pop()

    def synchronize(self):
        wait(self)

    def record(self):
        return SimpleNamespace(stream=self)

    def wait_event(self, event):
        self.waited_for = [event.stream]

    def is_capturing(self):
        return self.captured is not None

    def begin_capture(self):
        if self.ptr == 0 or self.is_capturing():
            raise RuntimeError("cannot capture on the default stream, or on one that is being captured")
        self.captured = []

    def end_capture(self):
        steps, self.captured = self.captured, None
        counts["captures"] += 1
        return Graph(steps)


Stream.null = Stream(null=True)


def get_current_stream():
    return (_current.streams[_current.device] or [Stream.null])[-1]


class Graph:
    def __init__(self, steps):
        self._steps = steps

    def launch(self):
        refuse_capture("launching a graph")
        counts["replays"] += 1
        streams_used.add(get_current_stream().ptr)
        for step in self._steps:
            step()


def enqueue(work, stream=None):
    """`work` must hold no array of the stand-in's, which would keep its memory from being handed out again."""
    stream = stream or get_current_stream()
    if stream.is_capturing():
        stream.captured.append(work)
    else:
        streams_used.add(stream.ptr)
        counts["launches"] += 1
        work()


def refuse_capture(what, stream=None):
    if (stream or get_current_stream()).is_capturing():
        raise RuntimeError(f"{what} is not allowed while the stream is being captured")


def wait(stream=None):
    refuse_capture("synchronising", stream)
    counts["waits"] += 1


class MemoryPointer:
    def __init__(self, ptr, release=None):
        self.ptr, self.device_id, self.owner = ptr, _current.device, None
        self.block = _block_at(ptr) if ptr else np.empty(0, np.uint8)
        if release:
            weakref.finalize(self, release)

    def __add__(self, offset):
        moved = copy.copy(self)
        moved.ptr, moved.owner = self.ptr + offset, self
        return moved

    def copy_from_host_async(self, address, size, stream):
        refuse_capture("an upload", stream)
        counts.update({"uploads": 1, "uploaded bytes": size})
        streams_used.add(stream.ptr)
        bytes_at(self.ptr)[:size] = np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)

    def copy_from_device_async(self, source, size, stream):
        refuse_capture("a copy of an input or a result", stream)
        counts["copies"] += 1
        streams_used.add(stream.ptr)
        bytes_at(self.ptr)[:size] = bytes_at(source.ptr)[:size]


def _block_at(address):
    """None if the address lies in no block."""
    while (at := bisect_right(_starts, address) - 1) >= 0:
        if (block := _blocks.get(_starts[at])) is not None:
            return block if address < _starts[at] + block.size else None
        del _starts[at]
    return None


def bytes_at(address):
    """From `address` to the end of its block."""
    block = _block_at(address)
    return block[address - block.ctypes.data :]


def lent_range(address):
    """The bounds of the bytes that were asked for around `address`, in whole words. None if there are none."""
    block = _block_at(address)
    size = None if block is None else _lent.get(start := block.ctypes.data)
    return size and (start, start + size + -size % 4)


class MemoryPool:
    def __init__(self):
        self._free, self._used, self._total, self._limit = defaultdict(list), 0, 0, 0

    def set_limit(self, size):
        self._limit = size

    def total_bytes(self):
        return self._total

    def free_bytes(self):
        return self.total_bytes() - self._used

    def free_all_blocks(self):
        for blocks in self._free.values():
            while blocks:
                self._total -= blocks[-1].size
                blocks.pop().fill(POISON)

    def malloc(self, size):
        wanted, size = size, -(-size // _ALIGNMENT) * _ALIGNMENT
        if size == 0:
            return MemoryPointer(0)
        free = self._free[_current.device, get_current_stream().ptr, size]
        if not free and 0 < self._limit < self.total_bytes() + size:
            self.free_all_blocks()
            if self._limit < self._used + size:
                raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes (limit set to: {self._limit:,} bytes)")
        self._total += 0 if free else size
        block = free.pop() if free else _new_block(size)
        self._used += size
        _lent[block.ctypes.data] = wanted

        def release():
            self._used -= size
            free.append(block)
            del _lent[block.ctypes.data]

        return MemoryPointer(block.ctypes.data, release)


def _new_block(size):
    raw = np.empty(size + _ALIGNMENT, np.uint8)
    block = np.frombuffer(raw.data, np.uint8, size, -raw.ctypes.data % _ALIGNMENT)
    _blocks[block.ctypes.data] = block
    insort(_starts, block.ctypes.data)
    return block


class PythonFunctionAllocator:
    def __init__(self, malloc_func, free_func):
        self._malloc, self._free = malloc_func, free_func

    def malloc(self, size):
        if size == 0:
            return MemoryPointer(0)
        device, free = _current.device, self._free
        address = self._malloc(size, device)
        _lent[address] = size
        bytes_at(address).fill(POISON)
        return MemoryPointer(address, lambda: free(address, device))


@contextmanager
def using_allocator(allocator):
    outer, _current.allocator = _current.allocator, allocator
    try:
        yield
    finally:
        _current.allocator = outer


def alloc(size):
    return (_current.allocator or MemoryPool().malloc)(size)


def Memory(size):
    """Outside any pool."""
    return MemoryPool().malloc(size)
