"""One session on one GPU."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from arrayort.eps import HOST_DEVICE, HOST_MEMORY, Claim, DataLayout, ExecutionProvider, Offer, OrtEpDevice
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.options import parsed
from arrayort.eps.cuda.steps import Step, planned_steps
from arrayort.errors import InvalidArgument
from arrayort.ops.protocol import Array

_DLPACK_DEVICES = (2, 13)  # CUDA's memory, and its managed memory.
# Operators that gain from channels coming last, and those that only need them first again.
_CHANNELS_LAST = {
    **dict.fromkeys(("Conv", "AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool"), True),
    **dict.fromkeys(("ConvTranspose", "DepthToSpace", "SpaceToDepth", "GridSample", "LRN", "Resize"), False),
}


class CudaProvider(ExecutionProvider):
    """It computes on the GPU that `device_id` names, and can copy from and to its others."""

    def __init__(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> None:
        self._options = parsed(options)
        self._devices = {device.memory.device_id: device for device in devices}
        self._device = self._numbered(self._options.device_id)
        self._gpus: dict[int, Gpu] = {}
        self.preferred_layout = DataLayout.NHWC if self._options.prefer_nhwc else DataLayout.NCHW
        if not self._device.device.is_virtual:
            import cupy

            self._cupy = cupy
            self._gpus[self._options.device_id] = Gpu(cupy, self._options)

    def _numbered(self, number: int) -> OrtEpDevice:
        if number not in self._devices:
            raise InvalidArgument(f"there is no GPU with device_id {number}; the session has {list(self._devices)}")
        return self._devices[number]

    def _gpu(self, device: OrtEpDevice) -> Gpu:
        number = device.memory.device_id
        if number not in self._gpus:
            self._gpus[number] = Gpu(self._cupy, self._options._replace(device_id=number, user_compute_stream=0))
        return self._gpus[number]

    def capability(self, offer: Offer) -> Iterator[Claim]:
        return map(self._claim, planned_steps(offer, self._options))

    def _claim(self, step: Step) -> Claim:
        def compiled() -> Any:
            return step.compile(self._gpu(self._device))

        on_host = dict.fromkeys(step.host_inputs, HOST_DEVICE)
        return Claim(step.nodes, step.inputs, step.outputs, compiled, step.names, self._device, on_host)

    def should_convert_data_layout_for_op(self, domain: str, op_type: str, target_layout: DataLayout) -> bool | None:
        return None if domain else _CHANNELS_LAST.get(op_type)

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
        kind, number = feed.__dlpack_device__() if hasattr(feed, "__dlpack_device__") else (None, 0)
        if kind not in _DLPACK_DEVICES or self._device.device.is_virtual:
            return None
        device = self._numbered(number)
        if isinstance(feed, self._cupy.ndarray):
            return feed, device
        # The feed's own stream is now ahead of CuPy's current one, which a run waits for.
        with self._cupy.cuda.Device(number):
            return self._cupy.from_dlpack(feed), device

    def close(self) -> None:
        while self._gpus:
            self._gpus.popitem()[1].close()
