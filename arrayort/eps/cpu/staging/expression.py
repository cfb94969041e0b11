"""Stages a recorded expression on vectors."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from arrayort.array.dtypes import BOOL, FLOAT32, INT32
from arrayort.array.protocol import DType
from arrayort.eps.cpu.staging import math, trigonometry
from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import ELEMENTS
from arrayort.eps.cpu.staging.values import Staged
from arrayort.ops.expression import Expression, Instruction

_FUNCTIONS: dict[str, Callable[..., Staged]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "where": Staged.select,
    "maximum": math.maximum,
    "minimum": math.minimum,
    "bfloat16_bits": math.bfloat16_bits,
    "erf": math.erf,
    "exp": math.exp,
    "log": math.log,
    "log1p": math.log1p,
    "tanh": math.tanh,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "abs": partial(Staged.intrinsic, name="fabs"),
    "ceil": partial(Staged.intrinsic, name="ceil"),
    "floor": partial(Staged.intrinsic, name="floor"),
    "rint": partial(Staged.intrinsic, name="rint"),
    "sqrt": partial(Staged.intrinsic, name="sqrt"),
}
_COMPILED_IN = frozenset(float(x).hex() for x in (0, -0.0, 0.5, 1, -1, 2, 3, 6, 255, "inf", "-inf", "nan"))


def _cast(x: Staged, source: DType, target: DType) -> Staged:
    """From float to integer only for values in range, and between integers only to a wider one."""
    if target == BOOL:
        return x != 0
    if target == FLOAT32:
        return x.convert("sitofp" if source.kind == "i" else "uitofp", "float")
    if source != FLOAT32:
        return x.convert("sext" if source.kind == "i" else "zext", ELEMENTS[target])
    whole = x.convert("fptosi", "i32")
    return whole if target == INT32 else whole.convert("trunc", ELEMENTS[target])


@lru_cache(maxsize=4096)
def without_numbers(expressions: tuple[Expression, ...]) -> tuple[tuple[Expression, ...], tuple[float, ...]]:
    """Takes out the constants that a compiler gains nothing from, so that more layers share a kernel."""
    numbers: list[float] = []

    def general(instruction: Instruction) -> Instruction:
        if instruction.name != "constant" or instruction.dtype != FLOAT32 or instruction.constant in _COMPILED_IN:
            return instruction
        numbers.append(float.fromhex(instruction.constant))
        return Instruction("number", FLOAT32, (), str(len(numbers) - 1))

    return tuple(e._replace(instructions=tuple(map(general, e.instructions))) for e in expressions), tuple(numbers)


def evaluate(k: Builder, expression: Expression, inputs: Sequence[Staged]) -> Staged:
    """The inputs and the result are as stored in memory, where a bool is a byte."""
    dtypes = [*expression.inputs, *(instruction.dtype for instruction in expression.instructions)]
    values = [x != 0 if dtype == BOOL else x for x, dtype in zip(inputs, expression.inputs, strict=True)]
    for name, dtype, operands, constant in expression.instructions:
        if name == "constant":
            values.append(k.vector(float.fromhex(constant), "i1" if dtype == BOOL else ELEMENTS[dtype]))
        elif name == "number":
            values.append(k.numbers[int(constant)].splat())
        elif name == "cast":
            values.append(_cast(values[operands[0]], dtypes[operands[0]], dtype))
        else:
            values.append(_FUNCTIONS[name](*(values[number] for number in operands)))
    result = values[expression.result]
    return result.convert("zext", "i8") if expression.dtype == BOOL else result
