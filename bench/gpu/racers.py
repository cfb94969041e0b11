"""Sessions of arrayort and of ONNX Runtime as racers.

A racer runs its work to the end, and leaves the result on the device. It returns a function that fetches the result.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from onnx import ModelProto

from bench.gpu.decoder import Decoder
from bench.gpu.onnx_layers import INPUT, OUTPUT

Racer: TypeAlias = Callable[[], Callable[[], np.ndarray]]


def peer_with(provider: str) -> Any:
    """The onnxruntime package, if it is installed and has this provider."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with suppress(ImportError):
        if provider in (peer := import_module("onnxruntime")).get_available_providers():
            return peer
    return None


def opened(library: Any, model: ModelProto, provider: str, options: dict[str, str], threads: int = 0) -> Any:
    settings = library.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    session = library.InferenceSession(model.SerializeToString(), settings, [(provider, options)])
    if session.get_providers()[0] != provider:
        raise RuntimeError(f"{library.__name__} cannot start its {provider}")
    return session


def running(library: Any, session: Any, device: str, example: np.ndarray) -> Racer:
    binding = session.io_binding()
    x = library.OrtValue.ortvalue_from_numpy(example, device, 0)
    binding.bind_output(OUTPUT, device, 0)
    binding.bind_ortvalue_input(INPUT, x)

    def run() -> Callable[[], np.ndarray]:
        session.run_with_iobinding(binding)
        return lambda: binding.get_outputs()[0].numpy()

    return run


def generating(library: Any, session: Any, device: str, decoder: Decoder) -> Racer:
    """Each cache is bound as both the past and the present, and so grows in place."""
    binding = session.io_binding()
    caches = {name: library.OrtValue.ortvalue_from_numpy(x.copy(), device, 0) for name, x in decoder.caches.items()}
    binding.bind_output(OUTPUT, device, 0)
    for name, cache in caches.items():
        binding.bind_ortvalue_input(f"past.{name}", cache)
        binding.bind_ortvalue_output(f"present.{name}", cache)

    def run() -> Callable[[], np.ndarray]:
        for position, token in decoder.steps:
            feeds = {
                INPUT: np.array([[token]]),
                "last": np.full(1, position, np.int32),
                "total": np.array(position + 1, np.int32),
            }
            for name, x in feeds.items():
                binding.bind_cpu_input(name, x)
            session.run_with_iobinding(binding)
        return lambda: binding.get_outputs()[0].numpy()

    return run
