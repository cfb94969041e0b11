"""The ways in which a product multiplies. Narrow operands are packed into int32 words, two or four along the depth."""

from collections.abc import Callable
from typing import NamedTuple

from arrayort.eps.cpu.staging.target import Target
from arrayort.eps.cpu.staging.values import Staged


class Arithmetic(NamedTuple):
    left: str  # The LLVM element type of the left operand.
    sums: str
    multiply_add: Callable[[Staged, Staged, Staged], Staged]  # (a row's element, weights, sums) -> new sums
    unroll: int  # Steps of depth in one turn of the loop. With more, LLVM regroups integer sums and spills them.
    narrow_weights: bool = False  # True if weights are stored as bfloat16 while the rows are float32.
    spare_rows: int = 0  # Rows that a tile gives up, to free registers that the multiplication needs.


def _call(name: str, result: Staged, *arguments: Staged) -> Staged:
    return result.derive(result.builder.external(f"llvm.{name}", result.type, *arguments))


def _int16_pairs(a: Staged, b: Staged, sums: Staged) -> Staged:
    a, b = a.bitcast("i16"), b.bitcast("i16")
    if sums.builder.target.architecture == "x86_64":  # With VNNI, LLVM joins this product and sum into one instruction.
        name = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[sums.lanes]
        return sums + _call(f"x86.{name}", sums, a, b)
    products = a.convert("sext", "i32") * b.convert("sext", "i32")
    return sums + products.shuffle(list(range(0, a.lanes, 2))) + products.shuffle(list(range(1, a.lanes, 2)))


def _byte_dot(a: Staged, b: Staged, sums: Staged) -> Staged:
    name = "aarch64.neon.usdot.v4i32.v16i8" if sums.lanes == 4 else f"x86.avx512.vpdpbusd.{32 * sums.lanes}"
    return _call(name, sums, sums, a.bitcast("i8"), b.bitcast("i8"))


def _small_bytes(a: Staged, b: Staged, sums: Staged) -> Staged:
    name = {8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}[sums.lanes]
    pairs = _call(f"x86.{name}", sums.bitcast("i16"), a.bitcast("i8"), b.bitcast("i8"))
    return _int16_pairs(pairs.bitcast("i32"), sums.like(0x10001), sums)


def _bfloat16_dot(a: Staged, b: Staged, sums: Staged) -> Staged:
    name = "aarch64.neon.bfdot.v4f32.v8bf16" if sums.lanes == 4 else f"x86.avx512bf16.dpbf16ps.{32 * sums.lanes}"
    return _call(name, sums, sums, a.bitcast("bfloat"), b.bitcast("bfloat"))


FLOATS = Arithmetic("float", "float", Staged.fma, 4)
BFLOAT16_WEIGHTS = FLOATS._replace(narrow_weights=True)
BFLOAT16_PAIRS = Arithmetic("i32", "float", _bfloat16_dot, 4)
INT16_PAIRS = Arithmetic("i32", "i32", _int16_pairs, 2)
# Unsigned rows times signed weights.
_BYTE_DOTS = Arithmetic("i32", "i32", _byte_dot, 4)
_SMALL_BYTES = Arithmetic("i32", "i32", _small_bytes, 2, spare_rows=1)
# With weights no larger than this, the sum of two products with bytes cannot saturate an int16.
SMALL_WEIGHT = 64


def byte_arithmetic(target: Target, weights_are_small: bool) -> Arithmetic | None:
    """An exact way to multiply uint8 by int8 without widening them first, if the CPU has one."""
    if target.has({"avx512": "avx512vnni", "avx2": "avxvnni", "neon": "i8mm"}.get(target.name)):
        return _BYTE_DOTS
    return _SMALL_BYTES if weights_are_small and target.name in ("avx2", "avx512") else None


def has_bfloat16_dot(target: Target) -> bool:
    return target.has({"avx512": "avx512bf16", "neon": "bf16"}.get(target.name))
