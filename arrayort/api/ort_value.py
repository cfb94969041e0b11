"""A value that stays where it is, on the host or in a provider's memory, between runs."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from math import prod
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from onnx.helper import np_dtype_to_tensor_dtype

from arrayort.api import dlpack
from arrayort.api.memories import ANY_VENDOR, HOST_NAME, Memory, devices_with_memory, memory_named, memory_of
from arrayort.array.protocol import Array, DType
from arrayort.eps.devices import OrtMemoryInfo
from arrayort.graph.types import ValueType, checked_dtype, content, tensor_within, type_name
from arrayort.ops.registry import Type
from arrayort.runtime.executable import Resident

# Device values by the address that `data_ptr` gave, since a provider's tensor need not have a real address.
_addressed: WeakValueDictionary[int, OrtValue] = WeakValueDictionary()


class OrtValue:
    """A value on the host or on a device, made by the static methods or by a run.

    In those methods, `device_type` names a provider's memory, or hardware such as "gpu".
    """

    def __init__(self, value: Any, memory: Memory | None = None, value_type: ValueType | None = None) -> None:
        self._value, self._memory = value, memory
        self._type = content(value_type or Type(value.dtype))

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        """On the host, the value shares the memory of a contiguous array."""
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"an OrtValue is made from a NumPy array, not from a {type(numpy_obj).__name__}")
        array = np.require(numpy_obj, element_dtype(numpy_obj.dtype), ["C", "A", "E"])
        memory = memory_named(device_type, device_id, vendor_id=vendor_id)
        return OrtValue(array if memory is None else memory.upload(array), memory)

    @staticmethod
    def ortvalue_from_numpy_with_onnx_type(data: Array, /, onnx_element_type: int) -> OrtValue:
        """Reads the bits of `data` as another type of the same size, such as uint16 as bfloat16."""
        dtype = element_dtype(onnx_element_type)
        if data.itemsize != dtype.itemsize:
            raise RuntimeError(f"{data.dtype} cannot hold the bits of {dtype}, as their sizes differ")
        return OrtValue.ortvalue_from_numpy(data.view(dtype))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        """Zeros of a NumPy dtype or an ONNX element type."""
        if memory_info is not None:
            device_type, device_id, vendor_id = memory_info.name, memory_info.device_id, ANY_VENDOR
        zeros = np.zeros(shape, element_dtype(element_type))
        return OrtValue.ortvalue_from_numpy(zeros, device_type, device_id, vendor_id)

    @staticmethod
    def from_dlpack(data: Any, /) -> OrtValue:
        """Shares the memory of a tensor of another library."""
        if hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] != dlpack.HOST[0]:
            for memory in map(memory_of, devices_with_memory()):
                if (tensor := memory.adopt(data)) is not None:
                    return OrtValue(tensor, memory)
        return OrtValue.ortvalue_from_numpy(data if isinstance(data, np.ndarray) else dlpack.imported(data))

    def numpy(self) -> Any:
        """The array itself on the host, and otherwise a copy. A sequence is a list, and a map a dict."""
        return self._value if self._memory is None else self._memory.download(self._value)

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return type_name(self._type)

    def element_type(self) -> int:
        return int(np_dtype_to_tensor_dtype(np.dtype(tensor_within(self._type).dtype)))

    def tensor_size_in_bytes(self) -> int:
        return prod(self._tensor.shape) * self._tensor.dtype.itemsize

    def device_name(self) -> str:
        return HOST_NAME if self._memory is None else self._memory.device.memory.name.lower()

    def data_ptr(self) -> int:
        if self._memory is None:
            return self._tensor.ctypes.data
        interface = getattr(self._value, "__cuda_array_interface__", None)
        address = interface["data"][0] if interface else id(self)
        _addressed[address] = self
        return address

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._type, Type)

    def is_tensor_sequence(self) -> bool:
        return self.data_type().startswith("seq(tensor")

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: Array | OrtValue) -> None:
        """Copies `data` into this value. `data` must have the same type and number of elements."""
        source = data if isinstance(data, OrtValue) else OrtValue.ortvalue_from_numpy(data)
        old, new = self._tensor, source._tensor
        if (old.dtype, prod(old.shape)) != (new.dtype, prod(new.shape)):
            raise RuntimeError(f"{self!r} cannot be updated from {new.dtype} {list(new.shape)}")
        if self._memory is None:
            old[...] = source.numpy().reshape(old.shape)
            return
        if source._memory is not self._memory or new.shape != old.shape:
            new = self._memory.upload(source.numpy().reshape(old.shape))
        self._value = self._memory.overwrite(old, new)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **request: Any) -> Any:
        return dlpack.exported(self._tensor, **request) if self._memory is None else self._value.__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.HOST if self._memory is None else self._value.__dlpack_device__()

    def __repr__(self) -> str:
        shape = f" {self.shape()}" if self.is_tensor() and self.has_value() else ""
        return f"<OrtValue {self.data_type()}{shape} on {self.device_name()}>"

    def _get_c_value(self) -> OrtValue:
        """ONNX Runtime's compiled value, which torch.onnx hands to `torch.from_dlpack`."""
        return self

    @property
    def _tensor(self) -> Any:
        if not (self.is_tensor() and self.has_value()):
            raise RuntimeError(f"this OrtValue holds {'a' if self.has_value() else 'no'} {self.data_type()}")
        return self._value


def held_by(value: OrtValue) -> Any:
    """The array, provider's tensor, list or dict in the value, without a copy."""
    return value._value


def memory_holding(value: OrtValue) -> Memory | None:
    """None for a value on the host."""
    return value._memory


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)


def element_dtype(element_type: Any) -> DType:
    """From a NumPy type or an ONNX element type."""
    dtype = checked_dtype(element_type) if isinstance(element_type, int) else np.dtype(element_type)
    if dtype.kind in "OSTUMm" or dtype.fields:
        raise RuntimeError(f"an OrtValue can be made for numbers only, not for {dtype}")
    return dtype if dtype.isnative else dtype.newbyteorder()


def result_value(result: Any, value_type: ValueType, memory: Memory | None) -> OrtValue:
    if isinstance(result, Resident):
        result = result.tensor
    elif memory is not None and result is not None:
        result = memory.upload(result)
    return OrtValue(result, memory) if hasattr(result, "dtype") else OrtValue(result, None, value_type)


def value_at(address: int, memory: Memory | None, shape: Sequence[int], dtype: DType) -> OrtValue:
    """A view of memory that the caller owns."""
    shape, size = tuple(map(int, shape)), prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or (size and not address):
        raise RuntimeError(f"there is no tensor of the shape {list(shape)} at the address {address}")
    if memory is None:
        buffer = memoryview((ctypes.c_char * size).from_address(address)) if size else bytearray()
        return OrtValue(np.frombuffer(buffer, dtype).reshape(shape))
    known = _addressed.get(address)
    if known is not None and known._memory is memory and (tuple(known.shape()), known._value.dtype) == (shape, dtype):
        return known
    stored = dtype if dtype.isbuiltin == 1 else np.dtype(f"u{dtype.itemsize}")  # The interface has no bfloat16.
    interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": stored.str}
    if (tensor := memory.adopt(SimpleNamespace(__cuda_array_interface__=interface))) is None:
        raise RuntimeError(f"{memory.device.memory} has no {dtype} {list(shape)} at {address:#x}; bind an OrtValue")
    return OrtValue(tensor if stored == dtype else tensor.view(dtype), memory)
