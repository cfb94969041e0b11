"""The processors and accelerators that this machine has."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from pathlib import Path


class OrtHardwareDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtDeviceVendorId(IntEnum):
    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


@dataclass(frozen=True)
class OrtHardwareDevice:
    """The ids are PCI's, so `device_id` names a product. Two of one product differ in their metadata."""

    type: OrtHardwareDeviceType
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def is_virtual(self) -> bool:
        """Whether it only stands for hardware that is elsewhere."""
        return self.metadata.get("is_virtual") in ("1", True)


_VENDORS = {
    0x1002: "AMD",
    0x1022: "AMD",
    0x106B: "Apple",
    0x10DE: "NVIDIA",
    0x13B5: "Arm",
    0x17CB: "Qualcomm",
    0x8086: "Intel",
}
# By x86's vendor string or Arm's implementer code.
_CPU_VENDOR_IDS = {
    "AuthenticAMD": 0x1022,
    "GenuineIntel": 0x8086,
    "0x41": 0x13B5,
    "0x4e": 0x10DE,
    "0x51": 0x17CB,
    "0x61": 0x106B,
}
# By PCI base class: display controllers and processing accelerators.
_ACCELERATORS = {0x03: OrtHardwareDeviceType.GPU, 0x12: OrtHardwareDeviceType.NPU}


@cache
def processor() -> OrtHardwareDevice:
    listing = Path("/proc/cpuinfo")
    first = listing.read_text(errors="replace").split("\n\n")[0] if listing.exists() else ""
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())}
    vendor_id = _CPU_VENDOR_IDS.get(facts.get("vendor_id") or facts.get("CPU implementer", ""), 0)
    metadata = {"name": facts.get("model name", platform.machine())}
    return OrtHardwareDevice(OrtHardwareDeviceType.CPU, _VENDORS.get(vendor_id, ""), vendor_id, 0, metadata)


def pci_accelerators(bus: Path = Path("/sys/bus/pci/devices")) -> list[OrtHardwareDevice]:
    found = []
    for slot in sorted(file.parent for file in bus.glob("*/class")):
        if kind := _ACCELERATORS.get(int((slot / "class").read_bytes(), 16) >> 16):
            vendor_id, device_id = (int((slot / name).read_bytes(), 16) for name in ("vendor", "device"))
            metadata = {"pci_bus_id": slot.name}
            found.append(OrtHardwareDevice(kind, _VENDORS.get(vendor_id, ""), vendor_id, device_id, metadata))
    return found


@cache
def discovered_hardware() -> tuple[OrtHardwareDevice, ...]:
    """The processor first. Only Linux tells vendors and accelerators."""
    return (processor(), *pci_accelerators())
