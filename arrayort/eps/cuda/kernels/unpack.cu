// Unpacks the weights into a matrix [columns, depth], for a product with many rows.
#include "packed.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
constexpr int BITS = 4;
#endif

constexpr int PER_BYTE = 8 / BITS;

extern "C" __global__ void unpack(const uint8* __restrict__ b, const T* __restrict__ scales,
                                  const uint8* __restrict__ zero_points, T* __restrict__ matrix, int64 packs,
                                  Divisor depth, Packing packing) {
    if (thread_number() >= packs) return;
    int64 column = thread_number() * VECTOR;
    int row = split_off(column, depth);
    auto bytes = load_pack<(VECTOR + PER_BYTE - 1) / PER_BYTE>(b + byte_of<BITS>(packing, column, row));
    Block<BITS> block(packing, scales, zero_points, column, row);
    auto weight = [&](int i) { return block.unscaled(bytes.at[i / PER_BYTE], (row + i) % PER_BYTE) * block.scale; };
    store(matrix + thread_number() * VECTOR, floats<VECTOR>(weight));
}
