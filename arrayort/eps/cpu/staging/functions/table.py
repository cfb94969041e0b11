"""Which function stages each of NumPy's ufuncs, for each kind of dtype."""

import operator
from collections.abc import Callable
from functools import partial
from math import log
from typing import TypeAlias

from arrayort.array.dtypes import FLOAT_TYPES
from arrayort.array.protocol import DType
from arrayort.eps.cpu.staging import math, trigonometry
from arrayort.eps.cpu.staging.functions import hyperbolic, integers, powers, remainders, rounding
from arrayort.eps.cpu.staging.functions.storage import ELEMENTS, rounded
from arrayort.eps.cpu.staging.values import Staged

Functions: TypeAlias = dict[str, Callable[..., Staged]]


def _unchanged(x: Staged) -> Staged:
    return x


def _signed_sign(x: Staged) -> Staged:
    return x.at_least(-1).at_most(1)


def _float_sign(x: Staged) -> Staged:
    return (x == 0).select(0, math.isnan(x).select(x, x.like(1).copysign(x)))


def _logaddexp(a: Staged, b: Staged) -> Staged:
    # The difference of equal infinities would be NaN.
    return a.at_least(b) + (a == b).select(log(2), math.log1p(math.exp(-abs(a - b))))


def _ordered_by(less: Callable[..., Staged], less_equal: Callable[..., Staged]) -> Functions:
    """For types that have no NaN."""
    return {
        "less": less,
        "less_equal": less_equal,
        **dict.fromkeys(("maximum", "fmax"), lambda a, b: less(a, b).select(b, a)),
        **dict.fromkeys(("minimum", "fmin"), lambda a, b: less(a, b).select(a, b)),
    }


def _integer_arithmetic(*, signed: bool) -> Functions:
    return _ARITHMETIC | {
        "negative": operator.neg,
        "floor_divide": partial(integers.floor_divide, signed=signed),
        "remainder": partial(integers.remainder, signed=signed),
        "fmod": partial(integers.fmod, signed=signed),
        "power": partial(integers.power, signed=signed),
        "left_shift": integers.left_shift,
        "right_shift": partial(integers.right_shift, signed=signed),
    }


_EQUALITY: Functions = {"equal": operator.eq, "not_equal": operator.ne, "isnan": math.isnan}
_ARITHMETIC: Functions = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_WHOLE: Functions = {
    **_EQUALITY,
    "ceil": _unchanged,
    "floor": _unchanged,
    "trunc": _unchanged,
    "invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
_NEVER_NEGATIVE: Functions = {
    **_WHOLE,
    **_ordered_by(Staged.unsigned_less, Staged.unsigned_less_equal),
    "abs": _unchanged,
}
# Functions whose results on 16-bit floats need no rounding.
_EXACT_ON_FLOATS: Functions = {
    **_EQUALITY,
    "less": operator.lt,
    "less_equal": operator.le,
    "abs": abs,
    "negative": operator.neg,
    "sign": _float_sign,
    "ceil": rounding.ceil,
    "floor": rounding.floor,
    "rint": rounding.rint,
    "trunc": rounding.trunc,
    "fmod": remainders.fmod,
    "maximum": math.maximum,
    "minimum": math.minimum,
    "fmax": lambda a, b: math.isnan(b).select(a, b.at_least(a)),
    "fmin": lambda a, b: math.isnan(b).select(a, b.at_most(a)),
}
_FLOATS: Functions = {
    **_EXACT_ON_FLOATS,
    **_ARITHMETIC,
    "divide": operator.truediv,
    "floor_divide": remainders.floor_divide,
    "remainder": remainders.remainder,
    "power": powers.power,
    "sqrt": partial(Staged.intrinsic, name="sqrt"),
    "exp": math.exp,
    "expm1": math.expm1,
    "log": math.log,
    "log1p": math.log1p,
    "logaddexp": _logaddexp,
    "erf": math.erf,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "arcsin": trigonometry.arcsin,
    "arccos": trigonometry.arccos,
    "arctan": trigonometry.arctan,
    "sinh": hyperbolic.sinh,
    "cosh": hyperbolic.cosh,
    "tanh": math.tanh,
    "arcsinh": hyperbolic.arcsinh,
    "arccosh": hyperbolic.arccosh,
    "arctanh": hyperbolic.arctanh,
}
_BOOL: Functions = {**_NEVER_NEGATIVE, "add": operator.or_, "multiply": operator.and_}
_UNSIGNED: Functions = {**_NEVER_NEGATIVE, **_integer_arithmetic(signed=False), "sign": lambda x: (x == 0).select(x, 1)}
_SIGNED: Functions = {
    **_WHOLE,
    **_ordered_by(operator.lt, operator.le),
    **_integer_arithmetic(signed=True),
    "abs": Staged.__abs__,
    "sign": _signed_sign,
}
_BY_KIND = {"b": _BOOL, "u": _UNSIGNED, "i": _SIGNED}
_BY_DTYPE = {dtype: _FLOATS if dtype in FLOAT_TYPES else _BY_KIND[dtype.kind] for dtype in ELEMENTS}


def supports(name: str, dtype: DType) -> bool:
    return name in _BY_DTYPE.get(dtype, ())


def apply(name: str, dtype: DType, *operands: Staged) -> Staged:
    """The operands are in registers, all of `dtype` and with equal numbers of lanes."""
    if not supports(name, dtype):
        raise TypeError(f"there is no staged function '{name}' for {dtype}")
    result = _BY_DTYPE[dtype][name](*operands)
    return result if name in _EXACT_ON_FLOATS else rounded(result, dtype)
