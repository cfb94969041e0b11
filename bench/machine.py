"""The machine that the benchmark runs on, and the most arithmetic that it can do."""

import ctypes
import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

from arrayort.eps.cpu.staging.builder import Builder
from arrayort.eps.cpu.staging.kernel import routine
from arrayort.eps.cpu.staging.target import host_target
from arrayort.eps.cpu.staging.values import Variable

CORES = len(os.sched_getaffinity(0))
_TURNS = 20_000_000
_ATTEMPTS = 4
_attempt_seconds: list[float] = []


def _multiply_add(k: Builder, *, chains: int) -> None:
    """Independent sums in registers. They start from memory and end there, so LLVM can neither merge nor drop them."""
    memory = k.pointer_parameter("float")
    factor, sums = memory.load(), [Variable(memory.load(chain * k.lanes)) for chain in range(chains)]
    for _ in k.range(_TURNS):
        for total in sums:
            total.set(factor.fma(factor, total.get()))
    for chain, total in enumerate(sums):
        memory.store(chain * k.lanes, total.get())


def peak_gflops() -> float:
    """In float32 on all cores at once: the best attempt so far, since a busy host can spoil several in a row."""
    target = host_target()
    chains = target.tiles[0].rows * target.tiles[0].vectors
    loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(routine(_multiply_add, target, chains=chains)())
    blocks = [(ctypes.c_float * (chains * target.lanes))() for _ in range(CORES)]
    with ThreadPoolExecutor(CORES) as threads:
        for _ in range(_ATTEMPTS):
            start = time.perf_counter()
            list(threads.map(loop, blocks))
            _attempt_seconds.append(time.perf_counter() - start)
    return 2 * CORES * _TURNS * chains * target.lanes / min(_attempt_seconds) / 1e9


def description() -> dict[str, Any]:
    target = host_target()
    hardware = {"cpu": target.cpu, "instructions": target.name, "cores": CORES, "peak GFLOP/s": round(peak_gflops())}
    software = {name: version(name) for name in ("arrayort", "onnxruntime", "openvino")}
    return hardware | {"python": platform.python_version()} | software
