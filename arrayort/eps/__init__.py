"""All that an execution provider is written against: see docs/providers.md."""

from typing import TYPE_CHECKING, Any

from arrayort.array.host import NumPyModule
from arrayort.array.protocol import ArrayModule
from arrayort.eps.contract import CONTRACT_VERSION, Claim, EpFactory, ExecutionProvider, Offer, Span
from arrayort.eps.definitions import ArrayProvider, claim_definition, definition_kernel, group_kernel
from arrayort.eps.devices import HOST_DEVICE, HOST_MEMORY, OrtEpDevice, OrtMemoryInfo
from arrayort.eps.engines import EngineProvider
from arrayort.eps.hardware import OrtHardwareDevice, OrtHardwareDeviceType
from arrayort.graph.ir import DataLayout, Node, Value
from arrayort.interruption import stop_if_terminated
from arrayort.ops.registry import Kernel, Kind

if TYPE_CHECKING:
    from arrayort.array.standard import ArrayApiModule

__all__ = [
    "CONTRACT_VERSION",
    "HOST_DEVICE",
    "HOST_MEMORY",
    "ArrayApiModule",
    "ArrayModule",
    "ArrayProvider",
    "Claim",
    "DataLayout",
    "EngineProvider",
    "EpFactory",
    "ExecutionProvider",
    "Kernel",
    "Kind",
    "Node",
    "NumPyModule",
    "Offer",
    "OrtEpDevice",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemoryInfo",
    "Span",
    "Value",
    "claim_definition",
    "definition_kernel",
    "group_kernel",
    "stop_if_terminated",
]


def __getattr__(name: str) -> Any:
    if name != "ArrayApiModule":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from arrayort.array.standard import ArrayApiModule  # Only some plugins need it.

    return ArrayApiModule
