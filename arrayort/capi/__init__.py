"""The module paths from which programs written for ONNX Runtime import its names."""

from arrayort.capi import (
    _pybind_state,
    build_and_package_info,
    onnxruntime_inference_collection,
    onnxruntime_pybind11_state,
)

__all__ = ["_pybind_state", "build_and_package_info", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
