"""Whole networks on the GPU, against the CPU's results."""

from typing import Any

import numpy as np
from ml_dtypes import bfloat16
from onnx import ModelProto

import arrayort
from bench.agreement import FLOAT_TOLERANCE, difference
from bench.gpu.networks import NETWORKS, Scale
from bench.gpu.onnx_layers import INPUT, written
from bench.gpu.report import Report

CUDA = "CUDAExecutionProvider"
_NUMPY = ("CPUExecutionProvider", {"native": "0"})
_VARIANTS = {"default": {}, "graph": {"enable_cuda_graph": "1"}, "NHWC": {"prefer_nhwc": "1"}}
# In a narrow float the GPU may be this many times as far from float32's result as the CPU is.
_NOISE_FACTOR = 3


def on_gpu(model: ModelProto, options: dict[str, str]) -> arrayort.InferenceSession:
    session = arrayort.InferenceSession(model, providers=[(CUDA, options), _NUMPY])
    if session.get_providers()[0] != CUDA:
        raise RuntimeError(f"{CUDA} is not available")
    return session


def _wide(y: Any) -> np.ndarray:
    return y.astype(np.float32)


def against_cpu(scale: Scale, report: Report) -> None:
    """Each difference is from the CPU's float32 result, as a share of its peak, and the worst of three runs."""
    columns = {"model": "", "type": "", **dict.fromkeys([*_VARIANTS, "limit"], ".1e")}
    table = report.table("Results against the CPU", columns)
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
