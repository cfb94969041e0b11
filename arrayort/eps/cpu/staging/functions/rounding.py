"""Rounds floats to whole numbers. Without SSE4.1, LLVM's own functions would call the C library."""

from arrayort.eps.cpu.staging.floats import FORMATS, has_instructions
from arrayort.eps.cpu.staging.values import Staged


def _by_instruction(x: Staged, name: str) -> Staged:
    # Without the fence, LLVM rounds a widened float16 as a float16, one lane at a time.
    return x.intrinsic("arithmetic.fence").intrinsic(name)


def rint(x: Staged) -> Staged:
    if has_instructions(x, "sse4.1"):
        return _by_instruction(x, "rint")
    always_whole = 2.0 ** FORMATS[x.element].fraction_bits
    return (abs(x) < always_whole).select(((abs(x) + always_whole) - always_whole).copysign(x), x)


def floor(x: Staged) -> Staged:
    if has_instructions(x, "sse4.1"):
        return _by_instruction(x, "floor")
    nearest = rint(x)
    return (nearest > x).select(nearest - 1, nearest)


def ceil(x: Staged) -> Staged:
    return _by_instruction(x, "ceil") if has_instructions(x, "sse4.1") else -floor(-x)


def trunc(x: Staged) -> Staged:
    return _by_instruction(x, "trunc") if has_instructions(x, "sse4.1") else floor(abs(x)).copysign(x)
