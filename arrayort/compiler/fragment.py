"""A fragment: the launches of one group for one set of forms. It has no addresses, so equal layers share it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.checks import Shape
from arrayort.array.protocol import Array
from arrayort.compiler.recorder import Recorder, Refusal
from arrayort.compiler.tensor import Buffer, Form, Tensor
from arrayort.compiler.weights import Use

FILLED, CONSTANT = "filled", "constant"
_MOST_COMPARED = 256


class Facts(NamedTuple):
    """What a recording knows of a value: always its form, and also its elements if no run changes them."""

    form: Form
    array: Array | None = None
    is_overwritable: bool = False

    @staticmethod
    def of(array: Array) -> "Facts":
        return Facts(Form.of(array), array)


class Structure(NamedTuple):
    """The part of a fragment that does not change with sizes.

    Buffers are numbered: first the arguments' buffers, then those that belong to the fragment.
    """

    length: int
    pointers: tuple[tuple[int, int, int], ...]  # (position among the words, buffer, launch)
    buffers: tuple[Any, ...]  # For each of the fragment's own buffers: FILLED, CONSTANT, or the `Use` that prepares it.
    results: tuple[int, ...]  # The buffer of each result.
    starts: tuple[int, ...]  # The position of each launch among the words.
    answers: tuple[tuple[Use, Hashable], ...]  # A group may share the fragment if its weights give these answers.


class Summary(NamedTuple):
    """For explanations and profiles: the kind of kernel, and the shapes of the group's lead operation."""

    kernel: str
    input_shapes: Sequence[Shape | None] = ()
    output_shapes: Sequence[Shape | None] = ()


_NO_WORDS, _OF_SHAPES = np.zeros(0, np.int64), Summary("shape")


@lru_cache
def _known_structure(argument_count: int, result_count: int) -> Structure:
    results = tuple(range(argument_count, argument_count + result_count))
    return Structure(0, (), (CONSTANT,) * result_count, results, (), ())


class Fragment:
    def __init__(
        self,
        recorder: Recorder,
        argument_count: int,
        results: Sequence[Tensor],
        answers: Mapping[Use, Hashable],
        summary: Summary,
        address_of: Callable[[Array], int],
    ) -> None:
        own: dict[Buffer, int] = {}

        def number(buffer: Buffer) -> int:
            return own.setdefault(buffer, argument_count + len(own)) if buffer.argument is None else buffer.argument

        pointers = tuple([(position, number(buffer), launch) for position, buffer, launch in recorder.pointers])
        outputs = tuple([number(y.buffer) for y in results])
        buffers = tuple([CONSTANT if buffer.constant is not None else buffer.prepared or FILLED for buffer in own])
        self.structure = Structure(
            len(recorder.words), pointers, buffers, outputs, tuple(recorder.starts), tuple(answers.items())
        )
        self.bare_words, self.kernels = recorder.words, recorder.kernels  # `bare_words` lacks the kernels' addresses.
        self.constants = [buffer.constant for buffer in own if buffer.constant is not None]
        # For each of the fragment's own buffers: the address if it is a constant, and else its size in bytes.
        self.numbers = [buffer.nbytes if buffer.constant is None else address_of(buffer.constant) for buffer in own]
        self.results = [Facts(y.form) for y in results]
        self.scratch_bytes, self.most_tasks = recorder.scratch_bytes, recorder.most_tasks
        self.refusals, self.summary = recorder.refusals, summary

    @cached_property
    def words(self) -> Array:
        """The launches, with the kernels' addresses filled in. Compiles any kernel that is new."""
        words = np.array(self.bare_words, np.int64)
        for position, address in self.kernels:
            words[position] = address()
        return words

    @property
    def pending_kernels(self) -> list[Callable[[], int]]:
        """The kernels that `words` will compile when it is first read."""
        return [] if "words" in vars(self) else [kernel for _, kernel in self.kernels]

    @staticmethod
    def known(argument_count: int, results: Sequence[Array], address_of: Callable[[Array], int]) -> "Fragment":
        """The fragment of a static group: the results are constants, and nothing is launched."""
        new = object.__new__(Fragment)
        new.structure, new.words = _known_structure(argument_count, len(results)), _NO_WORDS
        new.constants, new.numbers, new.results = [*results], [*map(address_of, results)], [*map(Facts.of, results)]
        new.scratch_bytes, new.most_tasks, new.summary, new.refusals = 0, 0, _OF_SHAPES, {}
        return new

    @staticmethod
    def from_parts(
        structure: Structure,
        words: Sequence[int],
        constants: list[Array],
        numbers: list[int],
        results: list[Facts],
        scratch_bytes: int,
        most_tasks: int,
        refusals: Sequence[tuple[int, int, Refusal]],
        summary: Summary,
    ) -> "Fragment":
        """A fragment from a template's results. `words` has the kernels' addresses already."""
        new = object.__new__(Fragment)
        new.structure, new.words = structure, np.array(words, np.int64)
        new.constants, new.numbers, new.results = constants, numbers, results
        new.scratch_bytes, new.most_tasks, new.summary = scratch_bytes, most_tasks, summary
        new.refusals = {position: (operation, refusal) for position, operation, refusal in refusals}
        return new

    def equals(self, other: "Fragment") -> bool:
        """Whether two fragments are the same, apart from the addresses of their constants."""

        def compared(x: Fragment) -> tuple[object, ...]:
            sizes = [size for size, kind in zip(x.numbers, x.structure.buffers, strict=True) if kind != CONSTANT]
            constants = [(Form.of(array), array.tobytes()) for array in x.constants]
            return x.structure, x.words.tolist(), sizes, constants, x.results, x.scratch_bytes, x.most_tasks, x.summary

        return compared(self) == compared(other)

    @cached_property
    def replaced_arguments(self) -> set[int]:
        """The numbers of the weight arguments that the fragment reads only in a prepared form."""
        _, pointers, buffers, results, *_ = self.structure
        prepared = {at for buffer in buffers if isinstance(buffer, Use) for at in buffer.arguments}
        return prepared.difference([buffer for _, buffer, _ in pointers], results)


def content_key(array: Any, *, most_elements: float = _MOST_COMPARED) -> Hashable:
    """A key that is equal for equal arrays. A large array's key is its identity, valid only while it lives."""
    return (array.dtype, array.shape, array.tobytes()) if array.size <= most_elements else id(array)
