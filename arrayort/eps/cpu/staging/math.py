"""float32 functions on staged vectors, good to a few units in the last place and right on NaN and infinity."""

import math
from collections.abc import Callable, Sequence

from arrayort.eps.cpu.staging.values import Staged

# Minimax fits of relative error, highest power first. The two odd functions are x * P(x^2) / Q(x^2).
_EXP = (0.0013814559, 0.008368736, 0.04166839, 0.16666521, 0.49999994, 1, 1)  # On +-ln(2) / 2.
_ERF = (
    (2.0664695e-06, 0.000285063, 0.0037383765, 0.052668177, 0.18966752, 1.1283791),
    (3.8270024e-05, 0.0011573838, 0.0149143385, 0.11381925, 0.5014213, 1),
)
_TANH = (
    (1.3354692e-08, 2.0609106e-05, 0.0034955896, 0.13381027, 1),
    (7.7765714e-07, 0.00032856374, 0.025876988, 0.46714342, 1),
)
_LN2_HIGH = 0.693359375  # Few enough bits that its product with an exponent is exact.
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in the low bits.


def across(x: Staged, combine: Callable[[Staged, Staged], Staged]) -> Staged:
    """Combines all lanes, and leaves the result in each."""
    for bit in range(x.lanes.bit_length() - 1):
        x = combine(x, x.shuffle([lane ^ (1 << bit) for lane in range(x.lanes)]))
    return x


def any_lane(truths: Staged) -> Staged:
    k = truths.builder
    return Staged(k, k.assign(k.external(f"llvm.vector.reduce.or.v{truths.lanes}i1", "i1", truths)), "i1")


def folded(x: Staged, combine: Callable[[Staged, Staged], Staged]) -> Staged:
    """Combines vectors that are abreast into one."""
    while x.lanes > x.builder.target.lanes:
        half = x.lanes // 2
        x = combine(x.shuffle(list(range(half))), x.shuffle(list(range(half, x.lanes))))
    return x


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


def bfloat16_bits(x: Staged) -> Staged:
    """Rounded to the nearest, with ties to even."""
    bits = x.bitcast("i32")
    return isnan(x).select(0x7FC0, (bits + (((bits >> 16) & 1) + 0x7FFF)) >> 16).convert("trunc", "i16")


def _polynomial(x: Staged, coefficients: Sequence[float]) -> Staged:
    result = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        result = result.fma(x, coefficient)
    return result


def _exp_parts(x: Staged) -> tuple[Staged, Staged]:
    """(m, n) with exp(x) = m * 2^n."""
    shifted = x.fma(1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    rest = n.fma(_LN2_HIGH - math.log(2), n.fma(-_LN2_HIGH, x))
    return _polynomial(rest, _EXP), shifted.bitcast("i32") - x.like(_ROUNDER).bitcast("i32")


def _power_of_two(n: Staged) -> Staged:
    return ((n + 127) << 23).bitcast("float")


def exp(x: Staged) -> Staged:
    mantissa, n = _exp_parts(x.at_least(-104.5).at_most(89))
    half = n >> 1  # Two factors reach both the subnormals and infinity.
    return mantissa * _power_of_two(half) * _power_of_two(n - half)


def exp_of_negative(x: Staged) -> Staged:
    """For x <= 0. Gives 0 in place of subnormals, which would slow the products that follow a softmax."""
    mantissa, n = _exp_parts(x.at_least(-87))
    return (x < -87).select(0, mantissa * _power_of_two(n))


def log(x: Staged) -> Staged:
    subnormal = x < 2.0**-126
    bits = subnormal.select(x * 2.0**23, x).bitcast("i32")
    n = (bits - x.like(math.sqrt(0.5)).bitcast("i32")) >> 23
    mantissa = (bits - (n << 23)).bitcast("float")
    s = (mantissa - 1) / (mantissa + 1)
    series = s * _polynomial(s * s, (2 / 9, 2 / 7, 2 / 5, 2 / 3, 2))
    result = subnormal.select(n - 23, n).convert("sitofp", "float").fma(math.log(2), series)
    special = (x == 0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Staged) -> Staged:
    rounded = x + 1
    return ((rounded == 1) | (x == math.inf)).select(x, log(rounded) * (x / (rounded - 1)))


def _saturating(x: Staged, limit: float, numerator: Sequence[float], denominator: Sequence[float]) -> Staged:
    """An odd function that rounds to 1 from `limit` on. It is exactly 1 there, so Gelu of a large negative is 0."""
    square = x * x
    ratio = x * _polynomial(square, numerator) / _polynomial(square, denominator)
    return (square >= limit**2).select(x, ratio).at_most(1).at_least(-1)


def erf(x: Staged) -> Staged:
    return _saturating(x, 3.9, *_ERF)


def tanh(x: Staged) -> Staged:
    return _saturating(x, 9, *_TANH)
