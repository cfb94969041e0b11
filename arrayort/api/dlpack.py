"""DLPack for bfloat16 and float8 too, which NumPy knows only as unsigned integers of their size."""

import ctypes
from typing import Any

import ml_dtypes
import numpy as np

from arrayort.array.protocol import Array, DType

HOST = (1, 0)  # DLPack's device type and number.
_UNSIGNED = 1
_DTYPES: dict[int, DType] = {
    4: np.dtype(ml_dtypes.bfloat16),
    10: np.dtype(ml_dtypes.float8_e4m3fn),
    11: np.dtype(ml_dtypes.float8_e4m3fnuz),
    12: np.dtype(ml_dtypes.float8_e5m2),
    13: np.dtype(ml_dtypes.float8_e5m2fnuz),
    14: np.dtype(ml_dtypes.float8_e8m0fnu),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: object) -> Any:
    name = _name_of(capsule)
    if name == b"dltensor_versioned":
        return _VersionedTensor.from_address(_pointer_in(capsule, name)).tensor
    return _Tensor.from_address(_pointer_in(capsule, b"dltensor"))


class _AsUnsigned:
    def __init__(self, source: Any) -> None:
        self._source = source
        self.dtype: DType | None = None

    def __dlpack__(self, **request: Any) -> Any:
        is_capsule = not hasattr(self._source, "__dlpack__")
        capsule = self._source if is_capsule else self._source.__dlpack__(**request)
        if (tensor := _tensor_in(capsule)).code in _DTYPES:
            self.dtype, tensor.code = _DTYPES[tensor.code], _UNSIGNED
        return capsule


def imported(source: Any) -> Array:
    """An array from a tensor or a DLPack capsule.

    A tensor on the host shares its memory; any other tensor is copied.
    """
    if getattr(source, "requires_grad", None) is True:
        source = source.detach()
    if hasattr(source, "resolve_neg"):  # torch exports a lazily negated view without its sign.
        source = source.resolve_neg()
    on_host = not hasattr(source, "__dlpack_device__") or source.__dlpack_device__()[0] == HOST[0]
    unsigned = _AsUnsigned(source)
    array = np.from_dlpack(unsigned, device=None if on_host else "cpu")
    return array if unsigned.dtype is None else array.view(unsigned.dtype)


def exported(array: Array, **request: Any) -> Any:
    if array.dtype not in _CODES:
        return array.__dlpack__(**request)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**request)
    _tensor_in(capsule).code = _CODES[array.dtype]
    return capsule
