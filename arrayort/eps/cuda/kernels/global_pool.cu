// The mean or maximum over the positions of x [planes, positions, inner].
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
#endif

// A block has `lanes` inner elements of one plane, a power of 2 up to 32, and its other threads share the positions.
extern "C" __global__ void AT_MOST_THREADS(1024)
global_pool(const T* __restrict__ x, T* __restrict__ y, int64 positions, int64 inner, int lanes,
            Divisor blocks_per_plane, bool averages) {
    __shared__ float of_warps[32][32];
    auto combine = [=](float a, float b) { return averages ? a + b : maximum(a, b); };
    int64 plane = blockIdx.x, column = split_off(plane, blocks_per_plane) * lanes + threadIdx.x % lanes;
    float result = averages ? 0 : -infinity();
    if (column < inner) {
#pragma unroll 4
        for (int64 position = threadIdx.x / lanes; position < positions; position += blockDim.x / lanes)
            result = combine(result, widen(x[(plane * positions + position) * inner + column]));
    }
    of_warps[threadIdx.x / 32][threadIdx.x % 32] = result = across_warp(result, combine, lanes);
    __syncthreads();
    if (threadIdx.x >= lanes || column >= inner) return;
    for (int warp = 1; warp < blockDim.x / 32; warp++) result = combine(result, of_warps[warp][threadIdx.x]);
    y[plane * inner + column] = narrow<T>(averages ? result / positions : result);
}
