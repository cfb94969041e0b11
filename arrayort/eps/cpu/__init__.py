"""The CPU provider's library."""

from collections.abc import Mapping, Sequence

from arrayort.eps import HOST_DEVICE, EpFactory, OrtEpDevice, OrtHardwareDevice
from arrayort.eps.cpu.provider import CpuProvider


class CpuFactory(EpFactory):
    name, vendor = HOST_DEVICE.ep_name, HOST_DEVICE.ep_vendor

    def get_supported_devices(self, hardware_devices: Sequence[OrtHardwareDevice]) -> list[OrtEpDevice]:
        return [HOST_DEVICE]

    def create_provider(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> CpuProvider:
        return CpuProvider(options)


def create_ep_factories(registration_name: str) -> list[EpFactory]:
    return [CpuFactory()]
