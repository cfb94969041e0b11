"""Between floats and bytes, in a form that can be recorded: the operators' definitions look at shapes."""

from typing import Any

from arrayort.array.dtypes import FLOAT32, limits
from arrayort.array.protocol import DType


def _offset(zero_point: Any) -> Any:
    return 0 if zero_point is None else zero_point.astype(FLOAT32)


def saturated(dtype: DType, xp: Any, x: Any) -> Any:
    lowest, highest = limits(dtype)
    return xp.minimum(xp.where(x > lowest, x, lowest), highest).astype(dtype)  # NaN becomes the lowest value.


def less_zero_point(x: Any, zero_point: Any) -> Any:
    return x.astype(FLOAT32) - _offset(zero_point)


def quantize(dtype: DType, xp: Any, x: Any, scale: Any, zero_point: Any = None) -> Any:
    return saturated(dtype, xp, xp.rint(x / scale) + _offset(zero_point))


def dequantize(xp: Any, x: Any, scale: Any, zero_point: Any = None) -> Any:
    return less_zero_point(x, zero_point) * scale
