"""PyTorch as a provider, on any of its devices."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec

from arrayort.eps import ArrayProvider, EpFactory, Node, OrtEpDevice, OrtHardwareDevice, OrtMemoryInfo
from arrayort.eps.engines import exclusion, warn_of_unknown


class TorchProvider(ArrayProvider):
    def __init__(self, options: Mapping[str, str]) -> None:
        from arrayort.plugins.torch_module import TorchModule  # PyTorch takes seconds to import.

        warn_of_unknown("PyTorch", options, "device")
        super().__init__(TorchModule(options.get("device", "cpu")))
        self._options = options

    def refusal(self, node: Node) -> str | None:
        return exclusion(node, self._options) or super().refusal(node)


class TorchFactory(EpFactory):
    name, vendor, contract_version = "TorchExecutionProvider", "arrayort", 2

    def get_supported_devices(self, hardware_devices: Sequence[OrtHardwareDevice]) -> list[OrtEpDevice]:
        """One memory, which stands for whichever device the option `device` names."""
        return [OrtEpDevice(hardware_devices[0], OrtMemoryInfo("Torch"))]

    def unavailable_reason(self) -> str | None:
        lacking = [name.replace("_", "-") for name in ("torch", "array_api_compat") if not find_spec(name)]
        return f"it needs packages that are not installed: pip install {' '.join(lacking)}" if lacking else None

    def create_provider(self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]) -> TorchProvider:
        return TorchProvider(options)


def create_ep_factories(registration_name: str) -> list[EpFactory]:
    return [TorchFactory()]
