"""Kernels as plain functions: positional parameters are run-time arguments, keyword-only ones are compiled in.

An argument is an int, a float, a tensor (which arrives as a Pointer), a routine, None, or a tuple of these. The kernel
is staged once for each structure of arguments and each set of keywords, never for a size.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from arrayort.eps.cpu.staging import cache as disk
from arrayort.eps.cpu.staging import jit
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.descriptions import description_key
from arrayort.eps.cpu.staging.target import Target
from arrayort.eps.cpu.staging.values import Staged

Stage: TypeAlias = Callable[..., None]
# Each compile holds several MiB, and more threads would only wait for staging, which needs the GIL.
_MOST_COMPILERS = 8


class TaskBuilder(Builder):
    """Builds the function that does one task of a launch."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._words = self.pointer_parameter("i64")
        self.task = self.integer_parameter()
        self._bases = self.pointer_parameter("i64")
        # This thread's scratch memory, as large as the launch asked for.
        self.scratch = self.pointer_parameter("float")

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


class Kernel(NamedTuple):
    """Names one function's machine code. Calling it gives the address, and compiles the code if need be."""

    stage: Stage
    target: Target
    structure: Hashable  # The structure of a launch's arguments. None for a routine.
    fixed: tuple[tuple[str, Hashable], ...]

    def __call__(self) -> int:
        if self not in _addresses:
            with jit.LOCK:
                _addresses[self] = jit.link(_stored(self) or _built(self), self.target)
        return _addresses[self]

    def source(self) -> str:
        if self.structure is None:
            self.stage(routine := Builder(self.target), **dict(self.fixed))
            return routine.source()
        k = TaskBuilder(self.target)
        self.stage(k, *k.argument(self.structure, count()), **dict(self.fixed))
        return k.source()


_addresses: dict[Kernel, int] = {}


def routine(stage: Stage, target: Target, **fixed: Hashable) -> Kernel:
    """A function that kernels call, which declares its own parameters. A kernel receives a routine as an address."""
    return Kernel(stage, target, None, tuple(fixed.items()))


def _stored(kernel: Kernel) -> jit.Code | None:
    """The kernel's cached code, found by its description. This avoids staging, which costs a tenth of a compile."""
    alias = description_key(kernel)
    key = alias and disk.read(alias)
    return jit.stored(key.decode()) if key else None


def _built(kernel: Kernel) -> jit.Code:
    code = jit.built(kernel.source(), kernel.target)
    if alias := description_key(kernel):
        disk.write(alias, code.key.encode())
    return code


def load_together(kernels: Iterable[Kernel], threads: int) -> None:
    """Compiles the kernels that are in no cache, on several threads. A kernel that fails raises when it is called."""
    if not (missing := [kernel for kernel in dict.fromkeys(kernels) if kernel not in _addresses]):
        return
    with jit.LOCK:
        codes = {kernel: _stored(kernel) for kernel in missing}
        # Routines are the largest, so they go first.
        unbuilt = sorted([kernel for kernel in missing if not codes[kernel]], key=lambda k: k.structure is not None)
        codes |= _on_threads(_built, deque(unbuilt), min(threads, len(unbuilt), _MOST_COMPILERS))
        _addresses.update({kernel: jit.link(code, kernel.target) for kernel, code in codes.items() if code})


def _on_threads(build: Callable[[Kernel], jit.Code], queue: deque[Kernel], threads: int) -> dict[Kernel, jit.Code]:
    codes = {}

    def work() -> None:
        # Either the queue is empty, or a build failed and will raise again when the kernel is called.
        with suppress(Exception):
            while kernel := queue.popleft():
                codes[kernel] = build(kernel)

    helpers = []
    try:
        with suppress(RuntimeError):  # No more threads can start.
            for _ in range(threads - 1):
                (helper := threading.Thread(target=work, name="arrayort-compiler")).start()
                helpers.append(helper)
        work()
    finally:
        queue.clear()  # After Ctrl-C, each helper ends with its present kernel.
        for helper in helpers:
            helper.join()
    return codes
