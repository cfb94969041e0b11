"""The state of one group's trace, which the lazy arrays and the operations on terms share."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import ReferenceType

import numpy as np

from arrayort.array.protocol import Array
from arrayort.compiler.fusion import MOST_FOLDED, stored
from arrayort.compiler.recorder import Recorder
from arrayort.compiler.tensor import Tensor
from arrayort.compiler.terms import Known, Leaf, Scalar, Term, broadcast, computed, evaluated
from arrayort.compiler.untraceable import Untraceable, check_dtype
from arrayort.interruption import stop_if_terminated

# A Python loop over taps or time steps is unrolled. With more operations than this, NumPy runs the loop sooner than a
# trace records it.
_MOST_OPERATIONS = 4000
# Kernels that name a group only if it has no other, in order of rank. A forest ends in a softmax, but is not one.
_LESSER_KERNELS = ("layer norm", "softmax", "selection", "scan", "scatter", "reduction", "gather", "copy")


class Trace:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.kernels: list[str] = []  # For explanations: the overrides and primitives that were used.
        # Index terms, each with the axis size that it has been checked against.
        self.checked: list[tuple[Term, int]] = []
        self.contents: list[ReferenceType[Any]] = []  # Every array's Contents, which a write in place may affect.
        self._operations = 0

    def stored(self, term: Term, in_c_order: bool = False) -> Tensor:
        return stored(self.recorder, term, in_c_order)

    def main_kernel(self) -> str:
        """The kernel that explanations name: the last heavy one that was used, or else the first of the lesser."""
        ranked = [*[name for name in self.kernels[::-1] if name not in _LESSER_KERNELS], *_LESSER_KERNELS]
        return next(
            (name for name in ranked if name in self.kernels), "elementwise" if self.recorder.starts else "view"
        )

    def close(self) -> None:
        """Breaks the reference cycles through the trace's terms, which would wait for the garbage collector."""
        self.checked.clear()
        self.recorder.pointers.clear()

    def count_operation(self) -> None:
        self._operations += 1
        if self._operations > _MOST_OPERATIONS:
            raise Untraceable(f"its loops unroll into more than {_MOST_OPERATIONS} operations")
        stop_if_terminated()

    def bounded(self, term: Term) -> Term:
        """Counts a new term, and stores it if a kernel that computed it in line would be too large."""
        self.count_operation()
        if term.extent > self.recorder.most_extent:
            return self.constant(evaluated(term)) if can_fold(term) else Leaf(self.stored(term))
        return term

    def constant(self, array: Array) -> Term:
        """A term for `array`, which must never change afterwards."""
        check_dtype(array.dtype)
        if array.size == 1:
            return broadcast(Scalar(array.reshape(())), array.shape)
        return Leaf(self.recorder.constant(array), Known.WHEN_RECORDED)

    def folded(self, function: Callable[..., Any], terms: Sequence[Term]) -> Term | None:
        """`function` of the terms' arrays, if NumPy can compute that now."""
        if not all(map(can_fold, terms)):
            return None
        with np.errstate(all="ignore"):
            return self.constant(computed(function, *map(evaluated, terms)))


def can_fold(term: Term) -> bool:
    return term.known is Known.WHEN_RECORDED and term.size <= MOST_FOLDED
