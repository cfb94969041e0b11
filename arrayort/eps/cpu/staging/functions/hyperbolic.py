"""The hyperbolic functions that kernels do not use directly, and their inverses."""

import math

from arrayort.eps.cpu.staging.math import is_tiny, log1p, quarter_of_expm1
from arrayort.eps.cpu.staging.values import Staged

_HUGE = 2.0**60  # From here on, a square may overflow, and arcsinh(x) and arccosh(x) round to log1p(x) + log(2).


def sinh(x: Staged) -> Staged:
    quarter = quarter_of_expm1(abs(x))
    return is_tiny(x).select(x, quarter.fma(2, quarter / (quarter + 0.25) * 0.5).copysign(x))


def cosh(x: Staged) -> Staged:
    quarter_of_exp = quarter_of_expm1(abs(x)) + 0.25
    return quarter_of_exp.fma(2, 0.125 / quarter_of_exp)


def _inverse(size: Staged, expm1_of_result: Staged) -> Staged:
    huge = size > _HUGE
    result = log1p(huge.select(size, expm1_of_result))
    return huge.select(result + math.log(2), result)


def arcsinh(x: Staged) -> Staged:
    size, square = abs(x), x * x
    return _inverse(size, size + square / ((square + 1).intrinsic("sqrt") + 1)).copysign(x)


def arccosh(x: Staged) -> Staged:
    excess = x - 1
    return (x < 1).select(math.nan, _inverse(x, excess + excess.fma(excess, excess * 2).intrinsic("sqrt")))


def arctanh(x: Staged) -> Staged:
    size = abs(x)
    return (log1p(size * 2 / (1 - size)) * 0.5).copysign(x)
