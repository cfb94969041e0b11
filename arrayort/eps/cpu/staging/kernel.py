"""Kernels as plain functions: positional parameters are run-time arguments, keyword-only ones are compiled in.

An argument is an int, a float, a tensor (which arrives as a Pointer), None, or a tuple of these. The kernel is staged
once for each structure of arguments and each set of keywords, never for a size.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import cache
from itertools import count
from typing import Any, TypeAlias

from arrayort.eps.cpu.staging import jit
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.target import Target
from arrayort.eps.cpu.staging.values import Staged

Stage: TypeAlias = Callable[..., None]


class TaskBuilder(Builder):
    """Builds the function that does one task of a launch."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._words = self.pointer_parameter("i64")
        self.task = self.integer_parameter()
        self._bases = self.pointer_parameter("i64")
        self.scratch = self.pointer_parameter("float")  # This thread's own, as large as the launch asked.

    def refuse(self, value: Staged) -> None:
        """Ends the run after this launch, and hands `value` to its `refusal`. The task itself goes on."""
        self._bases[-1], self._bases[-2] = value, self.address_of(self._words)

    def argument(self, structure: Any, positions: Iterator[int]) -> Any:
        """Reads back what `Recorder.launch` wrote."""
        if structure is None:
            return None
        if isinstance(structure, tuple):
            kind, *members = structure
            values = [self.argument(member, positions) for member in members]
            return tuple(values) if kind is tuple else kind(*values)
        word = self._words[next(positions)]
        if structure is int:
            return word
        if structure is float:
            return word.convert("trunc", "i32").convert("bitcast", "float")
        return self.pointer_at(self._bases[word] + self._words[next(positions)], structure)


@cache
def kernel_address(stage: Stage, target: Target, structure: Hashable, **fixed: Hashable) -> int:
    k = TaskBuilder(target)
    stage(k, *k.argument(structure, count()), **fixed)
    return jit.load(k)


@cache
def routine_address(stage: Stage, target: Target, **fixed: Hashable) -> int:
    """A function that kernels call, and that declares its own parameters."""
    k = Builder(target)
    stage(k, **fixed)
    return jit.load(k)
