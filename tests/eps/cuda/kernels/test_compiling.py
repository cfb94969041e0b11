"""NVRTC builds every kernel file and every generated function for real GPUs, and keeps all of it in registers."""

import re
from functools import cache

import numpy as np
import pytest
from ml_dtypes import bfloat16

from arrayort.array.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT64, UINT32
from arrayort.compiler.formula import Expression, Instruction
from arrayort.compiler.untraceable import DTYPES
from arrayort.eps.cuda.formulas import WalkType
from arrayort.eps.cuda.launches import Launches
from arrayort.eps.cuda.programs import CUBLAS, KERNELS, PROGRAMS, program_number
from arrayort.eps.cuda.recorder import SITE
from tests.eps.cuda.kernels.harness import Comparison, one_node
from tests.eps.cuda.kernels.nvrtc import compiled
from tests.eps.cuda.kernels.test_attention import attention, fused_operators_in_files, keep  # noqa: F401
from tests.eps.cuda.kernels.test_images import REGIONS, roi_align
from tests.eps.cuda.kernels.test_integers import octets
from tests.eps.cuda.kernels.test_packed_weights import product
from tests.eps.cuda.kernels.test_primitives import functions_on
from tests.eps.cuda.test_decoding import grouped
from tests.support import floats

HALVES = np.float16


def scattering(dtype, reduction):
    return one_node("ScatterND", np.ones(4, dtype), np.int64([[1]]), np.ones(1, dtype), reduction=reduction)


# Only attention and the 16-bit casts have code of their own for each generation of GPU.
ON_EACH_GENERATION = {
    "attention float16": attention((2,), 3, 4, 64, 64, floats(3, 4, dtype=HALVES), keep(3, 4), dtype=HALVES),
    "attention bfloat16": attention((2,), 3, 4, 32, 32, dtype=bfloat16),
}
MODELS = {
    **ON_EACH_GENERATION,
    "deep attention float32": attention((2,), 3, 4, 128, 128, floats(4)),
    "attention float32": attention((2,), 3, 4, 64, 64, floats(3, 4)),
    "deep prompt": grouped(3, 4, [7], 7, size=128, angles=(9, 4), dtype=HALVES),
    "token": grouped(1, 4, [5], 5, size=256),
    "layer norm": one_node(
        "SkipLayerNormalization",
        *[floats(2, 3, 8, dtype=HALVES)] * 2,
        *[floats(8, dtype=HALVES)] * 3,
        domain="com.microsoft",
    ),
    "softmax": one_node("Softmax", floats(2, 8)),
    "convolution": one_node(
        "Conv", floats(1, 8, 4, 4, dtype=HALVES), floats(2, 8, 3, 3, dtype=HALVES), floats(2, dtype=HALVES)
    ),
    "depthwise": one_node("Conv", floats(1, 4, 4, 4), floats(4, 1, 3, 3), group=4),
    "integer product": one_node("MatMulInteger", octets(np.uint8, 3, 8), octets(np.int8, 8, 2), np.uint8(3)),
    "quantisation": one_node("DynamicQuantizeLinear", floats(9), outputs=3),
    "packed product": product((1,), 32, 4, 16, dtype=HALVES),
    "unpacking": product((9,), 32, 4, 16, bits=2),
    "roi align": roi_align(REGIONS, [0, 1] * 3),
    "suppression": one_node("NonMaxSuppression", floats(1, 5, 4), floats(1, 2, 5), np.int64([3])),
    "search": one_node("ArgMax", floats(3, 4)),
    "scan": one_node("CumSum", floats(3, 4), np.int64(1)),
    "selection": one_node("TopK", floats(3, 4), np.int64([2]), outputs=2),
    "narrow scatter": scattering(np.int8, "max"),
    "wide scatter": scattering(np.float64, "add"),
}


@pytest.fixture(scope="module")
def launched_by(cupy):
    """By a model's name: the programs that it launches, each with the bytes that the recorder has for its parameter."""

    @cache
    def launched_by(name):
        found, construct = {}, Launches.__init__

        def watched(self, recording, *others):
            construct(self, recording, *others)
            table, starts = recording.table, recording.starts.tolist()
            spans = zip(starts, [*starts[1:], len(table)], strict=False)
            found.update({PROGRAMS[table[at]]: 8 * (stop - at - SITE) for at, stop in spans if table[at] != CUBLAS})

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Launches, "__init__", watched)
            (comparison := Comparison(*MODELS[name])).run(cupy, comparison.feeds)
        return found

    return launched_by


@pytest.mark.parametrize("name", MODELS)
def test_kernels_compile_without_spills(name, launched_by):
    assert launched_by(name)
    for (kernel, source), size in launched_by(name).items():
        for architecture in ("sm_75", "sm_80", "sm_90") if name in ON_EACH_GENERATION else ("sm_90",):
            result = compiled(source, architecture)
            assert set(result.numbers("bytes spill")) == set(result.numbers("bytes stack frame")) == {0}, result.log
            assert re.findall(rf"\.b8 {kernel}_param_\d+\[(\d+)\]", result.ptx) == [str(size)]


def test_no_kernel_is_left_out(launched_by):
    assert {kernel for name in MODELS for kernel, _ in launched_by(name)} == {
        path.stem for path in KERNELS.glob("*.cu")
    }


@pytest.mark.parametrize("dtype", [BOOL, INT8, UINT32, INT64, FLOAT16, BFLOAT16, FLOAT32, FLOAT64], ids=str)
def test_every_function_and_cast_compiles(dtype):
    instructions = [Instruction("input", dtype), Instruction("number", dtype)]
    for name, count in functions_on(dtype):
        result = dtype if name == "erf" else getattr(np, name).resolve_dtypes((*[dtype] * count, None))[-1]
        instructions.append(Instruction(name, result, (0, 1)[:count]))
    instructions += [Instruction("cast", target, (0,)) for target in sorted(DTYPES - {dtype}, key=str)]
    walk = WalkType(Expression(tuple(instructions)), (dtype,), 1, None, (("all", 2),))
    source = PROGRAMS[program_number("scatter", (), (("count", "int64"), ("x", walk)))].source
    assert ".entry scatter(" in compiled(source, "compute_75").ptx
