"""Whole networks on the GPU: against the CPU for their results, and against PyTorch eager for their speed."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from onnx import ModelProto

import arrayort
from bench.agreement import FLOAT_TOLERANCE, difference
from bench.gpu.networks import NETWORKS, Scale
from bench.gpu.onnx_layers import INPUT, OUTPUT, written
from bench.gpu.timing import median_seconds
from bench.results import Table

CUDA = "CUDAExecutionProvider"
_NUMPY = ("CPUExecutionProvider", {"native": "0"})
_VARIANTS = {"default": {}, "graph": {"enable_cuda_graph": "1"}, "NHWC": {"prefer_nhwc": "1"}}
# In a narrow float the GPU may be this many times as far from float32's result as the CPU is.
_NOISE_FACTOR = 3
_FLOAT16_TOLERANCE = 0.03  # Enough to show that the two racers compute the same network.
_TRANSFORMER_TARGET, _LARGE_BATCH_TARGET = 1.5, 1.0


def on_gpu(model: ModelProto, options: dict[str, str]) -> arrayort.InferenceSession:
    session = arrayort.InferenceSession(model, providers=[(CUDA, options), _NUMPY])
    if session.get_providers()[0] != CUDA:
        raise RuntimeError(f"{CUDA} is not available")
    return session


def _wide(y: Any) -> np.ndarray:
    return y.astype(np.float32)


def against_cpu(scale: Scale) -> Table:
    """Each difference is from the CPU's float32 result, as a share of its peak, and the worst of three runs."""
    table = Table("Results against the CPU", {"model": "", "type": "", **dict.fromkeys([*_VARIANTS, "limit"], ".1e")})
    for name, network in NETWORKS.items():
        for dtype in (np.float32, np.float16, bfloat16):
            model, feeds = written(network, scale, dtype).model, {INPUT: network.example(scale, 2, dtype)}
            on_cpu = _wide(arrayort.InferenceSession(model, providers=[_NUMPY]).run(None, feeds)[0])
            if dtype is np.float32:
                expected = on_cpu
            limit = max(FLOAT_TOLERANCE, _NOISE_FACTOR * difference(on_cpu, expected))
            found = {}
            for variant, options in _VARIANTS.items():
                with on_gpu(model, options) as session:
                    found[variant] = np.max(
                        [difference(_wide(session.run(None, feeds)[0]), expected) for _ in range(3)]
                    )
            verdicts = {variant: bool(gap <= limit) for variant, gap in found.items()}
            table.add(name, np.dtype(dtype).name, *map(float, found.values()), limit, **verdicts)
    return table


def _bound(session: arrayort.InferenceSession, example: np.ndarray) -> Callable[[], Any]:
    """Like PyTorch, it takes its input on the GPU and leaves its result there."""
    binding = session.io_binding()
    binding.bind_ortvalue_input(INPUT, arrayort.OrtValue.ortvalue_from_numpy(example, "cuda", 0))
    binding.bind_output(OUTPUT, "cuda", 0)

    def run() -> Any:
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0]

    return run


def against_pytorch(scale: Scale, rounds: int, device: str = "cuda") -> Table:
    """The speed is PyTorch's time over ours with CUDA graphs."""
    from bench.gpu.torch_layers import eager

    times = dict.fromkeys(("PyTorch ms", "default ms", "graph ms", "speed", "target"), ".2f")
    table = Table("Speed against PyTorch eager", {"model": "", "type": "", "batch": "d", **times, "difference": ".1e"})
    for (name, network), dtype in product(NETWORKS.items(), (np.float32, np.float16)):
        model, weights = written(network, scale, dtype)
        layout = {} if network.is_transformer else _VARIANTS["NHWC"]
        sessions = [on_gpu(model, _VARIANTS[variant] | layout) for variant in ("default", "graph")]
        racers = [eager(network, scale, weights, device)]
        racers += [partial(_bound, session) for session in sessions]
        targets = {1: _TRANSFORMER_TARGET if network.is_transformer else None, scale.large_batch: _LARGE_BATCH_TARGET}
        for batch, target in targets.items():
            theirs, *ours = runs = [racer(network.example(scale, batch, dtype)) for racer in racers]
            milliseconds = [1000 * seconds for seconds in median_seconds(runs, rounds)]
            expected, speed = _wide(theirs().cpu().numpy()), milliseconds[0] / milliseconds[-1]
            gap = float(np.max([difference(_wide(run().numpy()), expected) for run in ours]))
            agrees = gap <= (FLOAT_TOLERANCE if dtype is np.float32 else _FLOAT16_TOLERANCE)
            cells = name, np.dtype(dtype).name, batch, *milliseconds, speed, target, gap
            table.add(*cells, speed=speed >= (target or 0), difference=agrees)
    return table
