"""Staged values. Their operators compute nothing: each adds an instruction to the function being built."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from arrayort.eps.cpu.staging.builder import Builder

ELEMENT_BYTES = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "bfloat": 2, "float": 4, "double": 8}
_FLOATS = ("float", "double")


def type_name(element: str, lanes: int) -> str:
    return f"<{lanes} x {element}>" if lanes else element


def literal(number: float, element: str, lanes: int) -> str:
    # LLVM spells a float as the bits of the double that equals it.
    exact = np.float32(number) if element == "float" else number
    text = "0x" + struct.pack(">d", exact).hex() if element in _FLOATS else str(int(number))
    return f"splat ({element} {text})" if lanes else text


def _arithmetic(on_integers: str, on_floats: str = "", *, swapped: bool = False) -> Any:
    def method(self: Staged, other: Operand) -> Staged:
        a, b = (self.like(other), self) if swapped else (self, self.like(other))
        return self.derive(f"{on_floats if self.element in _FLOATS else on_integers} {a}, {b.name}")

    return method


def _comparison(on_integers: str, on_floats: str) -> Any:
    def method(self: Staged, other: Operand) -> Staged:
        test = f"fcmp {on_floats}" if self.element in _FLOATS else f"icmp {on_integers}"
        return self.derive(f"{test} {self}, {self.like(other).name}", "i1")

    return method


@dataclass(eq=False, slots=True)
class Staged:
    """An integer, float or truth value; a vector of them if `lanes` is not 0."""

    builder: Builder
    name: str
    element: str
    lanes: int = 0

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swapped=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swapped=True)
    # Unsigned: these are for counts, which are never negative.
    __floordiv__, __mod__ = _arithmetic("udiv"), _arithmetic("urem")
    __and__, __or__, __xor__ = _arithmetic("and"), _arithmetic("or"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr")
    __lt__, __le__ = _comparison("slt", "olt"), _comparison("sle", "ole")
    __gt__, __ge__ = _comparison("sgt", "ogt"), _comparison("sge", "oge")
    __eq__, __ne__ = _comparison("eq", "oeq"), _comparison("ne", "une")
    # LLVM's integers have no sign. The operators above read them as signed, and these methods as unsigned.
    unsigned_less, unsigned_less_equal = _comparison("ult", ""), _comparison("ule", "")
    unsigned_shift_right = _arithmetic("lshr")

    def __neg__(self) -> Staged:
        return self.derive(f"fneg {self}") if self.element in _FLOATS else 0 - self

    def __abs__(self) -> Staged:
        return self.intrinsic("fabs") if self.element in _FLOATS else (self < 0).select(-self, self)

    def __invert__(self) -> Staged:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a staged value is unknown until the kernel runs: use Builder.when or Staged.select")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return type_name(self.element, self.lanes)

    @property
    def width(self) -> int:
        """The width of one lane, in bits."""
        return 8 * ELEMENT_BYTES[self.element]

    def derive(self, instruction: str, element: str = "") -> Staged:
        """The result of an instruction that keeps the number of lanes."""
        return Staged(self.builder, self.builder.assign(instruction), element or self.element, self.lanes)

    def like(self, other: Operand) -> Staged:
        if not isinstance(other, Staged):
            return Staged(self.builder, literal(other, self.element, self.lanes), self.element, self.lanes)
        return other.splat(self.lanes) if self.lanes and not other.lanes else other

    def splat(self, lanes: int = 0) -> Staged:
        """A vector of this scalar, by default with the builder's number of lanes."""
        builder = self.builder
        first = builder.assign(f"insertelement <1 x {self.element}> poison, {self}, i32 0")
        return Staged(builder, first, self.element, 1).shuffle([0] * (lanes or builder.lanes))

    def shuffle(self, order: list[int], second: Staged | None = None) -> Staged:
        """Picks lanes by number. The lanes of `second` are numbered after this vector's lanes."""
        indices = f"<{len(order)} x i32> <{', '.join(f'i32 {index}' for index in order)}>"
        other = f"{self.type} poison" if second is None else second
        name = self.builder.assign(f"shufflevector {self}, {other}, {indices}")
        return Staged(self.builder, name, self.element, len(order))

    def first(self) -> Staged:
        return self.lane(0)

    def lane(self, number: Operand) -> Staged:
        name = self.builder.assign(f"extractelement {self}, {self.builder.integer(number, 'i32')}")
        return Staged(self.builder, name, self.element)

    def with_lane(self, number: Staged, value: Staged) -> Staged:
        return self.derive(f"insertelement {self}, {value}, {number}")

    def packed(self) -> Staged:
        """These truth values as the bits of a 64-bit integer, the first lane lowest."""
        bits = Staged(self.builder, self.builder.assign(f"bitcast {self} to i{self.lanes or 1}"), f"i{self.lanes or 1}")
        return bits if self.lanes == 64 else bits.convert("zext", "i64")

    def any(self) -> Staged:
        """Whether any lane of these truth values is true, as a scalar."""
        return self.packed() != 0

    def lowest_bit(self) -> Staged:
        """The position of the lowest set bit of this 64-bit integer, which must not be 0."""
        return self.derive(self.builder.external("llvm.cttz.i64", "i64", self, self.builder.integer(1, "i1")))

    def select(self, if_true: Operand, if_false: Operand) -> Staged:
        """Chooses by this truth value. At least one of the two choices must be staged, to give the type."""
        model = if_true if isinstance(if_true, Staged) else if_false
        assert isinstance(model, Staged)
        return model.derive(f"select {self}, {model.like(if_true)}, {model.like(if_false)}")

    def at_most(self, bound: Operand) -> Staged:
        """A NaN stays; a NaN bound is ignored."""
        return (self > bound).select(bound, self)

    def at_least(self, bound: Operand) -> Staged:
        return (self < bound).select(bound, self)

    def convert(self, instruction: str, element: str) -> Staged:
        return self.derive(f"{instruction} {self} to {type_name(element, self.lanes)}", element)

    def bitcast(self, element: str) -> Staged:
        lanes = self.lanes * ELEMENT_BYTES[self.element] // ELEMENT_BYTES[element]
        name = self.builder.assign(f"bitcast {self} to {type_name(element, lanes)}")
        return Staged(self.builder, name, element, lanes)

    def bits(self) -> Staged:
        """The bits of a float, as an integer of the same width."""
        return self.bitcast(f"i{self.width}")

    def copysign(self, sign: Operand) -> Staged:
        return self.intrinsic("copysign", sign)

    def intrinsic(self, name: str, *others: Operand) -> Staged:
        """One of LLVM's float functions, such as sqrt."""
        suffix = f"v{self.lanes}" * bool(self.lanes) + ("f64" if self.element == "double" else "f32")
        call = self.builder.external(f"llvm.{name}.{suffix}", self.type, self, *map(self.like, others))
        return self.derive(call)

    def fma(self, factor: Operand, addend: Operand) -> Staged:
        """Products and sums are never fused unless a kernel asks, so that a chain rounds as its operators do."""
        return self.intrinsic("fmuladd", factor, addend)


Operand: TypeAlias = Staged | float


class Variable:
    """A value that changes in loops and branches. LLVM keeps it in a register."""

    def __init__(self, initial: Staged) -> None:
        self._model, self._slot = initial, initial.builder.stack(initial.type)
        self.set(initial)

    def get(self) -> Staged:
        return self._model.derive(f"load {self._model.type}, {self._slot}")

    def set(self, value: Operand) -> None:
        self._model.builder.emit(f"store {self._model.like(value)}, {self._slot}")

    def add(self, amount: Operand) -> None:
        self.set(self.get() + amount)
