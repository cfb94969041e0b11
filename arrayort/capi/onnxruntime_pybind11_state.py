"""The exceptions, and the other names that programs import from ONNX Runtime's compiled module."""

from arrayort.api.assignment import OrtEpAssignedNode, OrtEpAssignedSubgraph
from arrayort.api.io_binding import IOBinding as SessionIOBinding
from arrayort.api.logs import set_default_logger_severity, set_default_logger_verbosity
from arrayort.api.node_arg import NodeArg
from arrayort.api.options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from arrayort.api.ort_value import OrtValue, copy_tensors
from arrayort.api.process import (
    OrtArenaCfg,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    set_global_thread_pool_sizes,
)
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
from arrayort.errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)
from arrayort.graph.load import ModelMetadata
from arrayort.ops.random import set_seed

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "NotImplemented",
    "OrtAllocatorType",
    "OrtArenaCfg",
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
    "RunOptions",
    "RuntimeException",
    "SessionIOBinding",
    "SessionOptions",
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_hardware_devices",
    "get_version_string",
    "has_collective_ops",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]
