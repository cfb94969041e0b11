"""Seeded programs of the primitives agree with NumPy on each instruction set, on any strides, and within bounds."""

import os

import numpy as np
import pytest

from tests.compiler.programs import choice, compiled, random_program
from tests.eps.cpu.guards import fenced, guarded_buffers
from tests.eps.cpu.harness import backwards, channels_last, every_other, fortran

SEEDS = int(os.environ.get("ARRAYORT_TEST_SEEDS", 40))
LAYOUTS = [np.asarray, np.asarray, backwards, channels_last, every_other, fortran]


@pytest.mark.usefixtures("each_target")
@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.quick
def test_a_random_program_gives_what_numpy_does(seed):
    rng = np.random.default_rng([seed, *os.environ["ARRAYORT_CPU"].encode()])
    with np.errstate(all="ignore"):
        program, feeds, expected = random_program(rng)
    feeds = [fenced(choice(rng, LAYOUTS)(x)) for x in feeds]
    shared = compiled(program, feeds, len(expected))
    with guarded_buffers(at_end=bool(seed % 2)):
        guarded = compiled(program, feeds, len(expected))
    for result, wanted in zip(shared + guarded, expected * 2, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_array_equal(result.astype(np.float64), wanted.astype(np.float64))
