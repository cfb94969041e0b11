"""Attention in 16-bit floats, as NVRTC compiles it for real GPUs, run by the PTX interpreter."""

import re
from collections import Counter
from functools import cache

import numpy as np
import pytest
from ml_dtypes import bfloat16

from tests.eps.cuda import simulator
from tests.eps.cuda.kernels.nvrtc import compiled
from tests.eps.cuda.ptx import interpreter
from tests.eps.cuda.ptx.warp import PtxFault
from tests.eps.cuda.sessions import on_gpu
from tests.support import build, floats, node

# Neither length fills its last tile, and the keys take two tiles.
QUERIES, KEYS, DEPTH = 19, 70, 24
TOLERANCES = {np.float16: 4e-3, bfloat16: 3e-2}
# Each is a pattern in the PTX, and what takes its place. The simulator would notice none of them.
PLANTED = {
    "A's squares in row order": (r"(mma\S+\s+{.*?},\s*{\S+,) (\S+,) (\S+,)", r"\1 \3 \2"),
    "B's halves exchanged": (r"(mma\S+\s+{.*?},\s*{.*?},\s*){(\S+), (\S+)}", r"\1{\3, \2}"),
    "the values not transposed": (r"(ldmatrix\S+)\.trans", r"\1"),
}


@cache
def ptx_of(source, architecture):
    return compiled(source, f"compute_{architecture}").ptx


def attend(monkeypatch, dtype, architecture, planted=None):
    """The largest error against the formula in float64, and the instructions that the interpreter executed."""
    simulate, executed = simulator.launch_packed, Counter()

    def launch(source, name, *arguments):
        if "mma.sync" not in source:
            return simulate(source, name, *arguments)
        ptx = ptx_of(source, architecture)
        if planted:
            ptx, changes = re.subn(*planted, ptx)
            assert changes
        return executed.update(interpreter.launch(ptx, *arguments))

    monkeypatch.setattr(simulator, "launch_packed", launch)
    lengths = {"q": QUERIES, "k": KEYS, "v": KEYS}
    feeds = {name: floats(1, 1, length, DEPTH, seed=ord(name), dtype=dtype) for name, length in lengths.items()}
    model = build([node("Attention", list(feeds), ["y"])], feeds, opset=23)
    for info in model.graph.input:  # The optimiser fuses attention only if it knows the heads' size.
        for dimension, size in zip(info.type.tensor_type.shape.dim, feeds[info.name].shape, strict=True):
            dimension.dim_value = size
    (y,) = on_gpu(model).run(None, feeds)
    q, k, v = (x[0, 0].astype(np.float64) for x in feeds.values())
    weights = np.exp(q @ k.T / np.sqrt(DEPTH))
    return np.abs(y[0, 0].astype(np.float64) - weights / weights.sum(1, keepdims=True) @ v).max(), executed


@pytest.mark.parametrize(
    ("dtype", "architecture", "product"),
    [
        (np.float16, 75, "m16n8k8.row.col.f32.f16.f16.f32"),
        (np.float16, 90, "m16n8k16.row.col.f32.f16.f16.f32"),
        (bfloat16, 80, "m16n8k16.row.col.f32.bf16.bf16.f32"),
    ],
)
def test_attention_on_tensor_cores(dtype, architecture, product, stand_in, monkeypatch):
    error, executed = attend(monkeypatch, dtype, architecture)
    assert error < TOLERANCES[dtype]
    loads = {f"ldmatrix.sync.aligned.m8n8.x4{order}.shared.b16" for order in ("", ".trans")}
    assert executed.keys() >= {f"mma.sync.aligned.{product}", *loads}


@pytest.mark.parametrize("mistake", PLANTED)
def test_a_planted_layout_error_is_caught(mistake, stand_in, monkeypatch):
    error, _ = attend(monkeypatch, np.float16, 90, PLANTED[mistake])
    assert error > 20 * TOLERANCES[np.float16]


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("x[threadIdx.x] = threadIdx.x", None),
        ("x[threadIdx.x + 1] = 0", "lane 31 is out of bounds"),
        ("*(int*)((char*)x + (x[0] ? 2 : 0)) = 0", "not aligned"),
        ("if (threadIdx.x) x[0] = __shfl_xor_sync(-1, x[1], 1)", "only some lanes of a warp reach shfl"),
    ],
)
def test_the_interpreter_faults_where_a_gpu_would(statement, fault):
    x = np.ones(32, np.int32)
    ptx = ptx_of(f'extern "C" __global__ void kernel(int* x) {{ {statement}; }}', 80)
    arguments = ptx, (1,), (32,), [np.uint64(x.ctypes.data).tobytes()], np.lib.array_utils.byte_bounds(x)
    if fault:
        with pytest.raises(PtxFault, match=fault):
            interpreter.launch(*arguments)
    else:
        interpreter.launch(*arguments)
        assert x.tolist() == list(range(32))
