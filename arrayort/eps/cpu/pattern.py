"""The recording of one call, apart from any buffers, so that every layer that makes the same call can share it."""

import ctypes
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.protocol import Array, DType
from arrayort.eps.cpu.recorder import Recorder
from arrayort.eps.cpu.tensor import Buffer, Tensor
from arrayort.ops.checks import Shape

_read_pointer, _DATA_FIELD = ctypes.c_size_t.from_address, object.__basicsize__


def address_of(array: Array) -> int:
    """Ten times quicker than `array.ctypes.data`. NumPy's ABI puts the pointer right after the object's header."""
    return _read_pointer(id(array) + _DATA_FIELD).value


class Form(NamedTuple):
    """How a tensor lies in its buffer, in elements."""

    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def of(array: Array) -> "Form":
        return Form(array.dtype, array.shape, tuple([stride // array.itemsize for stride in array.strides]))


class Known(NamedTuple):
    """What a recording knows of a value: always its form, and its elements too if no run changes them."""

    form: Form
    array: Array | None = None

    @staticmethod
    def of(array: Array) -> "Known":
        return Known(Form.of(array), array)


class Structure(NamedTuple):
    """All of a pattern that does not change with its sizes. Buffers are numbered: the arguments', then its own."""

    length: int
    pointers: tuple[tuple[int, int, int], ...]  # (position among the words, buffer, launch)
    is_constant: tuple[bool, ...]  # For each of its own buffers. It fills the others.
    results: tuple[int, ...]  # The buffer of each.
    starts: tuple[int, ...]  # The position of each launch.


class Pattern:
    def __init__(self, recorder: Recorder, argument_count: int, results: Sequence[Tensor | Array]) -> None:
        own: dict[Buffer, int] = {}

        def number(buffer: Buffer) -> int:
            return own.setdefault(buffer, argument_count + len(own)) if buffer.input is None else buffer.input

        tensors = [y if isinstance(y, Tensor) else recorder.tensor(y) for y in results]
        pointers = tuple([(position, number(buffer), launch) for position, buffer, launch in recorder.pointers])
        buffers = tuple([number(y.buffer) for y in tensors])
        is_constant = tuple([buffer.constant is not None for buffer in own])
        self.structure = Structure(len(recorder.words), pointers, is_constant, buffers, tuple(recorder.starts))
        self.words = np.array(recorder.words, np.int64)
        self.constants = [buffer.constant for buffer in own if buffer.constant is not None]
        # For each of its own buffers: a constant's address, or else the bytes to fill.
        self.numbers = [buffer.nbytes if buffer.constant is None else address_of(buffer.constant) for buffer in own]
        self.results = [
            Known(Form(y.dtype, y.shape, y.strides, y.offset), None if y is given else given)  # type: ignore[arg-type]
            for y, given in zip(tensors, results, strict=True)
        ]
        self.scratch_bytes, self.parallel, self.refusals = recorder.scratch_bytes, recorder.parallel, recorder.refusals


def content_key(array: Any, *, most_elements: float = 256) -> Hashable:
    """Equal for equal arrays. Large ones are told by identity, which holds only while they live."""
    return (array.dtype, array.shape, array.tobytes()) if array.size <= most_elements else id(array)
