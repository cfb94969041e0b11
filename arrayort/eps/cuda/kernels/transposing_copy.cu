// The copy of a source that is contiguous along its rows into a target that is contiguous along its columns.
// A tile turns in shared memory, so that reads and writes are both coalesced.
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
constexpr int BYTES = 4;
#endif

using Word = WordOf<BYTES>::Type;

constexpr int TILE = 32, LINES = 8;  // A block is TILE by LINES threads.

// The first two axes of `tiles` count tiles along the columns and along the rows. The others are batch axes.
extern "C" __global__ void transposing_copy(Strided<const void> __restrict__ source, Strided<void> __restrict__ target,
                                            Sizes tiles, Strides source_strides, Strides target_strides,
                                            int64 columns, int64 rows) {
    __shared__ Word tile[TILE][TILE + 1];  // The spare column spreads a line over all banks.
    int64 from = 0, to = 0;
    walk(blockIdx.x, tiles, [&](int axis, int64 coordinate) {
        if (axis < 2) coordinate *= TILE;
        if (axis == 0) columns -= coordinate;
        if (axis == 1) rows -= coordinate;
        from += coordinate * source_strides.of[axis];
        to += coordinate * target_strides.of[axis];
    });
    int lane = threadIdx.x;
#pragma unroll
    for (int step = 0; step < TILE; step += LINES) {
        int column = step + threadIdx.y;
        if (column < columns && lane < rows)
            tile[column][lane] = at_byte<Word>(source, from + column * source_strides.of[0])[lane];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < TILE; step += LINES) {
        int row = step + threadIdx.y;
        if (row < rows && lane < columns) at_byte<Word>(target, to + row * target_strides.of[1])[lane] = tile[lane][row];
    }
}
