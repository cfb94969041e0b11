"""One session's use of one GPU, as its kernels see it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from arrayort.eps import ArrayModule, Kernel, Node, definition_kernel
from arrayort.eps.cuda.arrays import CuPyModule
from arrayort.eps.cuda.blas import Blas
from arrayort.eps.cuda.captures import capture_guard
from arrayort.eps.cuda.faults import Faults, Refusal, refuse_index
from arrayort.eps.cuda.memory import Memory
from arrayort.eps.cuda.options import Options

_DEFAULTS = Options()


class Gpu:
    """Kernels are compiled and called within `running`.

    A kernel may be captured in a graph. So it uploads through `xp.asarray`, multiplies through `xp.matmul` or `blas`,
    and keeps no array that it made in a call.
    """

    def __init__(self, cupy: Any, options: Options = _DEFAULTS) -> None:
        self.cupy = cupy
        self._device = cupy.cuda.Device(options.device_id)
        self._lock, self._is_running = threading.RLock(), False
        with self._device:
            self.memory, self.blas = Memory(cupy, options), Blas(cupy, options.use_tf32)
            with self.memory.current():
                self._faults = Faults(cupy)
        self.xp = self._module(None)

    def _module(self, node: Node | None) -> ArrayModule:
        return cast(ArrayModule, CuPyModule(self.cupy, self.memory, self.blas, self._faults, node))

    def definition(self, node: Node) -> Kernel:
        """The operator's one definition on CuPy."""
        return definition_kernel(node, self._module(node))

    def site(self, node: Node, refusal: Refusal = refuse_index) -> int:
        """The number by which the fault flag names `node`. `refusal(index, size)` raises what the definition would."""
        return self._faults.site(node.label, refusal)

    @property
    def fault_flag(self) -> Any:
        """Laid out as `Faults` says. Take it only for a kernel that may write to it."""
        return self._faults.flag

    def raise_fault(self) -> None:
        self._faults.raise_first()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this GPU, its stream and its pool current, for one thread at a time. It may be nested.

        The work comes after what the caller has queued on CuPy's current stream, and has ended on the way out.
        """
        with self._lock, self._device:
            if self._is_running:
                with self.memory.current():
                    yield
                return
            self.memory.stream.wait_event(self.cupy.cuda.get_current_stream().record())
            self._is_running = True
            with self.memory.current():
                try:
                    yield
                finally:
                    self._is_running = False
                    self.memory.stream.synchronize()
                    self.raise_fault()  # Also in place of an error that the bad index led to.

    def synchronize(self) -> None:
        """Waits for all streams of this GPU, also those of other libraries."""
        with self._device, capture_guard(self.cupy).held():
            self._device.synchronize()

    def close(self) -> None:
        """Gives back to the driver all memory that no array holds, and from then on that of each array that goes."""
        with self._lock:
            self.memory.close()
