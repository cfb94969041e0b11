"""How near the kernels that only stream memory come to the speed of a copy."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from onnx import NodeProto
from onnx.helper import make_node

from arrayort.eps import Kernel
from arrayort.eps.cuda.claims import claims
from arrayort.eps.cuda.compiler import CudaCompiler
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.options import Options
from arrayort.eps.registry import find_registered
from arrayort.graph.load import load_model
from arrayort.partition.offer import GraphOffer
from bench.gpu.networks import Scale
from bench.gpu.onnx_layers import model_of
from bench.gpu.report import Report
from bench.gpu.timing import median_seconds

TARGET = 0.8
_WIDTH = 1024
_BURST = 20  # Calls between two waits, so that the GPU is never idle.
# x and skip are matrices, and scale and bias are rows.
_CASES = {
    "LayerNormalization": [make_node("LayerNormalization", ["x", "scale", "bias"], ["y"])],
    "RMSNormalization": [make_node("RMSNormalization", ["x", "scale"], ["y"])],
    "Softmax": [make_node("Softmax", ["x"], ["y"])],
    "Add": [make_node("Add", ["x", "skip"], ["y"])],
    "bias and Gelu": [make_node("Add", ["x", "bias"], ["sum"]), make_node("Gelu", ["sum"], ["y"])],
    "gate": [make_node("Sigmoid", ["x"], ["gate"]), make_node("Mul", ["gate", "skip"], ["y"])],
}


def _compiled(gpu: Gpu, nodes: list[NodeProto], scale: Scale, dtype: Any) -> tuple[Kernel, list[Any]]:
    """The one kernel that the provider makes of `nodes`, and its inputs. A session would add copies to the time."""
    rng = np.random.default_rng(0)
    matrices = {name: rng.random((scale.rows, _WIDTH), np.float32).astype(dtype) for name in ("x", "skip")}
    rows = {name: rng.random(_WIDTH).astype(dtype) for name in ("scale", "bias")}
    graph = load_model(model_of(nodes, matrices, rows)).graph
    registered, offer = find_registered("CUDAExecutionProvider"), GraphOffer(graph, list(graph.nodes), {})
    assert registered is not None
    (claim,) = claims(offer, CudaCompiler(gpu, Options()), registered.devices[0], Options())
    with gpu.running():
        return claim.compile(), [value and gpu.xp.asarray(matrices[value.name]) for value in claim.inputs]


def _burst(gpu: Gpu, kernel: Callable[..., object], inputs: Sequence[Any]) -> None:
    with gpu.running():
        for _ in range(_BURST):
            kernel(*inputs)


def against_copy(scale: Scale, rounds: int, report: Report) -> None:
    """Bandwidth counts each byte that is read or written."""
    import cupy

    gpu = Gpu(cupy)
    columns = {"kernel": "", "type": "", "GB/s": ".0f", "copy GB/s": ".0f", "share": ".0%"}
    table = report.table(f"Bandwidth against a copy, with a target of {TARGET:.0%}", columns)
    for (name, nodes), dtype in product(_CASES.items(), (np.float32, np.float16)):
        kernel, inputs = _compiled(gpu, nodes, scale, dtype)
        matrices = [x for x in inputs if x is not None and x.ndim == 2]
        bursts = [partial(_burst, gpu, kernel, inputs), partial(_burst, gpu, matrices[0].copy, ())]
        ours, copy = (_BURST * matrices[0].nbytes / seconds / 1e9 for seconds in median_seconds(bursts, rounds))
        ours, copy = ours * (len(matrices) + 1), copy * 2
        table.add(name, np.dtype(dtype).name, ours, copy, ours / copy, share=ours / copy >= TARGET)
