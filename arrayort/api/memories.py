"""Providers' memories, as OrtValues use them. They belong to no session, since a value may outlive its session."""

import weakref
from collections.abc import Iterable
from typing import Any

from arrayort.eps.devices import HOST_DEVICE, HOST_MEMORY, OrtEpDevice
from arrayort.eps.hardware import OrtDeviceVendorId, OrtHardwareDeviceType
from arrayort.eps.registry import activate, all_registered
from arrayort.errors import blaming

HOST_NAME = HOST_MEMORY.name.lower()
ANY_VENDOR = -1
# ONNX Runtime's names for devices, each with the hardware and the vendor that it stands for.
_HARDWARE = {
    "cann": (OrtHardwareDeviceType.NPU, OrtDeviceVendorId.HUAWEI),
    "cuda": (OrtHardwareDeviceType.GPU, OrtDeviceVendorId.NVIDIA),
    "dml": (OrtHardwareDeviceType.GPU, OrtDeviceVendorId.MICROSOFT),
    "gpu": (OrtHardwareDeviceType.GPU, ANY_VENDOR),
    "npu": (OrtHardwareDeviceType.NPU, ANY_VENDOR),
    "webgpu": (OrtHardwareDeviceType.GPU, OrtDeviceVendorId.NONE),
}


class Memory:
    """One device's memory. Keeps a provider of its own to do the copying, for as long as any value lies there."""

    def __init__(self, device: OrtEpDevice) -> None:
        registered = next(found for found in reversed(all_registered()) if device in found.devices)
        active = activate(registered, [device], {}, {})
        weakref.finalize(self, active.close)
        self.device, self._provider = device, active.provider

    def copy(self, tensor: Any, source: OrtEpDevice, target: OrtEpDevice) -> Any:
        with blaming(f"copying from {source.memory} to {target.memory}"), self._provider.run_scope():
            return self._provider.copy(tensor, source, target)

    def upload(self, array: Any) -> Any:
        return self.copy(array, HOST_DEVICE, self.device)

    def download(self, tensor: Any) -> Any:
        return self.copy(tensor, self.device, HOST_DEVICE)

    def overwrite(self, tensor: Any, new: Any) -> Any:
        """In place if the provider's tensors can be assigned to. Returns the tensor that has the new values."""
        if not hasattr(tensor, "__setitem__"):
            return self.copy(new, self.device, self.device)
        with self._provider.run_scope():
            tensor[...] = new
        return tensor

    def adopt(self, foreign: object) -> Any | None:
        found = self._provider.adopt(foreign)
        return found[0] if found is not None and found[1].memory == self.device.memory else None


_open: weakref.WeakValueDictionary[OrtEpDevice, Memory] = weakref.WeakValueDictionary()


def memory_of(device: OrtEpDevice) -> Memory:
    return _open.get(device) or _open.setdefault(device, Memory(device))


def devices_with_memory() -> list[OrtEpDevice]:
    usable = (device for found in reversed(all_registered()) if found.can_run for device in found.real_devices)
    return [device for device in usable if device.memory != HOST_MEMORY]


def memory_named(
    device_type: str, device_id: int, preferred: Iterable[OrtEpDevice] = (), vendor_id: int = ANY_VENDOR
) -> Memory | None:
    """The named memory, or None for the host's. A memory's own name wins over ONNX Runtime's name for its hardware."""
    if device_type.lower() == HOST_NAME:
        return None
    devices = [*preferred, *devices_with_memory()]
    hardware, implied_vendor = _HARDWARE.get(device_type.lower(), (None, ANY_VENDOR))
    numbered = [device for device in devices if device.memory.device_id == device_id]
    by_name = [device for device in numbered if device.memory.name.lower() == device_type.lower()]
    by_hardware = [device for device in numbered if device.device.type == hardware]
    for candidates, vendor in ((by_name, vendor_id), (by_hardware, implied_vendor if vendor_id < 0 else vendor_id)):
        for device in candidates:
            if vendor < 0 or device.device.vendor_id == vendor:
                return memory_of(device)
    known = sorted({str(device.memory) for device in (HOST_DEVICE, *devices)})
    named = (found for found in all_registered() if found.factory.name.lower().startswith(device_type.lower()))
    reasons = "".join(f". {found.unavailable_reason}" for found in named if found.unavailable_reason)
    wanted = f"{device_type}:{device_id}" + (f" of the vendor {vendor_id:#x}" if vendor_id >= 0 else "")
    raise RuntimeError(f"no available provider has the memory {wanted}; there are {known}{reasons}")
