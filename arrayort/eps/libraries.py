"""Loading a provider library, and asking its factories what they have."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from types import ModuleType

from arrayort.eps.contract import CONTRACT_VERSION, EpFactory
from arrayort.eps.devices import OrtEpDevice
from arrayort.eps.hardware import OrtHardwareDevice, discovered_hardware
from arrayort.errors import Fail

ALLOW_VIRTUAL = "allow_virtual_devices"
_numbers = count()


@dataclass(frozen=True, eq=False)
class Registered:
    """A factory, with what it declared at registration."""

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
    create = getattr(_imported(path), "create_ep_factories", None)
    if create is None:
        raise Fail("it does not define create_ep_factories(registration_name)")
    created = create(name)
    factories = [created] if isinstance(created, EpFactory) else list(created)
    if not factories:
        raise Fail("create_ep_factories returned no factory")
    defaults = {ALLOW_VIRTUAL: "1"} if name.endswith(".virtual") else {}
    for factory in factories:
        _check(factory)
        factory.set_environment_options({**defaults, **options})
    return list(map(_registered, factories))


def _imported(path: str | os.PathLike[str]) -> ModuleType:
    source = Path(path) / "__init__.py" if Path(path).is_dir() else Path(path)
    if source.is_file():
        return _executed(source.resolve())
    if isinstance(path, str) and not path.endswith(".py") and all(map(str.isidentifier, path.split("."))):
        return importlib.import_module(path)
    raise Fail(f"there is no file {source}")


def _executed(source: Path) -> ModuleType:
    """Afresh and under a name of its own, so that an edited file is read again and hides no installed module."""
    spec = importlib.util.spec_from_file_location(f"_arrayort_provider_{next(_numbers)}", source)
    if source.suffix != ".py" or spec is None:
        raise Fail("a library is a .py file, a package folder or a module name")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        # Not through the loader, whose cached bytecode hides an edit that is made within a second.
        exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module


def _check(factory: object) -> None:
    if not isinstance(factory, EpFactory):
        raise Fail(f"create_ep_factories must return instances of arrayort.eps.EpFactory, not {factory!r}")
    if not isinstance(name := getattr(factory, "name", None), str) or not name:
        raise Fail(f"its factory {type(factory).__name__} needs a `name`, which is a string")
    if factory.contract_version > CONTRACT_VERSION:
        raise Fail(
            f"{name} needs version {factory.contract_version} of the provider contract, "
            f"but this arrayort has version {CONTRACT_VERSION}; upgrade arrayort"
        )


def _registered(factory: EpFactory) -> Registered:
    devices = []
    for entry in factory.get_supported_devices(list(discovered_hardware())):
        device = OrtEpDevice(entry) if isinstance(entry, OrtHardwareDevice) else entry
        if not isinstance(device, OrtEpDevice):
            raise Fail(f"{factory.name} listed {entry!r}, which is neither an OrtEpDevice nor an OrtHardwareDevice")
        devices.append(replace(device, ep_name=factory.name, ep_vendor=factory.vendor))
    return Registered(factory, tuple(devices), factory.unavailable_reason())
