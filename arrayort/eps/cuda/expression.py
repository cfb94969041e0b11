"""The recording array module: runs elementwise definitions on symbols and gives back the expression they compute.

A provider turns an expression into one fused kernel or the epilogue of a product. Arithmetic is float32 and logic is
bool; other types may only be converted. Whatever else a definition asks for raises NotRecordable.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from arrayort.array.dtypes import BOOL, FLOAT32
from arrayort.array.protocol import DType

UNARY_FUNCTIONS = ("abs", "ceil", "cos", "erf", "exp", "floor", "log", "log1p", "rint", "sin", "sqrt", "tanh")


class NotRecordable(Exception):
    pass


class Instruction(NamedTuple):
    name: str
    dtype: DType
    operands: tuple[int, ...] = ()  # Numbers of earlier values: the inputs, then the instructions' results.
    constant: str = ""  # From float.hex, under which 0.0 and -0.0 differ and NaN equals itself.


class Expression(NamedTuple):
    inputs: tuple[DType, ...]
    instructions: tuple[Instruction, ...]
    result: int
    dtype: DType


def _operator(name: str, takes: DType, gives: DType | None = None, *, swapped: bool = False) -> Any:
    def method(*operands: Any) -> Symbol:
        return operands[0].tape.apply(name, takes, gives or takes, *(operands[::-1] if swapped else operands))

    return method


@dataclass(eq=False)
class Symbol:
    tape: Tape
    dtype: DType
    source: int | np.generic  # A value's number, or a constant.

    __array_ufunc__ = None  # So that a NumPy scalar on the left defers to the methods below.
    __add__ = __radd__ = _operator("add", FLOAT32)
    __mul__ = __rmul__ = _operator("multiply", FLOAT32)
    __sub__, __rsub__ = _operator("subtract", FLOAT32), _operator("subtract", FLOAT32, swapped=True)
    __truediv__, __rtruediv__ = _operator("divide", FLOAT32), _operator("divide", FLOAT32, swapped=True)
    __neg__ = _operator("negative", FLOAT32)
    __lt__, __gt__ = _operator("less", FLOAT32, BOOL), _operator("less", FLOAT32, BOOL, swapped=True)
    __le__, __ge__ = _operator("less_equal", FLOAT32, BOOL), _operator("less_equal", FLOAT32, BOOL, swapped=True)
    __eq__, __ne__ = _operator("equal", FLOAT32, BOOL), _operator("not_equal", FLOAT32, BOOL)
    __and__, __or__, __xor__ = _operator("and", BOOL), _operator("or", BOOL), _operator("xor", BOOL)
    __invert__ = _operator("not", BOOL)

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        if isinstance(self.source, np.generic):
            with np.errstate(all="ignore"):
                return self.tape.asarray(self.source.astype(dtype))
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else self.tape.apply("cast", self.dtype, dtype, self)

    def __bool__(self) -> bool:
        raise NotRecordable("it branches on a value")


class Tape:
    """The `xp` that a recorded definition gets."""

    def __init__(self, inputs: int) -> None:
        self._inputs = inputs
        self.numbers: dict[Instruction, int] = {}

    def __getattr__(self, name: str) -> Callable[[Symbol], Symbol]:
        if name not in UNARY_FUNCTIONS:
            raise NotRecordable(f"{name} has no vector form")
        return lambda x: self.apply(name, FLOAT32, FLOAT32, x)

    def asarray(self, x: Any, dtype: Any = None) -> Symbol:
        if isinstance(x, Symbol):
            return x.astype(dtype or x.dtype)
        with np.errstate(all="ignore"):
            constant = np.asarray(x, dtype)
        return Symbol(self, constant.dtype, constant.reshape(1)[0])

    def isnan(self, x: Symbol) -> Symbol:
        return x != x

    def maximum(self, a: Symbol | float, b: Symbol | float) -> Symbol:
        return self.apply("maximum", FLOAT32, FLOAT32, a, b)

    def minimum(self, a: Symbol | float, b: Symbol | float) -> Symbol:
        return self.apply("minimum", FLOAT32, FLOAT32, a, b)

    def where(self, condition: Symbol, a: Symbol | float, b: Symbol | float) -> Symbol:
        operands = (self.number(condition, BOOL), self.number(a, FLOAT32), self.number(b, FLOAT32))
        return Symbol(self, FLOAT32, self._append(Instruction("where", FLOAT32, operands)))

    def power(self, x: Symbol, exponent: Symbol | float) -> Symbol:
        constant = self.asarray(exponent).source
        if not isinstance(constant, np.generic) or constant not in (1, 2, 3, 4):
            raise NotRecordable("only constant powers from 1 to 4 have a vector form")
        result = x
        for _ in range(int(constant.item()) - 1):
            result = result * x
        return result

    def apply(self, name: str, takes: DType, gives: DType, *operands: Symbol | float) -> Symbol:
        return Symbol(
            self, gives, self._append(Instruction(name, gives, tuple(self.number(x, takes) for x in operands)))
        )

    def number(self, x: Symbol | float, dtype: DType) -> int:
        symbol = x if isinstance(x, Symbol) else self.asarray(x, dtype)
        if symbol.dtype != dtype:
            raise NotRecordable(f"it computes in {symbol.dtype}")
        if isinstance(symbol.source, np.generic):
            return self._append(Instruction("constant", dtype, constant=float(symbol.source.item()).hex()))
        return symbol.source

    def _append(self, instruction: Instruction) -> int:
        return self.numbers.setdefault(instruction, self._inputs + len(self.numbers))


def record(function: Callable[..., Any], *dtypes: DType, tape_type: type[Tape] = Tape) -> Expression:
    """The expression that `function(xp, *inputs)` computes on inputs of these dtypes."""
    tape = tape_type(len(dtypes))
    try:
        result = function(tape, *(Symbol(tape, dtype, number) for number, dtype in enumerate(dtypes)))
    except (AttributeError, TypeError) as error:
        raise NotRecordable(f"it needs more than a symbol offers ({error})") from error
    number = tape.number(result, result.dtype)
    return Expression(dtypes, tuple(tape.numbers), number, result.dtype)
