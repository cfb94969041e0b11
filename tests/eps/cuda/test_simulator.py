"""The simulator runs right kernels rightly, and exposes the faults that it is there to find."""

import numpy as np
import pytest

from tests.eps.cuda.simulator import KernelFault, Memory, launch

SUMS = """
struct __align__(8) Pair { float first, second; };

extern "C" __global__ void sums(const float* x, float* y, int mistake) {
    __shared__ float partial[2];
    if (mistake == 1 && threadIdx.x == 5) return;
    Pair pair = *(const Pair*)(x + (blockIdx.x * 64 + threadIdx.x) * 2 + (mistake == 2 ? 2 : mistake == 3));
    float sum = pair.first + pair.second;
    for (int distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
    partial[threadIdx.x / 32] = sum;
    if (mistake == 4 && threadIdx.x >= 32) return;
    if (mistake != 5) __syncthreads();
    if (threadIdx.x == 0) y[blockIdx.x] = partial[0] + partial[1];
}
"""
X = np.arange(256, dtype=np.float32).reshape(2, 128)


def sums(mistake, grid=(2,)):
    y = np.zeros(2, np.float32)
    launch(SUMS, "sums", grid, (64,), (Memory(X), Memory(y), mistake))
    return y


def test_threads_meet_at_shuffles_and_barriers():
    np.testing.assert_array_equal(sums(np.int32(0)), X.sum(1))


def test_a_missing_barrier_gives_wrong_values():
    assert np.isnan(sums(np.int32(5))).any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [(1, "part of the warp"), (2, "outside its arguments"), (3, "misaligned"), (4, "part of the block")],
)
def test_faults_are_reported(mistake, message):
    with pytest.raises(KernelFault, match=message):
        sums(np.int32(mistake))


def test_an_argument_of_the_wrong_width_is_refused():
    with pytest.raises(KernelFault, match=r"parameters of \[8, 8, 4\] bytes, but got \[8, 8, 8\]"):
        sums(0)


@pytest.mark.parametrize("grid", [(0,), (1, 65536), (2**31,)])
def test_a_grid_beyond_the_limits_is_refused(grid):
    with pytest.raises(KernelFault, match="cannot be launched"):
        sums(np.int32(0), grid)
