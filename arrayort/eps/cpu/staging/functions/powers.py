"""Powers of floats, as exp(y log(x)). The product needs more precision than the result, since exp magnifies errors."""

import math
from fractions import Fraction

from arrayort.eps.cpu.staging.coefficients import ATANH_TAIL, EXP
from arrayort.eps.cpu.staging.floats import has_instructions, nearest_integer, scaled, split_exponent
from arrayort.eps.cpu.staging.functions.rounding import rint
from arrayort.eps.cpu.staging.math import EXP_BOUNDS, LN2, exp, isnan, log_of_positive, polynomial
from arrayort.eps.cpu.staging.values import Staged

_THIRD_ERROR = float(Fraction(1, 3) - Fraction(1 / 3))
_HUGE = 2.0**70  # An exponent that acts as infinity does, without overflowing a product.


def _exact_sum(a: Staged, b: Staged) -> tuple[Staged, Staged]:
    """The rounded sum and its rounding error. `a` must be 0 or larger in magnitude than `b`."""
    total = a + b
    return total, b - (total - a)


def _halves(x: Staged) -> tuple[Staged, Staged]:
    """Two doubles of 26 bits each, whose sum is x."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def _exact_product(a: Staged, b: Staged) -> tuple[Staged, Staged]:
    """The rounded product and its rounding error."""
    product = a * b
    if has_instructions(a, "fma"):
        return product, a.intrinsic("fma", b, -product)
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return product, (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low


def _precise_log(x: Staged) -> tuple[Staged, Staged]:
    """log(x) as the sum of two doubles, from log(m) = 2 atanh((m - 1) / (m + 1))."""
    mantissa, exponent = split_exponent(x)
    top = mantissa - 1
    bottom, bottom_error = _exact_sum(x.like(2), top)
    ratio = top / bottom
    back, back_error = _exact_product(ratio, bottom)
    ratio_error = ((top - back) - back_error - ratio * bottom_error) / bottom
    square, square_error = _exact_product(ratio, ratio)
    cube, cube_error = _exact_product(square, ratio)
    third, third_error = _exact_product(cube, x.like(1 / 3))
    third_error += cube.fma(_THIRD_ERROR, square_error.fma(ratio, cube_error) * (1 / 3))
    slope = square.fma(square, square) + 1  # The derivative of atanh at the ratio.
    tail = (cube * square).fma(polynomial(square, ATANH_TAIL["double"]), ratio_error.fma(slope, third_error))
    atanh, atanh_error = _exact_sum(ratio, third)
    ln2_high, ln2_low = LN2["double"]
    total, total_error = _exact_sum(exponent * ln2_high, atanh * 2)
    return _exact_sum(total, (atanh_error + tail).fma(2, exponent.fma(ln2_low, total_error)))


def _precise_exp(x: Staged, error: Staged) -> Staged:
    """exp(x + error). So little is lost before the last sum that a power such as 10^2 is exact."""
    (lowest, highest), (ln2_high, ln2_low) = EXP_BOUNDS["double"], LN2["double"]
    bounded = x.at_least(lowest).at_most(highest)
    whole, n = nearest_integer(bounded, 1 / math.log(2))
    correction = whole.fma(-ln2_low, (bounded == x).select(error, 0))
    rest, rest_error = _exact_sum(whole.fma(-ln2_high, bounded), correction)
    linear, linear_error = _exact_sum(x.like(1), rest)
    tail = (rest * rest).fma(polynomial(rest, EXP["double"]), rest_error.fma(linear, linear_error))
    return scaled(linear + tail, n)


def _of_positive(x: Staged, y: Staged) -> Staged:
    """x^y for finite x > 0 and finite y."""
    if x.element == "float":
        wide_x, wide_y = x.convert("fpext", "double"), y.convert("fpext", "double")
        return exp(log_of_positive(wide_x) * wide_y).convert("fptrunc", "float")
    log, log_error = _precise_log(x)
    product, product_error = _exact_product(log, y)
    return _precise_exp(product, log_error.fma(y, product_error))


def power(x: Staged, y: Staged) -> Staged:
    size, bounded = abs(x), y.at_least(-_HUGE).at_most(_HUGE)
    regular = (size > 0) & (size < math.inf)
    extreme = ((size == 0) ^ (y < 0)).select(x.like(0), math.inf)
    result = regular.select(_of_positive(size, bounded), extreme)
    fractional, half = rint(y) != y, y * 0.5
    result = (~fractional & (rint(half) != half)).select(result.copysign(x), result)
    undefined = isnan(x) | isnan(y) | (regular & (x < 0) & fractional)
    return ((x == 1) | (y == 0)).select(1, undefined.select(math.nan, result))
