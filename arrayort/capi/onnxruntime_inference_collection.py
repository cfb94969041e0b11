"""The classes that ONNX Runtime writes in Python, at its path."""

from arrayort.api.io_binding import IOBinding
from arrayort.api.ort_value import OrtValue, copy_tensors
from arrayort.api.session import InferenceSession

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session", "copy_tensors"]
