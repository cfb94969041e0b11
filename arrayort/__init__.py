"""An ONNX runtime written in Python, with ONNX Runtime's API."""

from arrayort import capi, eps, errors
from arrayort.api.assignment import OrtEpAssignedNode, OrtEpAssignedSubgraph
from arrayort.api.io_binding import IOBinding
from arrayort.api.node_arg import NodeArg
from arrayort.api.options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from arrayort.api.ort_value import OrtValue
from arrayort.api.providers import get_all_providers, get_available_providers, get_device
from arrayort.api.selection import OrtExecutionProviderDevicePolicy
from arrayort.api.session import InferenceSession
from arrayort.eps.devices import OrtAllocatorType, OrtDeviceMemoryType, OrtEpDevice, OrtMemoryInfo, OrtMemType
from arrayort.eps.hardware import OrtHardwareDevice, OrtHardwareDeviceType
from arrayort.eps.registry import (
    get_ep_devices,
    get_hardware_devices,
    register_execution_provider_library,
    unregister_execution_provider_library,
)
from arrayort.graph.ir import DataLayout
from arrayort.graph.load import ModelMetadata
from arrayort.ops.custom import custom_op
from arrayort.reports.explanation import Explanation
from arrayort.reports.profile import Profile
from arrayort.version import __version__

__all__ = [
    "DataLayout",
    "ExecutionMode",
    "ExecutionOrder",
    "Explanation",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtDeviceMemoryType",
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpDevice",
    "OrtExecutionProviderDevicePolicy",
    "OrtHardwareDevice",
    "OrtHardwareDeviceType",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "Profile",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "capi",
    "custom_op",
    "eps",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_ep_devices",
    "get_hardware_devices",
    "register_execution_provider_library",
    "unregister_execution_provider_library",
]
