"""Functions on staged floats and doubles, good to a few units in the last place and right on NaN and infinity."""

import math
from collections.abc import Callable, Sequence

from arrayort.eps.cpu.staging.coefficients import ATANH, EXP, LOG, LOG_ERFC
from arrayort.eps.cpu.staging.floats import FORMATS, nearest_integer, power_of_two, scaled, split_exponent
from arrayort.eps.cpu.staging.values import Staged

# Minimax fits of relative error for float32, highest power first. Both functions are x * P(x^2) / Q(x^2).
_ERF = (
    (2.0664695e-06, 0.000285063, 0.0037383765, 0.052668177, 0.18966752, 1.1283791),
    (3.8270024e-05, 0.0011573838, 0.0149143385, 0.11381925, 0.5014213, 1),
)
_TANH = (
    (1.3354692e-08, 2.0609106e-05, 0.0034955896, 0.13381027, 1),
    (7.7765714e-07, 0.00032856374, 0.025876988, 0.46714342, 1),
)
# ln(2) as a sum. The first part has few enough bits that its product with an exponent is exact.
LN2 = {"float": (0.693359375, math.log(2) - 0.693359375), "double": (0.6931471803691238, 1.9082149292705877e-10)}
# Beyond these bounds, exp rounds to 0 and even half of it overflows.
EXP_BOUNDS = {"float": (-104.5, 89.5), "double": (-746, 710.6)}


def across(x: Staged, combine: Callable[[Staged, Staged], Staged]) -> Staged:
    """Combines all lanes, and leaves the result in each."""
    for bit in range(x.lanes.bit_length() - 1):
        x = combine(x, x.shuffle([lane ^ (1 << bit) for lane in range(x.lanes)]))
    return x


def folded(x: Staged, combine: Callable[[Staged, Staged], Staged]) -> Staged:
    """Combines the parts of a wide vector from `Builder.abreast` into one vector of the target's width."""
    while x.lanes > x.builder.target.lanes:
        half = x.lanes // 2
        x = combine(x.shuffle(list(range(half))), x.shuffle(list(range(half, x.lanes))))
    return x


def transposed(square: list[Staged]) -> list[Staged]:
    """Transposes a square of vectors. Each round interleaves the first half of the vectors with the second half."""
    half = len(square) // 2
    zips = [[start + lane + side * len(square) for lane in range(half) for side in (0, 1)] for start in (0, half)]
    for _ in range(half.bit_length()):
        square = [a.shuffle(order, b) for a, b in zip(square[:half], square[half:], strict=True) for order in zips]
    return square


def total(x: Staged) -> Staged:
    return across(x, lambda a, b: a + b)


def masked(x: Staged, mask: Staged | None, neutral: float) -> Staged:
    return x if mask is None else mask.select(x, neutral)


def isnan(x: Staged) -> Staged:
    return x != x


def maximum(a: Staged, b: Staged) -> Staged:
    return isnan(b).select(b, a.at_least(b))


def minimum(a: Staged, b: Staged) -> Staged:
    return isnan(b).select(b, a.at_most(b))


def _bfloat16_in_top_half(x: Staged) -> Staged:
    """Rounded to the nearest, with ties to even."""
    bits = x.bits()
    return isnan(x).select(0x7FC00000, bits + (((bits >> 16) & 1) + 0x7FFF))


def bfloat16_bits(x: Staged) -> Staged:
    return (_bfloat16_in_top_half(x) >> 16).convert("trunc", "i16")


def nearest_bfloat16(x: Staged) -> Staged:
    return (_bfloat16_in_top_half(x) & ~0xFFFF).bitcast("float")


def polynomial(x: Staged, coefficients: Sequence[float]) -> Staged:
    result = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        result = result.fma(x, coefficient)
    return result


def odd_polynomial(x: Staged, coefficients: Sequence[float]) -> Staged:
    """x + x^3 P(x^2)."""
    square = x * x
    return (x * square).fma(polynomial(square, coefficients), x)


