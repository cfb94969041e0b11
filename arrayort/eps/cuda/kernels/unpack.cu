// Unpacks the weights into a matrix [columns, depth], for a product with many rows. A thread has 8 of them.
#include "packed.cuh"

constexpr int PER_BYTE = 8 / BITS;

extern "C" __global__ void unpack(const Arguments a) {
    int64 column = thread_number();
    if (column >= a.count) return;
    Packing packing(a);
    int row = split_off(column, a.packs) * 8;
    auto bytes = load_pack<BITS>(a.b.at + byte_of<BITS>(packing, column, row));
    Block<BITS> block(packing, a.scales.at, a.zero_points, column, row);
    Pack<T, 8> weights;
#pragma unroll
    for (int i = 0; i < 8; i++) weights.at[i] = narrow<T>(block.unscaled(bytes.at[i / PER_BYTE], i % PER_BYTE) * block.scale);
    write_line(a.matrix.at + column * packing.depth + row, 1, packing.depth - row, weights);
}
