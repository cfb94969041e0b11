"""Capturing a group's launches in a CUDA graph, which then costs one launch and no Python."""

import warnings
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from arrayort.eps import Kernel
from arrayort.eps.cuda.captures import capture_guard
from arrayort.eps.cuda.gpu import Gpu
from arrayort.errors import ERRORS

_MOST_GRAPHS = 64
_FAILURES: tuple[type[Exception], ...] = (*ERRORS, RuntimeError, MemoryError)


class _Captured(NamedTuple):
    graph: Any
    inputs: list[Any]
    outputs: Sequence[Any]
    uploads: list[Any]  # Only kept alive.


class Replayer:
    """A kernel that replays `kernel` from the second time that it meets the same shapes and host values.

    The first time compiles and checks. Inputs that are in neither list of positions are constants.
    """

    def __init__(self, gpu: Gpu, kernel: Kernel, on_gpu: Sequence[int], on_host: Sequence[int]) -> None:
        self._gpu, self._kernel, self._on_gpu, self._on_host = gpu, kernel, on_gpu, on_host
        self._graphs: OrderedDict[Hashable, _Captured | None] = OrderedDict()
        self._can_capture = True

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        key = (
            *[inputs[at].shape for at in self._on_gpu],
            *[(inputs[at].shape, inputs[at].tobytes()) for at in self._on_host],
        )
        captured = self._graphs.get(key)
        if captured is None and key in self._graphs and self._can_capture:
            captured = self._captured(inputs)
        results = self._kernel(*inputs) if captured is None else self._replayed(captured, inputs)
        self._graphs[key] = captured
        self._graphs.move_to_end(key)
        if len(self._graphs) > _MOST_GRAPHS:
            self._graphs.popitem(last=False)
        return results

    def _replayed(self, captured: _Captured, inputs: Sequence[Any]) -> list[Any]:
        for at, fixed in zip(self._on_gpu, captured.inputs, strict=True):
            self._gpu.cupy.copyto(fixed, inputs[at])
        captured.graph.launch()
        return [output.copy() for output in captured.outputs]

    def _captured(self, inputs: Sequence[Any]) -> _Captured | None:
        try:
            return self._capture(list(inputs))
        except _FAILURES as error:
            self._can_capture = False
            warnings.warn(f"a CUDA graph could not be captured, so its nodes run one by one: {error}", stacklevel=2)
            return None

    def _capture(self, arguments: list[Any]) -> _Captured:
        """On a stream of its own, which nothing else can queue work on meanwhile."""
        cupy = self._gpu.cupy
        with self._gpu.memory.for_graph() as uploads, cupy.cuda.Stream(non_blocking=True) as stream:
            for at in self._on_gpu:
                arguments[at] = cupy.empty(arguments[at].shape, arguments[at].dtype)
            with capture_guard(cupy).held():
                stream.begin_capture()
                try:
                    outputs = self._kernel(*arguments)
                finally:
                    graph = stream.end_capture()
        return _Captured(graph, [arguments[at] for at in self._on_gpu], outputs, uploads)
