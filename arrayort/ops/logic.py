"""Comparisons, Boolean logic and bit operations."""

import operator
from math import inf

from arrayort.array.protocol import Array, ArrayModule
from arrayort.ops.checks.arguments import check_choice
from arrayort.ops.elementwise import define_binary, define_unary, elementwise
from arrayort.ops.traits import Trait

define_binary("Equal", operator.eq, since=7)
define_binary("Less", operator.lt, since=7)
define_binary("LessOrEqual", operator.le, since=12)
define_binary("Greater", operator.gt, since=7)
define_binary("GreaterOrEqual", operator.ge, since=12)
define_binary("And", operator.and_, since=7)
define_binary("Or", operator.or_, since=7)
define_binary("Xor", operator.xor, since=7)
define_binary("BitwiseAnd", operator.and_, since=18)
define_binary("BitwiseOr", operator.or_, since=18)
define_binary("BitwiseXor", operator.xor, since=18)
define_unary("IsNaN", "isnan", since=9)


@elementwise("Not", since=1)
@elementwise("BitwiseNot", since=18)
def invert(xp: ArrayModule, x: Array) -> Array:
    return ~x


@elementwise("BitShift", since=11)
def bit_shift(xp: ArrayModule, x: Array, count: Array, *, direction: str) -> Array:
    check_choice("direction", direction, ("LEFT", "RIGHT"))
    # CuPy leaves a count outside the type's width undefined. Here it shifts every bit out, as in NumPy.
    last = 8 * x.dtype.itemsize - 1
    is_within = (count >= 0) & (count <= last)
    count = xp.where(is_within, count, last)
    if direction == "LEFT":
        return xp.where(is_within, x << count, 0)
    return x >> count if x.dtype.kind == "i" else xp.where(is_within, x >> count, 0)


@elementwise("IsInf", since=10, traits=Trait.TYPE_BOUND)
def is_inf(xp: ArrayModule, x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return ((x == -inf) & bool(detect_negative)) | ((x == inf) & bool(detect_positive))


@elementwise("Where", since=9, traits=Trait.SELECTS)
def where(xp: ArrayModule, condition: Array, a: Array, b: Array) -> Array:
    return xp.where(condition, a, b)
