"""An ONNX runtime written in Python, with ONNX Runtime's API."""

from arrayort.garbage import collection_paused

with collection_paused():
    from arrayort import capi, eps, errors
    from arrayort.alias import install_as_onnxruntime
    from arrayort.api.assignment import OrtEpAssignedNode, OrtEpAssignedSubgraph
    from arrayort.api.io_binding import IOBinding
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
        preload_dlls,
        print_debug_info,
        set_global_thread_pool_sizes,
    )
    from arrayort.api.providers import get_all_providers, get_available_providers, get_device
    from arrayort.api.selection import OrtExecutionProviderDevicePolicy
    from arrayort.api.session import InferenceSession
    from arrayort.eps.devices import OrtAllocatorType, OrtDeviceMemoryType, OrtEpDevice, OrtMemoryInfo, OrtMemType
    from arrayort.eps.hardware import OrtDeviceVendorId, OrtHardwareDevice, OrtHardwareDeviceType
    from arrayort.eps.registry import (
        get_ep_devices,
        get_hardware_devices,
        register_execution_provider_library,
        unregister_execution_provider_library,
    )
    from arrayort.graph.ir import DataLayout
    from arrayort.graph.load import ModelMetadata
    from arrayort.ops.custom import custom_op
    from arrayort.ops.random import set_seed
    from arrayort.quantizer import quantize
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
    "OrtArenaCfg",
    "OrtDeviceMemoryType",
    "OrtDeviceVendorId",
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
    "copy_tensors",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "custom_op",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "eps",
    "errors",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_ep_devices",
    "get_hardware_devices",
    "get_version_string",
    "has_collective_ops",
    "install_as_onnxruntime",
    "preload_dlls",
    "print_debug_info",
    "quantize",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
    "unregister_execution_provider_library",
]
