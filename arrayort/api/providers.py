"""From the user's list of providers to provider objects."""

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeAlias

from arrayort.eps.devices import CPU, OrtEpDevice
from arrayort.eps.hardware import OrtHardwareDeviceType
from arrayort.eps.libraries import Registered
from arrayort.eps.registry import ActiveProvider, activate, all_registered, as_strings, find_registered, full_name
from arrayort.errors import Fail, InvalidArgument

ProviderOptions: TypeAlias = Mapping[Any, Any]
ProviderList: TypeAlias = Sequence[str | tuple[str, ProviderOptions]]

NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"
DEFAULT_PROVIDERS_VARIABLE = "ARRAYORT_PROVIDERS"
PEER = "onnxruntime"  # The name for ONNX Runtime itself among the providers of a comparison.
# Providers that only ONNX Runtime's builds may have. Programs list them ahead of the CPU, and expect a missing provider
# to be skipped.
_ELSEWHERE = frozenset(
    f"{name}ExecutionProvider"
    for name in (
        *("Azure", "CANN", "CUDA", "CoreML", "Dml", "Dnnl", "Js", "MIGraphX", "Nnapi", "OpenVINO", "QNN", "Rknpu"),
        *("Tensorrt", "VSINPU", "VitisAI", "WebGpu", "WebNN", "Xnnpack"),
    )
)


class Request(NamedTuple):
    """A provider that the user asks for. Empty `devices` means all its real devices, or else its virtual devices."""

    name: str
    options: Mapping[str, str] = {}
    devices: tuple[OrtEpDevice, ...] = ()


_SHORT_NAMES = {"cpu": Request(CPU), "numpy": Request(CPU, {"native": "0"}), "cuda": Request("CUDAExecutionProvider")}


def request_named(text: str) -> Request:
    """From NAME or NAME:KEY=VALUE:KEY=VALUE, as a shell takes it. A name is `cpu`, `numpy`, `cuda`, or a plugin's."""
    name, *settings = text.split(":")
    if not all("=" in setting for setting in settings):
        raise InvalidArgument(f"a provider's options are written NAME:KEY=VALUE, not {text!r}")
    request = _SHORT_NAMES.get(name.lower()) or Request(name if name == PEER else full_name(name))
    return request._replace(options={**request.options, **dict(setting.split("=", 1) for setting in settings)})


def default_provider_names() -> list[str]:
    return os.environ.get(DEFAULT_PROVIDERS_VARIABLE, "").replace(",", " ").split()


def default_requests() -> list[Request]:
    requests = [request_named(name) for name in default_provider_names() if name != PEER]
    return [request for at, request in enumerate(requests) if all(request.name != r.name for r in requests[:at])]


def _cpu_last(found: Sequence[Registered]) -> list[str]:
    return sorted(dict.fromkeys(registered.factory.name for registered in found), key=CPU.__eq__)


def get_available_providers() -> list[str]:
    """The providers that can run here, with the CPU's last."""
    return _cpu_last([registered for registered in all_registered() if registered.can_run])


def get_all_providers() -> list[str]:
    """The providers that are built in or registered, whether or not they can run here."""
    return _cpu_last(all_registered())


def get_device() -> str:
    """Either "GPU", if a provider can run on one, or "CPU"."""
    kinds = {device.device.type for found in all_registered() if found.can_run for device in found.real_devices}
    return "GPU" if OrtHardwareDeviceType.GPU in kinds else "CPU"


def requested_providers(
    providers: ProviderList | None, provider_options: Sequence[ProviderOptions] | None, *, fallback: bool
) -> list[Request]:
    """In order of priority, from any of the forms that `InferenceSession` takes."""
    try:
        entries = [] if providers is None else _entries(providers, provider_options)
    except ValueError as error:
        if not fallback:
            raise
        warnings.warn(f"{error}; using {CPU}", stacklevel=3)
        return []
    requested: dict[str, Request] = {}
    for name, options in entries:
        if name in requested:
            warnings.warn(f"Duplicate provider '{name}' encountered, ignoring.", stacklevel=3)
        requested.setdefault(name, Request(name, as_strings(options)))
    return list(requested.values())


def _entries(providers: object, provider_options: object) -> list[tuple[str, ProviderOptions]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise ValueError(f"providers must be a list of names or (name, options) pairs, not {providers!r}")
    if provider_options:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(providers):
            raise ValueError(f"provider_options must be a list of {len(providers)} dicts, not {provider_options!r}")
        providers = list(zip(providers, provider_options, strict=True))
    return list(map(_entry, providers))


def _entry(provider: object) -> tuple[str, ProviderOptions]:
    match provider:
        case str(name):
            return name, {}
        case (str(name), Mapping() as options):
            return name, options
    raise ValueError(f"a provider must be a name, or a name with a dict of options, not {provider!r}")


def requests_for(devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> list[Request]:
    """One request for each provider that `devices` belong to."""
    names = dict.fromkeys(device.ep_name for device in devices)
    return [Request(name, options, tuple(d for d in devices if d.ep_name == name)) for name in names]


def create_providers(
    requests: Sequence[Request],
    *,
    threads: int,
    cpu_settings: Mapping[str, str],
    deterministic: bool,
    fallback: bool,
    cpu_forbidden: bool,
) -> list[ActiveProvider]:
    """Creates the requested providers that are available. The CPU provider is always among them."""
    if all(request.name != CPU for request in requests):
        requests = [*requests, Request(CPU)]
    elif cpu_forbidden:
        raise InvalidArgument(f"{CPU} is listed as a provider, but {NO_CPU_FALLBACK} forbids it")
    available = []
    for request in requests:
        registered = _registered(request)
        if registered is not None and registered.unavailable_reason is None:
            available.append((request, registered))
            continue
        message = f"Specified provider '{request.name}' is not in available provider names: {get_available_providers()}"
        if registered is not None:
            message += f". {registered.unavailable_reason}"
        if cpu_forbidden:
            raise Fail(f"{message}. The CPU cannot stand in, as {NO_CPU_FALLBACK} forbids it")
        if not fallback and registered is None and request.name not in _ELSEWHERE:
            raise RuntimeError(message)
        warnings.warn(message, stacklevel=4)
    providers, shared = [], {"intra_op_num_threads": str(threads)} if threads else {}
    if deterministic:
        shared["use_deterministic_compute"] = "1"
    with ExitStack() as on_failure:
        for request, registered in available:
            devices = request.devices or registered.real_devices or registered.devices
            of_session = {**shared, **cpu_settings} if request.name == CPU else shared
            providers.append(activate(registered, devices, request.options, of_session))
            on_failure.callback(providers[-1].close)
        on_failure.pop_all()
    return providers


def _registered(request: Request) -> Registered | None:
    if not request.devices:
        return find_registered(request.name)
    for registered in reversed(all_registered()):
        if all(device in registered.devices for device in request.devices):
            return registered
    raise InvalidArgument(f"no registered library has these devices of {request.name}; see get_ep_devices()")
