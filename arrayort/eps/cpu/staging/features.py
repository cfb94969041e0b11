"""What this CPU can do, by LLVM's names."""

import ctypes
import sys

import llvmlite.binding as llvm

# Arm's dot products, each with its name in macOS's sysctl and its bit in Linux's AT_HWCAP2.
_ARM_DOT_PRODUCTS = {"i8mm": (b"hw.optional.arm.FEAT_I8MM", 13), "bf16": (b"hw.optional.arm.FEAT_BF16", 14)}
_AT_HWCAP2 = 26


def architecture_of(triple: str) -> str:
    return triple.split("-")[0].replace("arm64", "aarch64")


def host_features() -> dict[str, bool]:
    """On Arm the system is asked too: LLVM lists no feature at all under macOS, and only some under Linux."""
    features = dict(llvm.get_host_cpu_features())
    if architecture_of(llvm.get_process_triple()) == "aarch64":
        features |= {name: _system_reports(*keys) for name, keys in _ARM_DOT_PRODUCTS.items()}
    return features


def _system_reports(sysctl_name: bytes, hwcap2_bit: int) -> bool:
    if sys.platform == "darwin":
        value = ctypes.c_int(0)  # Stays 0 if an older macOS does not know the name.
        size = ctypes.c_size_t(ctypes.sizeof(value))
        ctypes.CDLL(None).sysctlbyname(sysctl_name, ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
        return bool(value.value)
    return sys.platform == "linux" and bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(_AT_HWCAP2)) >> hwcap2_bit & 1)