def is_tiny(x: Staged) -> Staged:
    """Whether x + x^2 rounds to x. Returning such an x unchanged keeps a zero's sign and a subnormal's last bits."""
    return abs(x) < 2.0 ** -(FORMATS[x.element].fraction_bits + 2)


def _less_multiples_of_ln2(x: Staged) -> tuple[Staged, Staged]:
    """(rest, n) with x = rest + n ln(2)."""
    high, low = LN2[x.element]
    whole, n = nearest_integer(x, 1 / math.log(2))
    return whole.fma(-low, whole.fma(-high, x)), n


def _exp_parts(x: Staged) -> tuple[Staged, Staged]:
    """(m, n) with exp(x) = m * 2^n."""
    rest, n = _less_multiples_of_ln2(x)
    return polynomial(rest, (*EXP[x.element], 1, 1)), n


def exp(x: Staged) -> Staged:
    lowest, highest = EXP_BOUNDS[x.element]
    return scaled(*_exp_parts(x.at_least(lowest).at_most(highest)))


def exp_of_negative(x: Staged) -> Staged:
    """For a float32 x <= 0. Gives 0 in place of subnormals, which would slow the products that follow a softmax."""
    mantissa, n = _exp_parts(x.at_least(-87))
    return (x < -87).select(0, mantissa * power_of_two(n))


def exp_with_subnormals(x: Staged) -> Staged:
    """For a float32 x <= 0. Masked scores skip the arithmetic, as a CPU is slow to find that a product underflows."""
    vanishes = x < -104  # Below this, exp rounds to 0.
    mantissa, n = _exp_parts(vanishes.select(0, x))
    return vanishes.select(0, mantissa * power_of_two(n + 32) * 2.0**-32)


def quarter_of_expm1(x: Staged) -> Staged:
    """expm1(x) / 4, which stays finite for as long as sinh and cosh do."""
    rest, n = _less_multiples_of_ln2(x.at_least(-40).at_most(EXP_BOUNDS[x.element][1]))
    scale = power_of_two(n - 2)
    return scale.fma((rest * rest).fma(polynomial(rest, EXP[x.element]), rest), scale - 0.25)


def expm1(x: Staged) -> Staged:
    return is_tiny(x).select(x, quarter_of_expm1(x) * 4)


def log_of_positive(x: Staged) -> Staged:
    """For a finite x > 0."""
    mantissa, exponent = split_exponent(x)
    rest = mantissa - 1
    if x.element == "float":
        series = (rest * rest).fma(polynomial(rest, LOG["float"]), rest)
    else:
        ratio = rest / (mantissa + 1)  # log(mantissa) = 2 atanh(ratio), and 2 ratio = rest - ratio * rest.
        square = ratio * ratio
        series = ratio.fma((square * 2).fma(polynomial(square, ATANH["double"]), -rest), rest)
    return exponent.fma(math.log(2), series)


def log(x: Staged) -> Staged:
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(log_of_positive(x), special)


def log1p(x: Staged) -> Staged:
    rounded = x + 1
    return ((rounded == 1) | (x == math.inf)).select(x, log(rounded) * (x / (rounded - 1)))


def _saturating(x: Staged, limit: float, numerator: Sequence[float], denominator: Sequence[float]) -> Staged:
    """A rational odd function that is exactly 1 from `limit` on, so that Gelu of a large negative number is 0."""
    square = x * x
    ratio = x * polynomial(square, numerator) / polynomial(square, denominator)
    return (square >= limit**2).select(x, ratio).at_most(1).at_least(-1)


def erf(x: Staged) -> Staged:
    if x.element == "float":
        return _saturating(x, 3.9, *_ERF)
    size = abs(x).at_most(6)
    numerator, denominator = (polynomial(size, coefficients) for coefficients in LOG_ERFC["double"])
    return expm1(-size * size.fma(numerator / denominator, 2 / math.sqrt(math.pi))).copysign(x)


def tanh(x: Staged) -> Staged:
    if x.element == "float":
        return _saturating(x, 9, *_TANH)
    quarter = quarter_of_expm1(abs(x) * 2)
    return is_tiny(x).select(x, (quarter / (quarter + 0.5)).copysign(x))
