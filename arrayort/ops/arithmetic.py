"""Elementwise arithmetic and the elementary functions."""

import operator
from functools import reduce

from arrayort.array.dtypes import FLOAT64, accumulator, is_integer, limits
from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.elementwise import define_binary, define_unary, elementwise
from arrayort.ops.precision import in_accumulator, widen
from arrayort.ops.traits import Trait

define_binary("Add", operator.add, since=7)
define_binary("Sub", operator.sub, since=7)
define_binary("Mul", operator.mul, since=7)

define_unary("Abs", "abs", since=6)
define_unary("Sign", "sign", since=9, traits=Trait.JUMPS)
define_unary("Ceil", "ceil", since=6, traits=Trait.JUMPS)
define_unary("Floor", "floor", since=6, traits=Trait.JUMPS)
define_unary("Round", "rint", since=11, traits=Trait.JUMPS)
define_unary("Sqrt", "sqrt", since=6)
define_unary("Exp", "exp", since=6)
define_unary("Expm1", "expm1", since=29)
define_unary("Log", "log", since=6)
define_unary("Log1p", "log1p", since=29)
define_unary("Erf", "erf", since=9)
define_unary("Sin", "sin", since=7)
define_unary("Cos", "cos", since=7)
define_unary("Tan", "tan", since=7)
define_unary("Asin", "arcsin", since=7)
define_unary("Acos", "arccos", since=7)
define_unary("Atan", "arctan", since=7)
define_unary("Sinh", "sinh", since=9)
define_unary("Cosh", "cosh", since=9)
define_unary("Tanh", "tanh", since=6)
define_unary("Asinh", "arcsinh", since=9)
define_unary("Acosh", "arccosh", since=9)
define_unary("Atanh", "arctanh", since=9)


@elementwise("Neg", since=6)
def neg(xp: ArrayModule, x: Array) -> Array:
    return -x


@elementwise("Reciprocal", since=6)
@in_accumulator
def reciprocal(xp: ArrayModule, x: Array) -> Array:
    return 1.0 / x


@elementwise("Div", since=7)
def div(xp: ArrayModule, a: Array, b: Array) -> Array:
    if not is_integer(a.dtype):
        return a / b
    xp.check_divisor(b)
    # `//` rounds down and ONNX toward zero. They agree once the remainder is gone.
    return (a - xp.fmod(a, b)) // b


@elementwise("Mod", since=10, traits=Trait.JUMPS)
def mod(xp: ArrayModule, a: Array, b: Array, *, fmod: int = 0) -> Array:
    if is_integer(a.dtype):
        xp.check_divisor(b)
    return xp.fmod(a, b) if fmod else xp.remainder(a, b)


def _integer_power(xp: ArrayModule, base: Array, exponent: Array) -> Array:
    # A negative power is a fraction that truncates to 0, unless the base is 1 or -1 and only its parity counts.
    is_negative = exponent < 0
    power = xp.power(base, xp.where(is_negative, exponent & 1, exponent).astype(base.dtype, copy=False))
    return xp.where(is_negative & (xp.abs(base) != 1), 0, power)


@elementwise("Pow", since=7, traits=Trait.USES_FLOAT64_FOR_INTEGERS)
def power(xp: ArrayModule, base: Array, exponent: Array) -> Array:
    if is_integer(base.dtype) and is_integer(exponent.dtype):
        return _integer_power(xp, base, exponent)
    wide = FLOAT64 if is_integer(base.dtype) or exponent.dtype == FLOAT64 else accumulator(base.dtype)
    return xp.power(base.astype(wide, copy=False), exponent.astype(wide, copy=False)).astype(base.dtype, copy=False)


@elementwise("Min", since=6, traits=Trait.SELECTS)
def minimum(xp: ArrayModule, *inputs: Array) -> Array:
    return reduce(xp.minimum, inputs)


@elementwise("Max", since=6, traits=Trait.SELECTS)
def maximum(xp: ArrayModule, *inputs: Array) -> Array:
    return reduce(xp.maximum, inputs)


@elementwise("Sum", since=6)
@in_accumulator
def total(xp: ArrayModule, first: Array, *others: Array) -> Array:
    return sum(map(widen, others), first)


@elementwise("Mean", since=6)
@in_accumulator
def mean(xp: ArrayModule, first: Array, *others: Array) -> Array:
    return total(xp, first, *others) / (1 + len(others))


@elementwise("Clip", since=11)
def clip(xp: ArrayModule, x: Array, low: Array | float | None = None, high: Array | float | None = None) -> Array:
    """An omitted bound is the dtype's finite limit, so it still clips infinity."""
    lowest, highest = limits(x.dtype)
    y = xp.minimum(xp.maximum(x, lowest if low is None else low), highest if high is None else high)
    return y.astype(x.dtype, copy=False)  # Some versions of ml_dtypes widen bfloat16 beside a Python float.


@elementwise("Clip", since=6)
def clip_by_attributes(xp: ArrayModule, x: Array, *, min: float | None = None, max: float | None = None) -> Array:
    return clip(xp, x, min, max)
