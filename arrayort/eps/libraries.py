"""Loading a provider library, and asking its factories what they have."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from arrayort.eps.contract import CONTRACT_VERSION, EpFactory
from arrayort.eps.devices import OrtEpDevice, OrtMemoryInfo
from arrayort.eps.hardware import OrtHardwareDevice, OrtHardwareDeviceType, discovered_hardware
from arrayort.eps.importing import imported
from arrayort.errors import Fail

ALLOW_VIRTUAL = "allow_virtual_devices"


@dataclass(frozen=True, eq=False)
class Registered:
    """A factory, with what it declared at registration."""

    library: str  # Its registration name.
    factory: EpFactory
    devices: tuple[OrtEpDevice, ...]
    unavailable_reason: str | None

    @property
    def real_devices(self) -> tuple[OrtEpDevice, ...]:
        return tuple(device for device in self.devices if not device.device.is_virtual)

    @property
    def can_run(self) -> bool:
        return self.unavailable_reason is None and (bool(self.real_devices) or not self.devices)


def load_library(name: str, path: str | os.PathLike[str], options: Mapping[str, str]) -> list[Registered]:
    create = getattr(imported(path), "create_ep_factories", None)
    if create is None:
        raise Fail("it does not define create_ep_factories(registration_name)")
    created = create(name)
    factories = list(created) if isinstance(created, Iterable) else [created]
    if not factories:
        raise Fail("create_ep_factories returned no factory")
    for factory in factories:
        _check(factory)
    if repeated := [each for each, times in Counter(factory.name for factory in factories).items() if times > 1]:
        raise Fail(f"several of its factories have the name {repeated[0]}")
    defaults = {ALLOW_VIRTUAL: "1"} if name.endswith(".virtual") else {}
    for factory in factories:
        factory.set_environment_options({**defaults, **options})
    return [_registered(name, factory) for factory in factories]


def _check(factory: object) -> None:
    if not isinstance(factory, EpFactory):
        raise Fail(f"create_ep_factories must return instances of arrayort.eps.EpFactory, not {factory!r}")
    if not isinstance(name := getattr(factory, "name", None), str) or not name:
        raise Fail(f"its factory {type(factory).__name__} needs a `name`, which is a string")
    if not isinstance(factory.contract_version, int):
        raise Fail(f"the contract_version of {name} must be an integer, not {factory.contract_version!r}")
    if factory.contract_version > CONTRACT_VERSION:
        raise Fail(
            f"{name} needs version {factory.contract_version} of the provider contract, "
            f"but this arrayort has version {CONTRACT_VERSION}; upgrade arrayort"
        )


def _registered(library: str, factory: EpFactory) -> Registered:
    devices, listed = [], factory.get_supported_devices(list(discovered_hardware()))
    if not isinstance(listed, Iterable):
        raise Fail(f"get_supported_devices of {factory.name} must return a list of devices, not {listed!r}")
    for entry in listed:
        device = OrtEpDevice(entry) if isinstance(entry, OrtHardwareDevice) else entry
        if not isinstance(device, OrtEpDevice):
            raise Fail(f"{factory.name} listed {entry!r}, which is neither an OrtEpDevice nor an OrtHardwareDevice")
        if not isinstance(device.device, OrtHardwareDevice) or not isinstance(device.memory, OrtMemoryInfo):
            raise Fail(f"{factory.name} listed {device}; write OrtEpDevice(OrtHardwareDevice(...), OrtMemoryInfo(...))")
        if not isinstance(device.device.type, OrtHardwareDeviceType):
            raise Fail(f"{factory.name} listed {device.device}, whose type must be an OrtHardwareDeviceType")
        devices.append(replace(device, ep_name=factory.name, ep_vendor=factory.vendor))
    return Registered(library, factory, tuple(devices), factory.unavailable_reason())
