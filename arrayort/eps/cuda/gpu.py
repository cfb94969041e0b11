"""One session's use of one GPU."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

from arrayort.array.overwriting import plain_tensor
from arrayort.eps import ArrayModule, Kernel, Node, definition_kernel
from arrayort.eps.cuda.arrays import CuPyModule
from arrayort.eps.cuda.blas import Blas
from arrayort.eps.cuda.captures import capture_guard
from arrayort.eps.cuda.faults import Faults
from arrayort.eps.cuda.memory import Memory
from arrayort.eps.cuda.options import Options
from arrayort.eps.cuda.programs import CUBLAS, OPTIONS, PROGRAMS

_DEFAULTS = Options()
_ALREADY_CURRENT = nullcontext()


class _Functions(dict[int, int]):
    """The driver's handle for each program, by its number. NVRTC compiles a program when it is first asked for."""

    def __init__(self, cupy: Any) -> None:
        super().__init__({CUBLAS: 0})
        self._cupy, self._kernels = cupy, list[Any]()

    def __missing__(self, number: int) -> int:
        name, source = PROGRAMS[number]
        self._kernels.append(kernel := self._cupy.RawKernel(source, name, OPTIONS))
        return self.setdefault(number, kernel.kernel.ptr)


class Gpu:
    """Kernels are compiled and called within `running`."""

    def __init__(self, cupy: Any, options: Options = _DEFAULTS) -> None:
        self.cupy, self.functions = cupy, _Functions(cupy)
        self._device = cupy.cuda.Device(options.device_id)
        self._lock = threading.RLock()
        self._runner: int | None = None  # The thread whose run is under way.
        with self._device:
            self.memory, self.blas = Memory(cupy, options), Blas(cupy, options.use_tf32)
            with self.memory.stream, cupy.cuda.using_allocator(self.memory.allocate):
                self.faults = Faults(cupy)
        self.xp = cast(ArrayModule, self.module("a kernel"))

    def module(self, label: str) -> CuPyModule:
        return CuPyModule(self.cupy, self.memory, self.blas, self.faults, label)

    def definition(self, node: Node) -> Kernel:
        """The operator's one definition on CuPy."""
        kernel = definition_kernel(node, cast(ArrayModule, self.module(node.label)))
        return (lambda *inputs: kernel(*map(plain_tensor, inputs))) if node.definition.appends else kernel

    def running(self) -> AbstractContextManager[object]:
        """Makes this GPU, its stream and its pool current, for one thread at a time. It may be nested.

        The work comes after what the caller has queued on CuPy's current stream, and has ended on the way out.
        """
        is_current = self._runner == threading.get_ident() and self.cupy.cuda.get_current_stream() is self.memory.stream
        return _ALREADY_CURRENT if is_current else self._made_current()

    @contextmanager
    def _made_current(self) -> Iterator[None]:
        cuda, memory = self.cupy.cuda, self.memory
        with self._lock, self._device:
            if is_outermost := self._runner is None:
                memory.stream.wait_event(cuda.get_current_stream().record())
                self._runner = threading.get_ident()
            with memory.stream, cuda.using_allocator(memory.allocate):
                try:
                    yield
                finally:
                    if is_outermost:
                        self._runner = None
                        memory.stream.synchronize()
                        self.faults.raise_first()  # Also in place of an error that the bad index led to.

    def synchronize(self) -> None:
        """Waits for all streams of this GPU, also those of other libraries."""
        with self._device, capture_guard(self.cupy).held():
            self._device.synchronize()

    def close(self) -> None:
        """Gives back to the driver all memory that no array holds, and from then on that of each array that goes."""
        with self._lock:
            self.memory.close()
