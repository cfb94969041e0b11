"""Conversion between element types. Strings and types of a byte or less, other than int8 and uint8, need the host."""

from math import inf, nan

from arrayort.array.dtypes import (
    FLOAT8_TYPES,
    FLOAT8E8M0,
    FLOAT32,
    FLOAT64,
    INT64,
    PACKED_BITS,
    SUB_BYTE_INTEGER_TYPES,
    UINT8,
    from_onnx,
    is_integer,
    limits,
)
from arrayort.array.protocol import Array, ArrayModule, DType
from arrayort.errors import InvalidArgument
from arrayort.ops.arithmetic import clip
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.elementwise import elementwise
from arrayort.ops.number_text import formatted, parsed
from arrayort.ops.registry import op
from arrayort.ops.traits import Trait

# These convert to and from the ordinary types, but not to each other.
_STORAGE_TYPES = {*FLOAT8_TYPES, FLOAT8E8M0, *PACKED_BITS}


def convert(xp: ArrayModule, x: Array, dtype: DType, saturate: int = 1, round_mode: str = "up") -> Array:
    if x.dtype == dtype:
        return x
    if x.dtype.hasobject:
        x = parsed(x, dtype)
    elif x.dtype in _STORAGE_TYPES:
        x = x.astype(INT64 if is_integer(x.dtype) else FLOAT32)
    if dtype.hasobject:
        return formatted(x)
    if dtype == FLOAT8E8M0:
        return _powers_of_two(xp, xp.abs(x.astype(FLOAT64)), saturate, round_mode)
    if dtype in SUB_BYTE_INTEGER_TYPES and not is_integer(x.dtype):
        # Unlike wider integers, ONNX Runtime rounds these to the nearest, with ties away from zero.
        x = x.astype(FLOAT64)
        x = xp.sign(x) * xp.floor(xp.abs(x) + 0.5)
    if saturate and dtype in FLOAT8_TYPES:
        x = clip(xp, x if x.dtype == FLOAT64 else x.astype(FLOAT32), *limits(dtype))
    return x.astype(dtype, copy=False)


def _powers_of_two(xp: ArrayModule, x: Array, saturate: int, round_mode: str) -> Array:
    """A float8e8m0 is only an exponent, so it is rounded from the bits of the non-negative float64 `x`."""
    fraction_bits, (lowest, highest) = 52, limits(FLOAT8E8M0)
    carries = {"up": 2**fraction_bits - 1, "nearest": 2 ** (fraction_bits - 1), "down": 0}
    check_choice("round_mode", round_mode, carries)
    bounded = xp.asarray(clip(xp, x, lowest, highest))
    powers = ((bounded.view(INT64) + carries[round_mode]) >> fraction_bits << fraction_bits).view(FLOAT64)
    return xp.where(xp.isnan(x) if saturate else bounded != x, nan, powers).astype(FLOAT8E8M0)


@elementwise("Cast", since=24, traits=Trait.STAYS_SMALL | Trait.JUMPS | Trait.TYPE_BOUND)
def cast(xp: ArrayModule, x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    return convert(xp, x, from_onnx(to), saturate, round_mode)


@op("CastLike", since=24, light=True, traits=Trait.STAYS_SMALL | Trait.JUMPS | Trait.TYPE_BOUND)
def cast_like(xp: ArrayModule, x: Array, target: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return convert(xp, x, target.dtype, saturate, round_mode)


def _convert_before_24(xp: ArrayModule, x: Array, dtype: DType, saturate: int) -> Array:
    """Before opset 24, infinity becomes NaN in the FNUZ types even where finite values saturate."""
    if dtype.name.endswith("fnuz"):
        x = convert(xp, x, FLOAT64)
        x = xp.where(xp.abs(x) == inf, nan, x)
    return convert(xp, x, dtype, saturate)


@elementwise("Cast", since=6)
def cast_before_24(xp: ArrayModule, x: Array, *, to: int, saturate: int = 1) -> Array:
    return _convert_before_24(xp, x, from_onnx(to), saturate)


@op("CastLike", since=15, light=True)
def cast_like_before_24(xp: ArrayModule, x: Array, target: Array, *, saturate: int = 1) -> Array:
    return _convert_before_24(xp, x, target.dtype, saturate)


@op("BitCast", since=26, traits=Trait.JUMPS | Trait.TYPE_BOUND)
def bit_cast(xp: ArrayModule, x: Array, *, to: int) -> Array:
    dtype = from_onnx(to)
    have, want = (PACKED_BITS.get(t, 8 * t.itemsize) for t in (x.dtype, dtype))
    if have != want:
        raise InvalidArgument(f"cannot read the {have} bits of {x.dtype} as the {want} bits of {dtype}")
    if have < 8:  # The unused bits of each byte may hold anything.
        return (x.view(UINT8) & (2**have - 1)).view(dtype)
    return x.view(dtype)
