"""The one table of element types and their accumulators."""

from functools import cache
from typing import Any, cast

import ml_dtypes
import numpy as np
from onnx import helper

from arrayort.array.protocol import DType
from arrayort.errors import InvalidArgument

BOOL = np.dtype(np.bool_)
STRING = np.dtype(object)
INT8 = np.dtype(np.int8)
UINT8 = np.dtype(np.uint8)
INT16 = np.dtype(np.int16)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT32 = np.dtype(np.uint32)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

INTEGER_TYPES: set[DType] = {np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}
SUB_BYTE_INTEGER_TYPES: set[DType] = {np.dtype(name) for name in ("int2", "uint2", "int4", "uint4")}
FLOAT_TYPES: set[DType] = {FLOAT16, BFLOAT16, FLOAT32, FLOAT64}
FLOAT8_TYPES: set[DType] = {np.dtype(f"float8_{layout}") for layout in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}
FLOAT8E8M0 = np.dtype(ml_dtypes.float8_e8m0fnu)
# Types that files pack more tightly than arrays hold them.
PACKED_BITS: dict[DType, int] = {
    np.dtype(name): bits
    for bits, names in ((2, "int2 uint2"), (4, "int4 uint4 float4_e2m1fn"), (6, "float6_e2m3fn float6_e3m2fn"))
    for name in names.split()
}

_ACCUMULATORS: dict[DType, DType] = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32}


def accumulator(dtype: DType) -> DType:
    """The type in which sums and transcendental functions of `dtype` are computed."""
    return _ACCUMULATORS.get(dtype, dtype)


def is_integer(dtype: DType) -> bool:
    return dtype in INTEGER_TYPES or dtype in SUB_BYTE_INTEGER_TYPES


@cache
def limits(dtype: DType) -> tuple[float, float]:
    """The least and the greatest finite value, as Python numbers, which never change an array's dtype."""
    info_of, number = (ml_dtypes.iinfo, int) if is_integer(dtype) else (ml_dtypes.finfo, float)
    info = cast(Any, info_of)(dtype)
    return number(info.min), number(info.max)


def zero_of(dtype: DType) -> str | int:
    return "" if dtype.hasobject else 0


def from_onnx(element_type: int) -> DType:
    try:
        return helper.tensor_dtype_to_np_dtype(element_type)
    except KeyError:
        raise InvalidArgument(f"{element_type} is not an ONNX element type") from None


def to_onnx(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)
