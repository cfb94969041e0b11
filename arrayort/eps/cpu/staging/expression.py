"""Stages an expression's instructions on vectors.

A value that is the same in all lanes is computed once, with one lane, and is widened where it meets a full vector.
"""

from collections.abc import Sequence

from arrayort.array.dtypes import FLOAT32
from arrayort.array.protocol import DType
from arrayort.compiler.formula import Expression, Instruction
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.functions import ELEMENTS, apply, cast, loaded
from arrayort.eps.cpu.staging.values import Staged

_BITS_OF_65536 = 0x47800000


def widened(x: Staged, lanes: int) -> Staged:
    return x if x.lanes == lanes else x.shuffle([0] * lanes)


def _from_bits(word: Staged, dtype: DType) -> Staged:
    bits = word if dtype.itemsize == 8 else word.convert("trunc", f"i{8 * dtype.itemsize}")
    return loaded(bits.splat(1).bitcast(ELEMENTS[dtype]), dtype)


def _is_saturated(expression: Expression, position: int) -> bool:
    """Whether the value is a float32 that a quantiser has held between two small constants, and so is no NaN."""
    for function in ("minimum", "fmax"):
        name, dtype, operands, _ = expression.instructions[position]
        if name != function or dtype != FLOAT32:
            return False
        position, bound = operands[0], expression.instructions[operands[1]]
        if bound.name != "constant" or bound.detail & 0x7FFFFFFF > _BITS_OF_65536:
            return False
    return True


def computed(
    k: Builder, expression: Expression, instruction: Instruction, operands: Sequence[Staged], numbers: Sequence[Staged]
) -> Staged:
    """The value of an instruction that reads no memory."""
    name, dtype, positions, detail = instruction
    if name in ("constant", "number"):
        return _from_bits(k.integer(detail) if name == "constant" else numbers[detail], dtype)
    lanes, given = max(x.lanes for x in operands), expression.instructions[positions[0]].dtype
    first, *others = (widened(x, lanes) for x in operands)
    if name == "where":
        return first.select(*others)
    if name == "cast" and dtype.kind in "iu" and dtype.itemsize < 4 and _is_saturated(expression, positions[0]):
        return first.convert("fptosi", "i32").convert("trunc", ELEMENTS[dtype])  # Nothing is out of range.
    return cast(first, given, dtype) if name == "cast" else apply(name, given, first, *others)
