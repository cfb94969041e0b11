"""`arrayort doctor`."""

import os
import platform
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from arrayort.api.providers import PEER
from arrayort.comparison.contestants import contestants_named
from arrayort.eps.cpu.threads import cpu_quota, usable_threads
from arrayort.eps.hardware import processor
from arrayort.eps.libraries import Registered
from arrayort.eps.registry import OPTIONAL, all_registered, find_registered
from arrayort.limits import largest_tensor, system_limits, usable_memory
from arrayort.reports.text import byte_size, counted
from arrayort.tools import Exit
from arrayort.tools.arguments import add_json, add_providers
from arrayort.tools.providers import require
from arrayort.tools.text import print_json, print_row
from arrayort.version import __version__

_PACKAGES = ("numpy", "onnx", "llvmlite", "cupy-cuda12x", "cupy-cuda13x", "distributed", PEER)
_VECTOR_FEATURES = ("sse4", "avx", "fma", "f16c", "amx", "neon", "sve", "dotprod", "i8mm", "bf16", "fullfp16")
_VARIABLES = ("ARRAYORT_", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "OPENBLAS_")


def add_arguments(parser: ArgumentParser) -> None:
    add_providers(parser, "fail unless these are available")
    add_json(parser)


def main(arguments: Namespace) -> int:
    facts: dict[str, Any] = {
        "arrayort": __version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "packages": _packages(),
        "cpu": _cpu(),
        "threads": {"usable": usable_threads(0), "machine": os.cpu_count(), "quota": cpu_quota()},
        "memory": _memory(),
        "kernel_cache": _kernel_cache(),
        "providers": list(map(_provider, all_registered())),
        "optional_providers": [_provider(found) for found in map(find_registered, OPTIONAL) if found],
        "environment": {name: value for name, value in sorted(os.environ.items()) if name.startswith(_VARIABLES)},
    }
    if arguments.json:
        print_json(**facts)
    else:
        _print(**facts)
    require(contestants_named(arguments.providers))
    return Exit.SUCCESS


def _packages() -> dict[str, str]:
    from importlib.metadata import distributions

    return {name: found.version for name in _PACKAGES for found in list(distributions(name=name))[:1]}


def _cpu() -> dict[str, Any]:
    from arrayort.eps.cpu.staging.features import host_features
    from arrayort.eps.cpu.staging.target import host_target, runnable

    features = [name for name, on in host_features().items() if on and name.startswith(_VECTOR_FEATURES)]
    return {
        "name": processor().metadata["name"],
        "features": sorted(features),
        "instruction_set": host_target().name,
        "instruction_sets": list(runnable()),
    }


def _memory() -> dict[str, int | None]:
    machine = reader.get_machine_memory_bytes() if (reader := system_limits()) else None
    return {"usable": usable_memory() if reader else None, "machine": machine, "largest_tensor": largest_tensor()}


def _kernel_cache() -> dict[str, Any]:
    from arrayort.eps.cpu.staging.cache import folder

    path = folder().absolute()
    sizes = [os.path.getsize(Path(parent, name)) for parent, _, names in os.walk(path) for name in names]
    nearest = next(filter(os.path.exists, (path, *path.parents)))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
    return {"folder": str(path), "files": len(sizes), "bytes": sum(sizes), "writable": writable}


def _provider(registered: Registered) -> dict[str, Any]:
    devices = [{"type": each.device.type.name, **each.device.metadata} for each in registered.devices]
    reason = registered.unavailable_reason or (None if registered.can_run else "its devices are virtual")
    return {"name": registered.factory.name, "available": registered.can_run, "reason": reason, "devices": devices}


def _print(cpu: dict[str, Any], threads: dict[str, Any], kernel_cache: dict[str, Any], **facts: Any) -> None:
    print_row("arrayort", "{arrayort} on Python {python}, {platform}".format_map(facts))
    print_row("packages", ", ".join(map(" ".join, facts["packages"].items())))
    sets = f"kernels use {cpu['instruction_set']}, of {', '.join(cpu['instruction_sets'])}"
    print_row("cpu", cpu["name"], f"features: {' '.join(cpu['features'])}", sets)
    quota = "no CPU quota" if threads["quota"] is None else f"a CPU quota of {threads['quota']:g}"
    print_row("threads", f"{threads['usable']} of the machine's {threads['machine']}, with {quota}")
    sizes = {name: "unknown" if size is None else byte_size(size) for name, size in facts["memory"].items()}
    print_row("memory", "{usable} of the machine's {machine}; one tensor may take {largest_tensor}".format_map(sizes))
    held = f"{kernel_cache['folder']}: {counted(kernel_cache['files'], 'file')}, {byte_size(kernel_cache['bytes'])}"
    advice = "it cannot be written, so every process compiles its kernels again; set ARRAYORT_CACHE_DIR"
    print_row("cache", held, *[advice] * (not kernel_cache["writable"]))
    print_row("providers", *map(_availability, facts["providers"]))
    print_row("optional", *map(_availability, facts["optional_providers"]))
    print_row("check", "to test a provider on this machine, such as a GPU: arrayort conformance --providers cuda")
    print_row("variables", *map("=".join, facts["environment"].items()))


def _availability(provider: dict[str, Any]) -> str:
    if not provider["available"]:
        return f"{provider['name']} is not available: {provider['reason']}"
    devices = ", ".join(device.get("name", device["type"]) for device in provider["devices"])
    return f"{provider['name']} is available" + f" on {devices}" * bool(devices)
