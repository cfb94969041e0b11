"""The exponents and fractions of staged floats and doubles, and what each instruction set can do with them."""

import math
from typing import NamedTuple

from arrayort.eps.cpu.staging.values import Staged


class Format(NamedTuple):
    fraction_bits: int
    bias: int  # The exponent's bias.


FORMATS = {"float": Format(23, 127), "double": Format(52, 1023)}
# For each x86 feature, the features that imply it. A baseline target lists only the highest features.
_INCLUDED_IN = {"sse4.1": ("avx2", "avx512f"), "fma": ("avx512f",), "f16c": ("avx512f",), "avx512dq": ()}


def has_instructions(x: Staged, feature: str) -> bool:
    """Whether the target of `x` has the x86 feature. Every 64-bit Arm CPU has the equivalent of each."""
    target = x.builder.target
    return target.architecture == "aarch64" or any(map(target.has, (feature, *_INCLUDED_IN[feature])))


def rounder(x: Staged) -> Staged:
    """A constant that, added to a much smaller float, leaves the nearest integer in the low bits of the sum."""
    return x.like(1.5 * 2 ** FORMATS[x.element].fraction_bits)


def nearest_integer(x: Staged, factor: float = 1) -> tuple[Staged, Staged]:
    """x * factor rounded, as a float and as an integer. The product must be below a third of `rounder`."""
    shifted = x.fma(factor, rounder(x))
    return shifted - rounder(x), shifted.bits() - rounder(x).bits()


def power_of_two(n: Staged) -> Staged:
    """2^n, as a float for an i32 and as a double for an i64. The power must be a normal number."""
    element = "float" if n.element == "i32" else "double"
    fraction_bits, bias = FORMATS[element]
    return ((n + bias) << fraction_bits).bitcast(element)


def scaled(x: Staged, n: Staged) -> Staged:
    """x * 2^n."""
    half = n >> 1  # Two factors reach both the subnormals and infinity.
    return x * power_of_two(half) * power_of_two(n - half)


def normalised(x: Staged) -> tuple[Staged, Staged]:
    """For x >= 0: x, multiplied by 2^fraction_bits where x is subnormal, and a mask of those lanes."""
    fraction_bits, bias = FORMATS[x.element]
    subnormal = x < 2.0 ** (1 - bias)
    return subnormal.select(x * 2.0**fraction_bits, x), subnormal


def split_exponent(x: Staged) -> tuple[Staged, Staged]:
    """Floats (m, n) with x = m * 2^n and sqrt(1/2) <= m < sqrt(2), for a finite x > 0."""
    fraction_bits = FORMATS[x.element].fraction_bits
    normal, subnormal = normalised(x)
    n = (normal.bits() - x.like(math.sqrt(0.5)).bits()) >> fraction_bits
    mantissa = (normal.bits() - (n << fraction_bits)).bitcast(x.element)
    n = subnormal.select(n - fraction_bits, n)
    if x.element == "float":
        return mantissa, n.convert("sitofp", "float")
    return mantissa, (n + rounder(x).bits()).bitcast("double") - rounder(x)  # AVX2 cannot convert an i64.
