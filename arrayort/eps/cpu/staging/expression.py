"""Stages an expression's instructions on vectors.

A value that is the same in all lanes is computed once, with one lane, and is widened where it meets a full vector.
"""

from collections.abc import Sequence

from arrayort.array.protocol import DType
from arrayort.compiler.formula import Expression, Instruction
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.functions import ELEMENTS, apply, cast, loaded
from arrayort.eps.cpu.staging.values import Staged


def widened(x: Staged, lanes: int) -> Staged:
    return x if x.lanes == lanes else x.shuffle([0] * lanes)


def _from_bits(word: Staged, dtype: DType) -> Staged:
    bits = word if dtype.itemsize == 8 else word.convert("trunc", f"i{8 * dtype.itemsize}")
    return loaded(bits.splat(1).bitcast(ELEMENTS[dtype]), dtype)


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
    return cast(first, given, dtype) if name == "cast" else apply(name, given, first, *others)
