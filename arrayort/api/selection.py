"""Choosing devices by a policy."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TypeAlias

from arrayort.eps.devices import CPU, OrtEpDevice
from arrayort.eps.hardware import OrtHardwareDeviceType
from arrayort.eps.registry import all_registered, get_ep_devices
from arrayort.errors import Fail, blaming


class OrtExecutionProviderDevicePolicy(IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


# Takes the devices, the model's metadata, the runtime's metadata and the most devices that it may return.
Delegate: TypeAlias = Callable[[list[OrtEpDevice], dict[str, str], dict[str, str], int], Sequence[OrtEpDevice]]

_MOST_SELECTED = 8
_ACCELERATOR = {
    OrtExecutionProviderDevicePolicy.PREFER_GPU: OrtHardwareDeviceType.GPU,
    OrtExecutionProviderDevicePolicy.MAX_PERFORMANCE: OrtHardwareDeviceType.GPU,
    OrtExecutionProviderDevicePolicy.PREFER_NPU: OrtHardwareDeviceType.NPU,
    OrtExecutionProviderDevicePolicy.MAX_EFFICIENCY: OrtHardwareDeviceType.NPU,
    OrtExecutionProviderDevicePolicy.MIN_OVERALL_POWER: OrtHardwareDeviceType.NPU,
}


def selected_devices(
    policy: OrtExecutionProviderDevicePolicy | Delegate, model_metadata: dict[str, str]
) -> list[OrtEpDevice]:
    """Devices in order of priority. A named policy picks one accelerator of its kind, then one plugin for the CPU."""
    if callable(policy):
        devices = get_ep_devices()
        with blaming("the provider selection delegate"):
            chosen = list(policy(list(devices), model_metadata, {}, _MOST_SELECTED))
            if not 0 < len(chosen) <= _MOST_SELECTED or any(device not in devices for device in chosen):
                raise Fail(f"it must return 1 to {_MOST_SELECTED} of the devices that it is given, not {chosen!r}")
        return chosen
    usable = [d for found in all_registered() if found.can_run for d in found.real_devices if d.ep_name != CPU]
    usable.sort(key=lambda device: device.ep_vendor != device.device.vendor)  # A maker knows its hardware best.
    kinds = (_ACCELERATOR.get(policy), OrtHardwareDeviceType.CPU)
    return [device for kind in kinds for device in [d for d in usable if d.device.type == kind][:1]]
