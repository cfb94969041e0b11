// A few rows times packed weights, which are never unpacked into memory. A block has a multiple of 16 weights.
#include "packed.cuh"

constexpr int VECTOR = 4, PER_WORD = 32 / BITS;

// A warp has COLUMNS, which share its loads of the row. Warps of the same columns and different rows are neighbours,
// so that the weights come from memory once.
extern "C" __global__ void packed_product(const Arguments a) {
    int64 warp = thread_number() / 32, row = split_off(warp, a.rows), first = warp * COLUMNS;
    if (first >= a.columns) return;
    Packing packing(a);
    auto line = a.x.lines(row);
    float sums[COLUMNS] = {};
#pragma unroll 1
    for (int k = threadIdx.x % 32 * 16; k < packing.depth; k += 32 * 16) {
        Pack<float, VECTOR> values[16 / VECTOR];
#pragma unroll
        for (int i = 0; i < 16 / VECTOR; i++)
            values[i] = line_of<VECTOR>(a.x, line + a.x.line(k + i * VECTOR), a.x.line.step, packing.depth - k - i * VECTOR);
#pragma unroll
        for (int c = 0; c < COLUMNS; c++) {
            int64 column = min(first + c, a.columns - 1);
            auto words = load_pack<16 / PER_WORD>(reinterpret_cast<uint32*>(a.b.at + byte_of<BITS>(packing, column, k)));
            Block<BITS> block(packing, a.scales.at, a.zero_points, column, k);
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
        if (threadIdx.x % 32 == 0 && first + c < a.columns) finish(a.y, a.y.lines(row) + a.y.line(first + c), sum);
    }
}
