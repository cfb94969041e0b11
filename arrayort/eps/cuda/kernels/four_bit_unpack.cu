// Unpacks 4-bit weights into a matrix [columns, depth], for a product with many rows.
#include "four_bits.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

extern "C" __global__ void four_bit_unpack(const uint8* __restrict__ b, const T* __restrict__ scales,
                                           const uint8* __restrict__ zero_points, T* __restrict__ matrix, int64 packs,
                                           Divisor depth, Packing packing) {
    if (thread_number() >= packs) return;
    int64 column = thread_number() * VECTOR;
    int row = split_off(column, depth);
    Pack<uint8, (VECTOR + 1) / 2> bytes = load_pack<(VECTOR + 1) / 2>(b + byte_of(packing, column, row));
    Block<T> block(packing, scales, zero_points, column, row);
    auto weight = [&](int i) { return block.unscaled(bytes.at[i / 2], (row + i) % 2) * block.scale; };
    store(matrix + thread_number() * VECTOR, floats<VECTOR>(weight));
}
