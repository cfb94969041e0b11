// MatMulNBits' weights [columns, blocks, block size], two to a byte, with a scale and a zero point for each block.
#ifndef FOUR_BITS_CUH
#define FOUR_BITS_CUH
#include "common.cuh"

struct Packing {
    int depth, blocks, block_bits;  // A block has 2 ** block_bits weights.
};

// Decodes the weights of the block that holds one row of one column.
template <class E> struct Block {
    float scale, origin;

    // The zero points may be null.
    INLINE Block(const Packing& packing, const E* scales, const uint8* zero_points, int64 column, int row) {
        int block = row >> packing.block_bits, zero = 8;
        if (zero_points) zero = zero_points[column * ((packing.blocks + 1) / 2) + block / 2] >> block % 2 * 4 & 15;
        scale = widen(scales[column * packing.blocks + block]);
        origin = as_float(zero);
    }

    // 2 ** 23 + bits, without the slow conversion instruction.
    INLINE static float as_float(uint32 bits) { return __uint_as_float(0x4B000000 | bits); }
    INLINE float unscaled(uint32 word, int place) const { return as_float(word >> 4 * place & 15) - origin; }
};

INLINE int64 byte_of(const Packing& packing, int64 column, int row) {
    return ((column * packing.blocks << packing.block_bits) + row) / 2;
}

#endif
