"""Sine and cosine of staged float32 vectors, good to about one unit in the last place for angles of any size."""

import math
from collections.abc import Sequence
from operator import or_

from arrayort.eps.cpu.staging.math import across
from arrayort.eps.cpu.staging.values import Staged, Variable

_TWO_OVER_PI, _BITS = 0xA2F9836E4E441529FC2757D1F534DDC0DB6295993C439041FE5163AB, 224
_PIECE_BITS = 28  # So that its product with a float32 is exact in a double.
_ONE_OVER_PI = [
    math.ldexp((_TWO_OVER_PI >> shift) % 2**_PIECE_BITS, shift - _BITS - 1)
    for shift in range(_BITS - _PIECE_BITS, -1, -_PIECE_BITS)
]
_LARGE = 2.0**20
_TAYLOR = [(-1) ** n / math.factorial(2 * n + 1) for n in range(6, 0, -1)]


def _less_whole_turns(half_turns: Staged) -> Staged:
    return half_turns - (half_turns * 0.5).intrinsic("rint") * 2


def _half_turns(x: Staged, pieces: Sequence[float]) -> Staged:
    """x / pi, less some even number."""
    wide = x.convert("fpext", "double")
    first, *others = (_less_whole_turns(wide * piece) for piece in pieces)
    return sum(others, first)


def _sine(x: Staged, phase: float) -> Staged:
    """Of x + phase * pi."""
    half_turns = Variable(_half_turns(x, [_ONE_OVER_PI[0], math.fsum(_ONE_OVER_PI[1:])]))
    is_large = x.intrinsic("fabs") > _LARGE
    with x.builder.when(across(is_large.convert("zext", "i32"), or_).first() != 0):
        half_turns.set(is_large.select(_half_turns(x, _ONE_OVER_PI), half_turns.get()))
    whole = (half_turns.get() + phase).intrinsic("rint")
    sign = 1 - _less_whole_turns(whole) * _less_whole_turns(whole) * 2
    angle = ((half_turns.get() - (whole - phase)) * sign * math.pi).convert("fptrunc", "float")
    square, series = angle * angle, angle.like(_TAYLOR[0])
    for coefficient in _TAYLOR[1:]:
        series = series.fma(square, coefficient)
    return (angle * square).fma(series, angle).at_most(1).at_least(-1)


def sin(x: Staged) -> Staged:
    return (x == 0).select(x, _sine(x, 0))  # Which keeps a zero's sign.


def cos(x: Staged) -> Staged:
    return _sine(x, 0.5)
