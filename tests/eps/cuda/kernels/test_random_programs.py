"""Seeded programs of the primitives give on generated kernels exactly what they give on NumPy."""

import os

import numpy as np
import pytest

from arrayort.compiler.blueprint import Script
from arrayort.compiler.operations import Argument, Group, Operation
from arrayort.compiler.region import Region
from arrayort.compiler.reporting import Note
from arrayort.eps.cuda.compiler import CudaCompiler
from arrayort.eps.cuda.gpu import Gpu
from arrayort.eps.cuda.options import Options
from tests.eps.cuda.kernels.harness import backwards, contiguous, every_other, fortran

programs = pytest.importorskip("tests.compiler.programs", exc_type=ImportError, reason="it needs llvmlite")


@pytest.mark.parametrize("seed", range(int(os.environ.get("ARRAYORT_TEST_SEEDS", 12))))
def test_a_random_program_gives_what_numpy_does(seed, cupy):
    rng, compiler = np.random.default_rng(seed), CudaCompiler(Gpu(cupy), Options())
    with np.errstate(all="ignore"):
        program, feeds, expected = programs.random_program(rng)
    places = [programs.choice(rng, [contiguous, backwards, every_other, fortran]) for _ in feeds]
    feeds = [place(cupy, x) if x.size else cupy.asarray(x) for place, x in zip(places, feeds, strict=True)]
    inputs, outputs = range(1, 1 + len(feeds)), range(1 + len(feeds), 1 + len(feeds) + len(expected))
    operation = Operation(0, program, list(map(Argument, inputs)), outputs, "program", Note(""))
    region = Region(Script([Group([operation], outputs, outputs[:1], compiler.number)], inputs, outputs), compiler)
    with compiler.gpu.running():
        results = [y.get() for y in region(*feeds)]
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_array_equal(result.astype(np.float64), wanted.astype(np.float64))
