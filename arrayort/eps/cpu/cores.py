"""How many full cores some CPUs amount to. A second hyperthread adds nothing, and an efficiency core adds half."""

import ctypes
import struct
import sys
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

_DEVICES = Path("/sys/devices")
_LEAST_FULL_CAPACITY = 0.7  # As a share of the best core's capacity. Intel's favoured cores differ by a few percent.


@cache
def full_cores(cpus: frozenset[int]) -> int:
    """How many full cores `cpus` amount to. At least 2 for two CPUs, as a lone core does gain from its hyperthread."""
    try:
        are_full = _cores(cpus)
    except (OSError, ValueError):  # A sandbox may hide the topology.
        are_full = []
    count = sum(are_full) + (len(are_full) - sum(are_full)) // 2 if any(are_full) else len(are_full) or len(cpus)
    return min(max(count, 2), len(cpus))


def _cores(cpus: Collection[int]) -> Sequence[bool]:
    """For each physical core, whether it is a full core and not an efficiency core."""
    if sys.platform == "darwin":
        return [True] * _sysctl("hw.perflevel0.physicalcpu") + [False] * _sysctl("hw.perflevel1.physicalcpu")
    if sys.platform == "win32":
        size = ctypes.c_ulong()
        ask = ctypes.windll.kernel32.GetLogicalProcessorInformationEx
        ask(0, None, ctypes.byref(size))  # 0 selects cores. With no buffer, the call gives the size needed.
        records = ctypes.create_string_buffer(size.value)
        return _windows_cores(records.raw) if ask(0, records, ctypes.byref(size)) else []
    return _linux_cores(cpus)


def _sysctl(name: str) -> int:
    """The value of a macOS setting, or 0 for a name that this Mac lacks."""
    value, size = ctypes.c_int(), ctypes.c_size_t(4)
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t())
    return value.value


def _windows_cores(records: bytes) -> list[bool]:
    classes = []
    while records:
        size, efficiency_class = struct.unpack_from("4xIxB", records)  # A higher class is a quicker core.
        classes.append(efficiency_class)
        records = records[size:]
    return [each == max(classes) for each in classes]


def _linux_cores(cpus: Collection[int]) -> list[bool]:
    atoms = _DEVICES / "cpu_atom/cpus"  # Lists Intel's efficiency cores. On Arm each core has a capacity instead.
    efficient, capacities = _listed(atoms.read_text()) if atoms.exists() else (), {}
    for cpu in cpus:
        folder = _DEVICES / f"system/cpu/cpu{cpu}"
        capacity = int(file.read_text()) if (file := folder / "cpu_capacity").exists() else 1
        capacities[(folder / "topology/thread_siblings_list").read_text()] = 0 if cpu in efficient else capacity
    return [capacity >= _LEAST_FULL_CAPACITY * max(capacities.values()) for capacity in capacities.values()]


def _listed(text: str) -> set[int]:
    """The CPUs in a text such as "0-3,8"."""
    spans = [span.split("-") for span in text.strip().split(",") if span]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}
