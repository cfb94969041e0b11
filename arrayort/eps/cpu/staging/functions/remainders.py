"""The exact remainders of floats, and the whole quotient that goes with them."""

import math

from arrayort.eps.cpu.staging.floats import FORMATS, has_instructions, normalised
from arrayort.eps.cpu.staging.functions.rounding import floor
from arrayort.eps.cpu.staging.values import Staged, Variable


def _shifted_divisor(rest: Staged, divisor: Staged, quotient_bits: int) -> Staged:
    """The divisor, doubled until it goes into `rest` fewer than 2^quotient_bits times."""
    fraction_bits = FORMATS[rest.element].fraction_bits
    fraction = 2**fraction_bits - 1
    normal, subnormal = normalised(rest)
    aligned = ((normal.bits() & ~fraction) | (normalised(divisor)[0].bits() & fraction)).bitcast(rest.element)
    scale = 2.0 ** (1 - quotient_bits)
    return (aligned * subnormal.select(rest.like(scale * 2.0**-fraction_bits), scale)).at_least(divisor)


def _divided_once(rest: Staged, divisor: Staged) -> Staged:
    """One step of long division, with as many bits of the quotient as leave the subtraction exact."""
    fused, fraction_bits = has_instructions(rest, "fma"), FORMATS[rest.element].fraction_bits
    shifted = _shifted_divisor(rest, divisor, fraction_bits if fused else fraction_bits // 2)
    quotient = floor(rest / shifted)
    if fused:
        left = quotient.fma(-shifted, rest)
    else:
        high = (shifted.bits() & -(2 ** (fraction_bits // 2 + 1))).bitcast(rest.element)
        left = (rest - quotient * high) - quotient * (shifted - high)
    return (left < 0).select(left + shifted, left)  # The division may have rounded up to a whole number.


def fmod(a: Staged, b: Staged) -> Staged:
    divisor = abs(b)
    rest = Variable(((abs(a) < math.inf) & (divisor > 0)).select(abs(a), math.nan))
    with a.builder.repeat_while(lambda: (rest.get() >= divisor).any()):
        rest.set((rest.get() >= divisor).select(_divided_once(rest.get(), divisor), rest.get()))
    return rest.get().copysign(a)


def _has_other_sign(rest: Staged, b: Staged) -> Staged:
    return (rest != 0) & ((rest < 0) ^ (b < 0))


def remainder(a: Staged, b: Staged) -> Staged:
    rest = fmod(a, b)
    return _has_other_sign(rest, b).select(rest + b, rest.copysign(b))


def floor_divide(a: Staged, b: Staged) -> Staged:
    """Takes NumPy's steps, so that even a quotient too large to be exact is the same."""
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = _has_other_sign(rest, b).select(quotient - 1, quotient)
    whole = floor(quotient)
    nearest = (quotient - whole > 0.5).select(whole + 1, whole)
    return (b == 0).select(a / b, nearest.copysign((a.bits() ^ b.bits()).bitcast(a.element)))
