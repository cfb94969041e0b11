"""Where a provider computes, and where it keeps values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NoReturn

from arrayort.eps.hardware import OrtHardwareDevice, processor
from arrayort.version import __version__

CPU = "CPUExecutionProvider"


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


@dataclass(frozen=True)
class OrtMemoryInfo:
    """One memory, told from others by its name and `device_id`. Devices that have the same one need no copies."""

    name: str
    allocator_type: OrtAllocatorType = field(default=OrtAllocatorType.ORT_DEVICE_ALLOCATOR, compare=False)
    device_id: int = 0
    mem_type: OrtMemType = field(default=OrtMemType.DEFAULT, compare=False)
    device_vendor_id: int = field(default=0, compare=False, kw_only=True)  # `memory_info()` gives the hardware's.
    device_mem_type = OrtDeviceMemoryType.DEFAULT

    def __post_init__(self) -> None:
        if not isinstance(self.allocator_type, OrtAllocatorType):  # Or OrtMemoryInfo("Npu", 1) would be device 0.
            raise TypeError(
                f"the second argument is an OrtAllocatorType, not {self.allocator_type!r}; "
                "for a device's number write OrtMemoryInfo(name, device_id=number)"
            )

    def __str__(self) -> str:
        return f"{self.name.lower()}:{self.device_id}"


HOST_MEMORY = OrtMemoryInfo("Cpu")  # Its tensors are NumPy arrays.


@dataclass(frozen=True)
class OrtEpDevice:
    """Hardware as one provider uses it. Registration fills in `ep_name` and `ep_vendor`.

    `ep_options` are the provider options that a session on this device starts from.
    """

    device: OrtHardwareDevice
    memory: OrtMemoryInfo = HOST_MEMORY
    ep_metadata: Mapping[str, str] = field(default_factory=dict, hash=False)
    ep_options: Mapping[str, str] = field(default_factory=dict, hash=False)
    ep_name: str = ""
    ep_vendor: str = ""

    def memory_info(self, memory_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT) -> OrtMemoryInfo:
        if memory_type != OrtDeviceMemoryType.DEFAULT or self.memory == HOST_MEMORY:
            return HOST_MEMORY
        return replace(self.memory, device_vendor_id=self.device.vendor_id)

    def create_sync_stream(self) -> NoReturn:
        raise RuntimeError(f"{self.ep_name} has no streams to wait on: a copy or a run has ended when it returns")


HOST_DEVICE = OrtEpDevice(processor(), HOST_MEMORY, {"version": __version__}, ep_name=CPU, ep_vendor="arrayort")
