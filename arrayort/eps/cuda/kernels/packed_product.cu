// A few rows times packed weights, which are never unpacked into memory. The depth is a multiple of 16.
#include "packed.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int BITS = 4;
#endif

constexpr int COLUMNS = 2;  // Of a warp, which share its loads of the row.
constexpr int VECTOR = 16 / sizeof(T), PER_WORD = 32 / BITS;

// Warps of one column and different rows are neighbours, so that the weights come from memory once.
extern "C" __global__ void packed_product(const T* __restrict__ a, const uint8* __restrict__ b,
                                          const T* __restrict__ scales, const uint8* __restrict__ zero_points,
                                          const T* __restrict__ bias, T* __restrict__ y, Divisor rows, int64 columns,
                                          Packing packing) {
    int64 warp = thread_number() / 32, row = split_off(warp, rows), first = warp * COLUMNS;
    if (first >= columns) return;
    float sums[COLUMNS] = {};
#pragma unroll 2
    for (int k = threadIdx.x % 32 * 16; k < packing.depth; k += 32 * 16) {
        Floats<VECTOR> values[16 / VECTOR];
#pragma unroll
        for (int i = 0; i < 16 / VECTOR; i++) values[i] = load<VECTOR>(a + row * packing.depth + k + i * VECTOR);
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            int64 column = min(first + c, columns - 1);
            auto words = load_pack<16 / PER_WORD>(at_byte<uint32>(b, byte_of<BITS>(packing, column, k)));
            Block<BITS> block(packing, scales, zero_points, column, k);
            float sum = 0;
#pragma unroll
            for (int i = 0; i < 16; i++)
                sum += values[i / VECTOR].at[i % VECTOR] * block.unscaled(words.at[i / PER_WORD], i % PER_WORD);
            sums[c] += sum * block.scale;
        }
    }
#pragma unroll
    for (int c = 0; c < COLUMNS; c++) {
        float sum = across_warp(sums[c], [](float p, float q) { return p + q; });
        if (threadIdx.x % 32 == 0 && first + c < columns)
            y[row * columns + first + c] = narrow<T>(bias ? sum + widen(bias[first + c]) : sum);
    }
}
