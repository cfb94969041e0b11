"""Every bound on what a model may ask for. docs/reliability.md explains each."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from math import prod
from typing import Any

from arrayort.errors import Fail, InvalidArgument

# Bodies within bodies. Protobuf cannot parse a file that goes deeper.
BODY_DEPTH = 31
# Calls of functions within functions. With the deepest bodies it stays well within Python's recursion limit.
CALL_DEPTH = 100
# What inlining functions may add to a model. A few kilobytes can call for more nodes than any machine holds.
INLINED_NODES = 2_000_000
# An .ort file holds a name once for all its uses. Written out, its texts may be this multiple of the file's size, and
# this much more than it.
ORT_TEXT_GROWTH, ORT_TEXT_BYTES = 64, 256 << 20
# NumPy's limit on the axes of an array.
RANK = 64
# NumPy counts the bytes that an empty array's other axes span, in 63 bits and at up to 16 for an element.
_EMPTY_EXTENT = 2**59 - 1
# The model's nodes that rewrites may merge into one. Each rewrite lists them anew, so a long chain would be quadratic.
MERGED_NODES = 500

# A small file must not become a large session. Folding one node, and a whole model, may each build a fixed amount
# plus a multiple of the constants they start from. Dequantising weights takes a multiple of four.
FOLDED_NODE_BYTES, FOLDED_NODE_GROWTH = 16 << 20, 4
FOLDED_MODEL_BYTES, FOLDED_MODEL_GROWTH = 256 << 20, 8

# About what Python needs for an array or a slice, for operators that make a list of them.
OBJECT_BYTES = 128

_TENSOR_BYTES = 256 << 30
_TENSOR_BYTES_VARIABLE = "ARRAYORT_MAX_TENSOR_BYTES"
_lowered: ContextVar[int] = ContextVar("lowered")


@cache
def system_limits() -> Any:
    """The proclimits package, or None where it cannot be loaded. The system's limits then count as unknown."""
    try:
        import proclimits  # On first use, to keep `import arrayort` fast.
    except (ImportError, AttributeError):  # Wine 8 lacks a function of Windows that the package binds as it loads.
        return None
    return proclimits


@cache
def usable_memory() -> int:
    """The machine's bytes, or its container's. Linux would grant a request for more, and then kill the process."""
    if (reader := system_limits()) is None:
        return sys.maxsize
    found = reader.describe()
    return min(found.raw_memory_limit or sys.maxsize, found.memory_limit_ceiling or sys.maxsize)


@cache
def largest_tensor() -> int:
    """In bytes."""
    if not (given := os.environ.get(_TENSOR_BYTES_VARIABLE)):
        return min(_TENSOR_BYTES, usable_memory())
    if not given.isdecimal():
        raise InvalidArgument(f"{_TENSOR_BYTES_VARIABLE} must be a whole number of bytes, not {given!r}")
    return int(given)


@contextmanager
def tensors_limited_to(nbytes: int) -> Iterator[None]:
    """Lowers the limit for this thread."""
    token = _lowered.set(min(nbytes, largest_tensor()))
    try:
        yield
    finally:
        _lowered.reset(token)


@contextmanager
def tensors_unlimited() -> Iterator[None]:
    """For a tensor that is only ever described, such as the terms of a sum that one kernel computes."""
    token = _lowered.set(sys.maxsize)
    try:
        yield
    finally:
        _lowered.reset(token)


def tensor_limit() -> int:
    """In bytes, for this thread at this moment."""
    return _lowered.get(largest_tensor())


def check_shape(shape: Sequence[int]) -> None:
    """Refuses what no array can have for a shape, though it would take no memory."""
    if len(shape) > RANK:
        raise Fail(f"a tensor would have {len(shape):,} axes, but the limit is {RANK}")
    if 0 in shape and prod(filter(None, shape)) > _EMPTY_EXTENT:
        raise Fail(f"the sizes of shape {tuple(shape)} are too large, even for an empty tensor")


def check_size(shape: Sequence[int], itemsize: int) -> None:
    """Call it before a tensor is made, even as a broadcast view: whatever reads that would build it."""
    check_shape(shape)
    if (nbytes := prod(shape) * itemsize) > (limit := _lowered.get(largest_tensor())):
        raise Fail(
            f"a tensor of shape {tuple(shape)} would need {nbytes:,} bytes, but the limit is {limit:,} "
            f"({_TENSOR_BYTES_VARIABLE})"
        )


def check_weights(sizes: Iterable[int]) -> None:
    """For the bytes of weights that a file only describes. One that is too large by itself is refused by its name."""
    limit = max(usable_memory(), largest_tensor())
    if (total := sum(size for size in sizes if size <= limit)) > limit:
        raise Fail(f"its weights would need {total:,} bytes, but the limit is {limit:,} ({_TENSOR_BYTES_VARIABLE})")
