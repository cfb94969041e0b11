"""A recording's launches as a CUDA graph, which costs one call however many they are."""

import warnings
from collections.abc import Sequence
from typing import Any

from arrayort.eps.cuda.captures import capture_guard
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.launches import Launches
from arrayort.errors import ERRORS

_FAILURES: tuple[type[Exception], ...] = (*ERRORS, RuntimeError, MemoryError)


class Graph:
    """It holds addresses, so it is captured again if those change."""

    def __init__(self, launches: Launches, gpu: Gpu) -> None:
        self._launches, self._gpu = launches, gpu
        self._graph: Any = None
        self._bases: Sequence[int] = ()
        self._can_capture = True

    def run(self, bases: Sequence[int]) -> None:
        self._launches.point_at(bases)
        if bases != self._bases and self._can_capture:
            try:
                self._graph, self._bases = self._captured(), bases
            except _FAILURES as error:
                self._graph, self._can_capture = None, False
                warnings.warn(
                    f"a CUDA graph could not be captured, so its kernels run one by one: {error}", stacklevel=2
                )
        if self._graph is None:
            self._launches.run()
        else:
            self._graph.launch()

    def _captured(self) -> Any:
        """On a stream of its own, which nothing else can queue work on meanwhile."""
        cupy = self._gpu.cupy
        with cupy.cuda.Stream(non_blocking=True) as stream, capture_guard(cupy).held():
            stream.begin_capture()
            try:
                self._launches.run(self._launches.on(stream))
            finally:
                graph = stream.end_capture()
        return graph
