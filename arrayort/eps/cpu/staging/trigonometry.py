"""Trigonometric functions and their inverses on staged vectors, good to a few units in the last place."""

import math

from arrayort.eps.cpu.staging.angles import PI, reduced
from arrayort.eps.cpu.staging.coefficients import ASIN, ATAN, SIN, TAN
from arrayort.eps.cpu.staging.floats import FORMATS
from arrayort.eps.cpu.staging.math import odd_polynomial, polynomial
from arrayort.eps.cpu.staging.values import Staged


def _sine(x: Staged, phase: float) -> Staged:
    """sin(x + phase * pi)."""
    rest, half_turns = reduced(x, PI, phase)
    signed = (rest.bits() ^ (half_turns << (x.width - 1))).bitcast(x.element)
    return odd_polynomial(signed, SIN[x.element]).at_most(1).at_least(-1)


def sin(x: Staged) -> Staged:
    return (x == 0).select(x, _sine(x, 0))  # A zero keeps its sign.


def cos(x: Staged) -> Staged:
    rounds_to_one = abs(x) < 2.0 ** -(FORMATS[x.element].fraction_bits / 2 + 0.5)
    return rounds_to_one.select(1, _sine(x, 0.5))


def tan(x: Staged) -> Staged:
    rest, quarter_turns = reduced(x, PI / 2)
    numerator, cosine = (polynomial(rest * rest, coefficients) for coefficients in TAN[x.element])
    sine, odd = rest * numerator, (quarter_turns & 1) != 0  # Both are off by the same factor.
    return (x == 0).select(x, odd.select(-cosine, sine) / odd.select(sine, cosine))


def _arcsin_near_zero(x: Staged) -> tuple[Staged, Staged]:
    """Whether |x| <= 1/2, with arcsin(|x|) if so, and otherwise arccos(|x|) / 2, which is also a small arcsine."""
    size = abs(x)
    small = size <= 0.5
    return small, odd_polynomial(small.select(size, size.fma(-0.5, 0.5).intrinsic("sqrt")), ASIN[x.element])


def arcsin(x: Staged) -> Staged:
    small, angle = _arcsin_near_zero(x)
    return small.select(angle, angle.fma(-2, math.pi / 2)).copysign(x)


def arccos(x: Staged) -> Staged:
    small, angle = _arcsin_near_zero(x)
    return small.select(math.pi / 2 - angle.copysign(x), (x < 0).select(angle.fma(-2, math.pi), angle * 2))


def arctan(x: Staged) -> Staged:
    size = abs(x)
    steep = size > 1
    angle = odd_polynomial(steep.select(1 / size, size), ATAN[x.element])
    return steep.select(math.pi / 2 - angle, angle).copysign(x)
