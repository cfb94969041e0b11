"""Converts between a value's form in memory and its form in registers."""

import math

from arrayort.array.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INTEGER_TYPES
from arrayort.array.protocol import DType
from arrayort.eps.cpu.staging.floats import has_instructions
from arrayort.eps.cpu.staging.math import nearest_bfloat16
from arrayort.eps.cpu.staging.values import Staged

ELEMENTS: dict[DType, str] = {dtype: f"i{8 * dtype.itemsize}" for dtype in (BOOL, *INTEGER_TYPES, FLOAT16, BFLOAT16)}
ELEMENTS |= {FLOAT32: "float", FLOAT64: "double"}

_EXPONENT = 0x7F800000  # A float32's exponent bits.
_EXTRA_BITS, _EXTRA_BIAS = 23 - 10, 127 - 15  # What a float32's fraction and exponent have beyond a float16's.


def _from_float16(x: Staged) -> Staged:
    if has_instructions(x, "f16c"):
        return x.convert("bitcast", "half").convert("fpext", "float")
    signed = x.convert("sext", "i32")
    size = signed & 0x7FFF
    moved = size << _EXTRA_BITS
    normal = (size >= 0x7C00).select(moved | _EXPONENT, moved + (_EXTRA_BIAS << 23)).bitcast("float")
    subnormal = size.convert("sitofp", "float") * 2.0**-24
    return (size < 0x400).select(subnormal, normal).copysign(signed.bitcast("float"))


def _to_float16(x: Staged) -> Staged:
    if has_instructions(x, "f16c"):
        return x.convert("fptrunc", "half").convert("bitcast", "i16")
    size = abs(x)
    moved = size.bits() >> _EXTRA_BITS
    normal = (size < math.inf).select(moved - (_EXTRA_BIAS << 10), moved & 0x7FFF)
    subnormal = (size + 0.5).bits() & 0x3FF  # The last bit of 0.5 is worth 2^-24, as a subnormal float16's is.
    return ((size < 2.0**-14).select(subnormal, normal) | ((x.bits() >> 16) & ~0x7FFF)).convert("trunc", "i16")


def _nearest_float16(x: Staged) -> Staged:
    if has_instructions(x, "f16c"):
        return _from_float16(_to_float16(x))
    # Adding a number this much larger pushes out the bits that a float16 lacks.
    larger = (x.bits() & _EXPONENT).bitcast("float").at_least(2.0**-14).at_most(2.0**16) * 2.0**_EXTRA_BITS
    size = (abs(x) + larger) - larger
    return (size >= 2.0**16).select(math.inf, size).copysign(x)


def rounded(x: Staged, dtype: DType) -> Staged:
    """The nearest value of a 16-bit float type to a float32. Values of the other types need no rounding."""
    if dtype == FLOAT16:
        return _nearest_float16(x)
    return nearest_bfloat16(x) if dtype == BFLOAT16 else x


def loaded(x: Staged, dtype: DType) -> Staged:
    if dtype == BOOL:
        return x != 0
    if dtype == BFLOAT16:
        return (x.convert("zext", "i32") << 16).bitcast("float")
    return _from_float16(x) if dtype == FLOAT16 else x


def stored(x: Staged, dtype: DType) -> Staged:
    """The inverse of `loaded`. Does not round, so an arbitrary float32 must go through `cast` first."""
    if dtype == BOOL:
        return x.convert("zext", "i8")
    if dtype == BFLOAT16:
        return (x.bits() >> 16).convert("trunc", "i16")
    return _to_float16(x) if dtype == FLOAT16 else x
