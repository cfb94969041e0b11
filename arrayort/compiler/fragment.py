"""A fragment: the launches of one group for one set of forms. It has no addresses, so equal layers share it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.checks import Shape
from arrayort.array.protocol import Array
from arrayort.compiler.recorder import Recorder
from arrayort.compiler.tensor import Buffer, Form, Tensor
from arrayort.compiler.weights import Use

FILLED, CONSTANT = "filled", "constant"
_MOST_COMPARED = 256


class Facts(NamedTuple):
    """What a recording knows of a value: always its form, and its elements too if no run changes them."""

    form: Form
    array: Array | None = None
    is_overwritable: bool = False

    @staticmethod
    def of(array: Array) -> "Facts":
        return Facts(Form.of(array), array)


class Structure(NamedTuple):
    """All of a fragment that does not change with its sizes. Buffers are numbered: the arguments', then its own."""

    length: int
    pointers: tuple[tuple[int, int, int], ...]  # (position among the words, buffer, launch)
    buffers: tuple[Any, ...]  # For each of its own: FILLED, CONSTANT, or the use of weights that gives it.
    results: tuple[int, ...]  # The buffer of each.
    starts: tuple[int, ...]  # The position of each launch.
    answers: tuple[tuple[Use, Hashable], ...]  # It serves the groups whose weights give these.


class Summary(NamedTuple):
    """For people: the kind of kernel, and the shapes of the group's lead."""

    kernel: str
    input_shapes: Sequence[Shape | None] = ()
    output_shapes: Sequence[Shape | None] = ()


class Fragment:
    def __init__(
        self,
        recorder: Recorder,
        argument_count: int,
        results: Sequence[Tensor | Array],
        answers: Mapping[Use, Hashable],
        summary: Summary,
        address_of: Callable[[Array], int],
    ) -> None:
        own: dict[Buffer, int] = {}

        def number(buffer: Buffer) -> int:
            return own.setdefault(buffer, argument_count + len(own)) if buffer.argument is None else buffer.argument

        tensors = [y if isinstance(y, Tensor) else recorder.constant(y) for y in results]
        pointers = tuple([(position, number(buffer), launch) for position, buffer, launch in recorder.pointers])
        outputs = tuple([number(y.buffer) for y in tensors])
        buffers = tuple([CONSTANT if buffer.constant is not None else buffer.prepared or FILLED for buffer in own])
        self.structure = Structure(
            len(recorder.words), pointers, buffers, outputs, tuple(recorder.starts), tuple(answers.items())
        )
        self._words, self._kernels = np.array(recorder.words, np.int64), recorder.kernels
        self.constants = [buffer.constant for buffer in own if buffer.constant is not None]
        # For each of its own buffers: a constant's address, or else the bytes to fill.
        self.numbers = [buffer.nbytes if buffer.constant is None else address_of(buffer.constant) for buffer in own]
        self.results = [Facts(y.form) if isinstance(y, Tensor) else Facts.of(y) for y in results]
        self.scratch_bytes, self.is_parallel = recorder.scratch_bytes, recorder.is_parallel
        self.refusals, self.summary = recorder.refusals, summary

    @cached_property
    def words(self) -> Array:
        """Compiles the kernels."""
        for position, address in self._kernels:
            self._words[position] = address()
        return self._words

    @cached_property
    def replaced_arguments(self) -> set[int]:
        """The weights that it reads only in a prepared form."""
        _, pointers, buffers, results, *_ = self.structure
        prepared = {at for buffer in buffers if isinstance(buffer, Use) for at in buffer.arguments}
        return prepared.difference([buffer for _, buffer, _ in pointers], results)


def content_key(array: Any, *, most_elements: float = _MOST_COMPARED) -> Hashable:
    """Equal for equal arrays. Large ones are told by identity, which holds only while they live."""
    return (array.dtype, array.shape, array.tobytes()) if array.size <= most_elements else id(array)
