"""A provider that shows what bfloat16 products would do to a model, on a machine that has none.

    arrayort.register_execution_provider_library("bfloat16", "examples/bfloat16_provider.py")
    session = arrayort.InferenceSession("model.onnx", providers=["BFloat16ExecutionProvider"])

It only supplies an array module, and inherits every operator that is written against one.
"""

import ml_dtypes
import numpy as np

from arrayort.eps import ArrayProvider, EpFactory, NumPyModule, OrtHardwareDeviceType


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(x.dtype) if x.dtype == np.float32 else x


class BFloat16Module(NumPyModule):
    """As in a matrix unit, the factors are bfloat16 and the sums float32."""

    def matmul(self, a, b):
        return super().matmul(rounded(a), rounded(b))

    def einsum(self, subscripts, *operands, **options):
        factors = map(rounded, operands) if len(operands) > 1 else operands
        return np.einsum(subscripts, *factors, **options)


class BFloat16Factory(EpFactory):
    name = "BFloat16ExecutionProvider"

    def get_supported_devices(self, hardware_devices):
        return [device for device in hardware_devices if device.type == OrtHardwareDeviceType.CPU]

    def create_provider(self, devices, options):
        return ArrayProvider(BFloat16Module())


def create_ep_factories(registration_name):
    return [BFloat16Factory()]
