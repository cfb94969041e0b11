"""The process's provider libraries. Built-in and installed ones are loaded only when something needs them."""

import gc
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from weakref import WeakSet

from arrayort.eps.contract import ExecutionProvider
from arrayort.eps.devices import CPU, HOST_DEVICE, OrtEpDevice
from arrayort.eps.hardware import OrtHardwareDevice, discovered_hardware
from arrayort.eps.libraries import Registered, load_library
from arrayort.errors import ERRORS, EPFail, Fail, blaming, message_of
from arrayort.graph.ir import DataLayout

ENTRY_POINT_GROUP = "arrayort.providers"
BUILT_IN = {CPU: "arrayort.eps.cpu", "CUDAExecutionProvider": "arrayort.eps.cuda"}
# Shipped with arrayort, but loaded only by name: many programs open a session on every provider that is listed.
OPTIONAL = {
    "TorchExecutionProvider": "arrayort.plugins.pytorch",
    "OpenVINOExecutionProvider": "arrayort.plugins.openvino",
    "OrtExecutionProvider": "arrayort.plugins.ort",
}


@dataclass(frozen=True, eq=False)
class ActiveProvider:
    """A provider in a session. Until it is closed or dropped, its library cannot be unregistered."""

    registered: Registered
    provider: ExecutionProvider
    devices: tuple[OrtEpDevice, ...]
    options: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.registered.factory.name

    @property
    def is_plugin(self) -> bool:
        """A plugin's results are checked, and it is asked about the parts of a fused node and undefined operators."""
        return self.name not in BUILT_IN

    @property
    def default_device(self) -> OrtEpDevice:
        return self.devices[0] if self.devices else HOST_DEVICE

    def close(self) -> None:
        _active.discard(self)
        self.provider.close()


_libraries: dict[str, list[Registered]] = {}  # Those that the user registered. Replaced, never edited, for readers.
_active: WeakSet[ActiveProvider] = WeakSet()
_changing = threading.RLock()


def register_execution_provider_library(
    name: str, path: str | os.PathLike[str], options: Mapping[str, object] | None = None
) -> None:
    """Runs the library at `path`, which is a .py file, a package folder or a module name, and adds its providers."""
    global _libraries
    if not (isinstance(name, str) and isinstance(path, str | os.PathLike) and isinstance(options, Mapping | None)):
        raise TypeError(f"expected a name, a path and a dict of options, not {name!r}, {path!r} and {options!r}")
    with _changing, blaming(f"cannot register the provider library '{name}' from {os.fspath(path)}"):
        if name in _libraries:
            raise Fail("a library is already registered under that name")
        switched = {key: int(value) if isinstance(value, bool) else value for key, value in (options or {}).items()}
        _libraries = {**_libraries, name: _third_party(name, path, as_strings(switched))}


def unregister_execution_provider_library(name: str) -> None:
    global _libraries
    with _changing, blaming(f"cannot unregister the provider library '{name}'"):
        if name not in _libraries:
            raise Fail(f"it is not registered; these are: {list(_libraries)}")
        gc.collect()  # A dropped session may be waiting in a cycle.
        if users := sorted({active.name for active in _active if active.registered in _libraries[name]}):
            raise Fail(f"{', '.join(users)} is in use by a session; close or delete the session first")
        _libraries = {other: found for other, found in _libraries.items() if other != name}


def as_strings(options: Mapping[str, object]) -> dict[str, str]:
    return {str(key): str(value) for key, value in options.items()}


def _third_party(name: str, path: str | os.PathLike[str], options: Mapping[str, str]) -> list[Registered]:
    found = load_library(name, path, options)
    if any(registered.factory.name == CPU for registered in found):
        raise Fail(f"{CPU} cannot be replaced")
    return found


@cache
def _built_in(name: str) -> list[Registered]:
    return load_library(name, (BUILT_IN | OPTIONAL)[name], {})


@cache
def _installed() -> list[Registered]:
    from importlib.metadata import entry_points  # Slow to import.

    found = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            with blaming(f"cannot load the installed provider library '{entry.name}' from {entry.module}"):
                found += _third_party(entry.name, entry.module, {})
        except ERRORS as error:  # One broken package must not take the others with it.
            warnings.warn(message_of(error), stacklevel=2)
    return found


def all_registered() -> list[Registered]:
    """The built-in providers, then the installed ones, then the user's in order of registration."""
    built_in = [registered for name in BUILT_IN for registered in _built_in(name)]
    return [*built_in, *_installed(), *(registered for found in _libraries.values() for registered in found)]


def find_registered(name: str) -> Registered | None:
    """Of several libraries with a provider of this name, the latest that can run wins, or else the latest."""

    def candidates() -> Iterator[Registered]:
        for found in reversed(_libraries.values()):
            yield from found
        if name not in BUILT_IN:
            yield from _installed()
        if name in BUILT_IN or name in OPTIONAL:
            yield from _built_in(name)

    latest = None
    for registered in (registered for registered in candidates() if registered.factory.name == name):
        if registered.can_run:
            return registered
        latest = latest or registered
    return latest


def full_name(name: str) -> str:
    """A plugin's provider also goes by its name without the suffix, in any case, or by its library's if it is alone."""
    if name in BUILT_IN or find_registered(name) is not None:
        return name
    plugins = [*_installed(), *(registered for found in _libraries.values() for registered in found)]
    by_stem = {each.factory.name for each in plugins if _stem(each.factory.name) == _stem(name)}
    by_library = {each.factory.name for each in plugins if each.library == name}
    optional = {each for each in OPTIONAL if _stem(each) == _stem(name)}
    return next((names.pop() for names in (by_stem, by_library, optional) if len(names) == 1), name)


def _stem(name: str) -> str:
    return name.lower().removesuffix("executionprovider")


def activate(
    registered: Registered, devices: Sequence[OrtEpDevice], options: Mapping[str, str], of_session: Mapping[str, str]
) -> ActiveProvider:
    """The provider also gets the session's settings `of_session`, but they do not count as its options."""
    settings = {**(devices[0].ep_options if devices else {}), **options}
    with blaming(f"cannot create {registered.factory.name}"):
        provider = registered.factory.create_provider(list(devices), {**of_session, **settings})
        if not isinstance(provider, ExecutionProvider):
            raise EPFail(f"create_provider must return an arrayort.eps.ExecutionProvider, not {provider!r}")
        if not isinstance(layout := provider.preferred_layout, DataLayout):
            raise EPFail(f"its preferred_layout must be an arrayort.DataLayout, not {layout!r}")
    active = ActiveProvider(registered, provider, tuple(devices), settings)
    with _changing:
        _active.add(active)
    return active


def get_ep_devices() -> list[OrtEpDevice]:
    """Every device of every provider, the CPU's first."""
    return [device for registered in all_registered() for device in registered.devices]


def get_hardware_devices() -> list[OrtHardwareDevice]:
    """What the machine has, and what providers have added to that."""
    everything = [*discovered_hardware(), *(device.device for device in get_ep_devices())]
    # A provider may know more of a card than the bus does.
    return list({device.metadata.get("pci_bus_id", device): device for device in everything}.values())
