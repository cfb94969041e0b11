"""The exceptions, and the other names that programs import from ONNX Runtime's compiled module."""

from arrayort.api.assignment import OrtEpAssignedNode, OrtEpAssignedSubgraph
from arrayort.api.logs import set_default_logger_severity, set_default_logger_verbosity
from arrayort.api.node_arg import NodeArg
from arrayort.api.options import ExecutionMode, ExecutionOrder, GraphOptimizationLevel, RunOptions, SessionOptions
from arrayort.api.ort_value import OrtValue
from arrayort.api.process import OrtArenaCfg, disable_telemetry_events, enable_telemetry_events, get_build_info
from arrayort.api.providers import get_all_providers, get_available_providers, get_device
from arrayort.api.session import InferenceSession
from arrayort.eps.devices import OrtAllocatorType, OrtEpDevice, OrtMemoryInfo, OrtMemType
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
    "OrtEpAssignedNode",
    "OrtEpAssignedSubgraph",
    "OrtEpDevice",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
