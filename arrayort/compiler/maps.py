"""Elementwise functions of terms, with NumPy's rules for their types. A Python number takes its neighbour's type."""

import operator
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from arrayort.array.checks import broadcast_shapes
from arrayort.array.dtypes import BOOL, FLOAT64, FLOAT_TYPES, is_integer, limits
from arrayort.array.protocol import DType
from arrayort.compiler.symbols import array_of
from arrayort.compiler.terms import Known, Mapped, Scalar, Term, broadcast, evaluated
from arrayort.compiler.trace import Trace
from arrayort.compiler.untraceable import Untraceable, check_dtype
from arrayort.limits import check_size

Operand: TypeAlias = Term | float

UNARY = (
    *("abs", "ceil", "floor", "rint", "trunc", "sign", "isnan", "negative", "invert", "sqrt"),
    *("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
)
BINARY = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "power", "logaddexp"),
    *("maximum", "minimum", "fmax", "fmin", "less", "less_equal", "equal", "not_equal"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"),
)
_COMPARISONS = {"less": operator.lt, "less_equal": operator.le, "equal": operator.eq, "not_equal": operator.ne}


@cache
def _signature(function: str, *given: Any) -> tuple[DType, ...]:
    """The dtype to which NumPy casts the operands of `function`, and the dtype of its result."""
    *operands, result = getattr(np, function).resolve_dtypes((*given, None))
    if len(set(operands)) > 1:
        raise Untraceable(f"kernels have no {function} of {' and '.join(map(str, operands))}")
    check_dtype(operands[0])
    return operands[0], result


def _type_of(x: Operand) -> Any:
    return x.dtype if isinstance(x, Term) else BOOL if isinstance(x, bool) else float if isinstance(x, float) else int


def _mapped(trace: Trace, function: str, dtype: DType, *operands: Term) -> Term:
    shape = broadcast_shapes(*[x.shape for x in operands])
    term = Mapped(function, shape, dtype, operands)
    if term.known is Known.WHEN_RECORDED and term.size == 1:
        return trace.constant(evaluated(term))
    if all(x.shape != shape for x in operands):
        check_size(shape, dtype.itemsize)
    return trace.bounded(term)


def cast(trace: Trace, x: Operand, dtype: DType) -> Term:
    if isinstance(x, Term) and x.dtype == dtype:
        return x
    check_dtype(dtype)
    if isinstance(x, Term):
        return _mapped(trace, "cast", dtype, x)
    with np.errstate(all="ignore"):
        return Scalar(array_of(x, dtype))


def apply(trace: Trace, function: str, *operands: Operand) -> Term:
    dtype, result = _signature(function, *map(_type_of, operands))
    if function in _COMPARISONS and is_integer(dtype) and (settled := _beyond_range(function, dtype, *operands)):
        return settled
    terms = [cast(trace, x, dtype) for x in operands]
    if function == "power" and (quicker := _small_power(trace, *terms)):
        return quicker
    return _mapped(trace, function, result, *terms)


def _beyond_range(function: str, dtype: DType, a: Operand, b: Operand) -> Term | None:
    """The constant outcome of comparing with a Python integer that `dtype` cannot hold, as NumPy allows; else None."""
    lowest, highest = limits(dtype)
    if all(isinstance(x, Term) or lowest <= x <= highest for x in (a, b)):
        return None
    outcome = _COMPARISONS[function](*[0 if isinstance(x, Term) else x for x in (a, b)])
    return broadcast(Scalar(np.array(outcome)), broadcast_shapes(*[x.shape for x in (a, b) if isinstance(x, Term)]))


def _small_power(trace: Trace, base: Term, exponent: Term) -> Term | None:
    is_single = exponent.known is Known.WHEN_RECORDED and exponent.size == 1
    if not is_single or len(exponent.shape) > len(base.shape) or base.dtype.itemsize < 4:
        return None
    number = evaluated(exponent).item()
    if number in (1, 2, 3, 4):
        square = base if number == 1 else apply(trace, "multiply", base, base)
        return square if number < 3 else apply(trace, "multiply", square, base if number == 3 else square)
    if number in (0.5, -0.5):  # Unlike the root, the power is infinite at -inf, and has no sign at -0.
        root = where(
            trace, apply(trace, "equal", base, -np.inf), np.inf, apply(trace, "abs", apply(trace, "sqrt", base))
        )
        return root if number > 0 else apply(trace, "divide", 1, root)
    return apply(trace, "divide", 1, base) if number == -1 and base.dtype in FLOAT_TYPES else None


def erf(trace: Trace, x: Term) -> Term:
    real = cast(trace, x, x.dtype if x.dtype in FLOAT_TYPES else FLOAT64)
    return cast(trace, _mapped(trace, "erf", real.dtype, real), x.dtype)


def where(trace: Trace, condition: Operand, a: Operand, b: Operand) -> Term:
    dtype = np.result_type(
        *[x.dtype if isinstance(x, Term) else _type_of(x)(0) if _type_of(x) is not BOOL else x for x in (a, b)]
    )
    return _mapped(trace, "where", dtype, cast(trace, condition, BOOL), cast(trace, a, dtype), cast(trace, b, dtype))
