"""One session on one GPU."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from arrayort.array.protocol import Array
from arrayort.eps import HOST_MEMORY, Claim, ExecutionProvider, Offer, OrtEpDevice
from arrayort.eps.cuda.claims import claims
from arrayort.eps.cuda.compiler import CudaCompiler
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.memory import extent_of
from arrayort.eps.cuda.options import parsed
from arrayort.errors import InvalidArgument

_DLPACK_DEVICES = (2, 13)  # CUDA's memory, and its managed memory.
# The optimiser's rules that would only undo what a kernel here is for.
_UNWANTED_REWRITES = ("dequantized_weights", "widened_packed_product")


class CudaProvider(ExecutionProvider):
    """It computes on the GPU that `device_id` names, and can copy from and to its others."""

    def __init__(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> None:
        self._options = parsed(options)
        self._devices = {device.memory.device_id: device for device in devices}
        if (number := self._options.device_id) not in self._devices:
            raise InvalidArgument(f"there is no GPU with device_id {number}; the session has {list(self._devices)}")
        self._device = self._devices[number]
        self._gpus: dict[int, Gpu] = {}
        self.wanted_rewrites = ("JoinedProducts",) if self._options.tuned else ()
        if not self._device.device.is_virtual:
            import cupy

            self._cupy = cupy
            self._gpus[number] = Gpu(cupy, self._options)
        self._compiler: CudaCompiler | None = CudaCompiler(self._gpus.get(number), self._options)

    def _gpu(self, device: OrtEpDevice) -> Gpu:
        number = device.memory.device_id
        if number not in self._gpus:
            self._gpus[number] = Gpu(self._cupy, self._options._replace(device_id=number, user_compute_stream=0))
        return self._gpus[number]

    @property
    def unwanted_rewrites(self) -> Sequence[str]:
        return _UNWANTED_REWRITES if self._options.tuned else ()

    def capability(self, offer: Offer) -> Iterator[Claim]:
        assert self._compiler is not None
        return claims(offer, self._compiler, self._device, self._options)

    def byte_bounds(self, tensor: Any) -> tuple[int, int] | None:
        before, size = (0, tensor.nbytes) if tensor.flags.c_contiguous else extent_of(tensor)
        start = tensor.data.ptr - before
        return start, start + size

    def run_scope(self) -> AbstractContextManager[object]:
        return nullcontext() if self._device.device.is_virtual else self._gpu(self._device).running()

    def copy(self, tensor: Any, source: OrtEpDevice, target: OrtEpDevice) -> Any:
        if source.memory == HOST_MEMORY:
            return self._uploaded(tensor, target)
        with self._gpu(source).running():
            if source.memory == target.memory:
                return tensor.copy()
            on_host = tensor.get()
        # Between GPUs too, where a direct copy would have to be ordered on two streams.
        return on_host if target.memory == HOST_MEMORY else self._uploaded(on_host, target)

    def _uploaded(self, values: Array, target: OrtEpDevice) -> Any:
        gpu = self._gpu(target)
        with gpu.running():
            return gpu.memory.upload(values)

    def adopt(self, feed: Any) -> tuple[Any, OrtEpDevice] | None:
        """CuPy orders its current stream after the feed's own, and a run waits for that one."""
        if self._device.device.is_virtual:
            return None
        cupy = self._cupy
        if isinstance(feed, cupy.ndarray):
            tensor = feed
        elif hasattr(feed, "__dlpack_device__") and (place := feed.__dlpack_device__())[0] in _DLPACK_DEVICES:
            with cupy.cuda.Device(place[1]):
                tensor = cupy.from_dlpack(feed)
        elif hasattr(feed, "__cuda_array_interface__"):
            with cupy.cuda.Device(self._options.device_id):
                tensor = cupy.asarray(feed)
        else:
            return None
        return (tensor, self._devices[tensor.device.id]) if tensor.device.id in self._devices else None

    def synchronize(self) -> None:
        for gpu in list(self._gpus.values()):
            gpu.synchronize()

    def close(self) -> None:
        self._compiler = None
        while self._gpus:
            self._gpus.popitem()[1].close()
