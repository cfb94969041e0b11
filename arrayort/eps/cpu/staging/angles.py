"""Subtracts whole periods from staged angles of any size, without losing the precision of the remainder."""

import math
from fractions import Fraction

from arrayort.eps.cpu.staging.floats import FORMATS, has_instructions, nearest_integer
from arrayort.eps.cpu.staging.values import Staged, Variable

_LARGE = 2.0**18  # Up to here, a float32 quotient finds the nearest multiple of a period closely enough.
_TABLE_BITS = 1216  # The bits of 1 / period that are kept: the largest double's exponent, plus a window.
_WINDOW_BITS = 192  # A double can be within 2^-61 of a multiple of pi / 2, and angle and result each have 53 bits.


def _pi(bits: int) -> Fraction:
    """Euler's series, 2 (1 + 1/3 + 1/3 * 2/5 + ...), which gains a bit with each term."""
    total, term = 0, 2 << bits
    for n in range(1, bits):
        total, term = total + term, term * n // (2 * n + 1)
    return Fraction(total, 1 << bits)


PI = _pi(_TABLE_BITS + 64)


def _pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats of `bits` significant bits each, whose sum is close to the number."""
    pieces = []
    for _ in range(count):
        mantissa, exponent = math.frexp(number)
        pieces.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        number -= Fraction(pieces[-1])
    return pieces


def _as(x: Staged, element: str) -> Staged:
    return x if x.element == element else x.convert("fpext" if element == "double" else "fptrunc", element)


def _reduced_moderate(x: Staged, period: Fraction, phase: float) -> tuple[Staged, Staged]:
    """Cody and Waite's method: the multiple of the period is subtracted in pieces."""
    whole, n = nearest_integer(x.fma(float(1 / period), phase)) if phase else nearest_integer(x, float(1 / period))
    if has_instructions(x, "fma"):
        rest, pieces = x, _pieces(period, FORMATS[x.element].fraction_bits + 1, 3)
    else:  # A product is exact only if its factors are short.
        rest, pieces = _as(x, "double"), _pieces(period, 33, 3 if x.element == "float" else 4)
    multiple = _as(whole - phase, rest.element)
    for piece in pieces:
        rest = multiple.fma(-piece, rest)
    return _as(rest, x.element), n


def _reduced_large(x: Staged, period: Fraction, phase: float) -> tuple[Staged, Staged]:
    """Payne and Hanek's method, on one finite double: long integers give x / period modulo 2, in fixed point."""
    point, window_type, table_type = _WINDOW_BITS - 1, f"i{_WINDOW_BITS}", f"i{_TABLE_BITS}"
    mantissa, exponent = (x.bits() & (2**52 - 1)) | 2**52, (abs(x).bits() >> 52) - 1075
    table = x.builder.integer(int(2**_TABLE_BITS / period), table_type)
    window = table.unsigned_shift_right((_TABLE_BITS - point - exponent).convert("zext", table_type))
    periods = window.convert("trunc", window_type) * mantissa.convert("zext", window_type)
    periods = (x < 0).select(-periods, periods) + int(phase * 2**point)
    n = (periods + 2 ** (point - 1)) >> point
    fraction = periods << 1  # From -1/2 to 1/2, in units of 2^-192.
    angle = abs(fraction).unsigned_shift_right(64) * int(period * 2**62)  # In units of 2^-190.
    high, low = ((angle >> shift).convert("trunc", "i64").convert("uitofp", "double") for shift in (128, 64))
    rest = high * 2.0**-62 + low * 2.0**-126
    return (fraction < 0).select(-rest, rest), n.convert("trunc", "i32")


def reduced(x: Staged, period: Fraction, phase: float = 0) -> tuple[Staged, Staged]:
    """(rest, n) with x + phase * period = rest + n * period. Of the integer n, only the lowest bit is right.

    The period is pi or less, and the rest is within half a period, or a few hundredths more.
    """
    builder = x.builder
    rest, n = map(Variable, _reduced_moderate(x, period, phase))
    with builder.when((abs(x) > _LARGE).any()):
        for lane in builder.range(x.lanes):
            angle = _as(x.lane(lane), "double")
            with builder.when((abs(angle) > _LARGE) & (abs(angle) < math.inf)):
                lane_rest, lane_n = _reduced_large(angle, period, phase)
                rest.set(rest.get().with_lane(lane, _as(lane_rest, x.element)))
                n.set(n.get().with_lane(lane, lane_n if x.element == "float" else lane_n.convert("zext", "i64")))
    return rest.get(), n.get()
