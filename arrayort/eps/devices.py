"""Where a provider computes, and where it keeps values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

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
        return self.memory if memory_type == OrtDeviceMemoryType.DEFAULT else HOST_MEMORY


HOST_DEVICE = OrtEpDevice(processor(), HOST_MEMORY, {"version": __version__}, ep_name=CPU, ep_vendor="arrayort")
