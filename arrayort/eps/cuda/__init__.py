"""The CUDA provider's library. It imports CuPy only to list the GPUs, and its kernels only for a session."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from arrayort.eps import (
    EpFactory,
    ExecutionProvider,
    OrtEpDevice,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
)

_NVIDIA_GPU = OrtHardwareDevice(OrtHardwareDeviceType.GPU, "NVIDIA", 0x10DE)
_INSTALLING = 'in a clone of arrayort, run pip install ".[cuda]" for CUDA 12 or pip install ".[cuda13]" for CUDA 13'
_DRIVING = (
    "check that nvidia-smi lists one, that CUDA_VISIBLE_DEVICES does not hide it, and that the driver is new enough"
)


class CudaFactory(EpFactory):
    name, vendor = "CUDAExecutionProvider", "arrayort"

    def __init__(self) -> None:
        self._is_virtual = False
        self._unavailable_reason: str | None = None

    def set_environment_options(self, options: Mapping[str, str]) -> None:
        self._is_virtual = options.get("allow_virtual_devices") == "1"

    def get_supported_devices(self, hardware_devices: Sequence[OrtHardwareDevice]) -> list[OrtEpDevice]:
        if self._is_virtual:
            return [_device(replace(_NVIDIA_GPU, metadata={"name": "virtual GPU", "is_virtual": "1"}), 0)]
        try:
            import cupy
        except ImportError as error:
            self._unavailable_reason = f"CuPy cannot be imported ({error}): {_INSTALLING}"
            return []
        runtime = cupy.cuda.runtime
        try:
            found = [runtime.getDeviceProperties(number) for number in range(runtime.getDeviceCount())]
        except runtime.CUDARuntimeError as error:
            self._unavailable_reason = f"CuPy finds no usable GPU ({error}): {_DRIVING}"
            return []
        return [_device(_hardware(properties, hardware_devices), number) for number, properties in enumerate(found)]

    def unavailable_reason(self) -> str | None:
        return self._unavailable_reason

    def create_provider(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> ExecutionProvider:
        from arrayort.eps.cuda.provider import CudaProvider

        return CudaProvider(devices, options)


def _hardware(properties: Mapping[str, Any], discovered: Sequence[OrtHardwareDevice]) -> OrtHardwareDevice:
    """CUDA tells the slot, and only the bus tells the product's number."""
    slot = "{pciDomainID:04x}:{pciBusID:02x}:{pciDeviceID:02x}.0".format_map(properties)
    on_bus = next((device for device in discovered if device.metadata.get("pci_bus_id") == slot), _NVIDIA_GPU)
    metadata = {
        "pci_bus_id": slot,
        "name": properties["name"].decode(),
        "compute_capability": "{major}.{minor}".format_map(properties),
        "memory_bytes": str(properties["totalGlobalMem"]),
    }
    return replace(on_bus, metadata=metadata)


def _device(hardware: OrtHardwareDevice, number: int) -> OrtEpDevice:
    return OrtEpDevice(hardware, OrtMemoryInfo("Cuda", device_id=number), ep_options={"device_id": str(number)})


def create_ep_factories(registration_name: str) -> list[EpFactory]:
    return [CudaFactory()]
