"""The register in which each thread says how its float arithmetic rounds, and whether it flushes subnormals to 0."""

from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.values import Staged

_FLUSH_BITS = {"x86_64": 0x8040, "aarch64": 1 << 24}  # For both inputs and results.
_X86_EXCEPTION_FLAGS = 0x3F


def flush_bits(k: Builder) -> int:
    return _FLUSH_BITS.get(k.target.architecture, 0)


def float_mode(k: Builder) -> Staged:
    if k.target.architecture == "x86_64":
        word = k.stack("i32")
        k.emit(k.external("llvm.x86.sse.stmxcsr", "void", word))
        return word[0].convert("zext", "i64") & ~_X86_EXCEPTION_FLAGS
    if k.target.architecture == "aarch64":
        return k.integer(0).derive(k.external("llvm.aarch64.get.fpcr", "i64"))
    return k.integer(0)


def set_float_mode(k: Builder, mode: Staged) -> None:
    with k.when(mode != float_mode(k)):  # Writing the register is slower than reading it.
        if k.target.architecture == "x86_64":
            word = k.stack("i32")
            word[0] = mode.convert("trunc", "i32")
            k.emit(k.external("llvm.x86.sse.ldmxcsr", "void", word))
        elif k.target.architecture == "aarch64":
            k.emit(k.external("llvm.aarch64.set.fpcr", "void", mode))
