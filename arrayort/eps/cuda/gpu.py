"""One session's use of one GPU, as its kernels see it."""

from typing import Any, cast

import numpy as np

from arrayort.eps import ArrayModule, Kernel, Node, definition_kernel
from arrayort.eps.cuda.arrays import CuPyModule
from arrayort.errors import blaming
from arrayort.ops.checks.indices import check_index_range


class Gpu:
    """Kernels are compiled and called one at a time, with this GPU, the session's stream and its memory pool current.

    The fault flag is int64 [site, index, size], zero at the start of a run. A thread that meets an index outside
    [-size, size) swaps its `site` into a first slot of zero, and if that succeeds fills in the other two. It then goes
    on without touching memory out of bounds, and the run raises at its end.
    """

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.xp = cast(ArrayModule, CuPyModule(cupy))
        self._flag: Any = None
        self._labels: list[str] = []

    def site(self, node: Node) -> int:
        """The number, never zero, by which the fault flag names `node`. Take it when compiling."""
        self._labels.append(node.label)
        return len(self._labels)

    @property
    def fault_flag(self) -> Any:
        """Take it only for a kernel that may write to it: from then on, each run ends by reading it."""
        if self._flag is None:
            self._flag = self.cupy.zeros(3, np.int64)
        return self._flag

    def definition(self, node: Node) -> Kernel:
        """The operator's one definition on CuPy, for whatever a tuned kernel finds at run time that it cannot do."""
        return definition_kernel(node, self.xp)

    def raise_fault(self) -> None:
        if self._flag is None:
            return
        site, index, size = self._flag.get().tolist()
        if site:
            self._flag.fill(0)
            with blaming(self._labels[site - 1]):
                check_index_range(index, index, size)
