// MatMulNBits' weights [columns, blocks, block size] of BITS each, with a scale and a zero point for each block.
#include "common.cuh"

struct Packing {
    int depth, blocks, block_bits;  // A block has 2 ** block_bits weights.

    template <class A> INLINE explicit Packing(const A& a) : depth(a.depth), blocks(a.block_count), block_bits(a.block_bits) {}
};

template <int BITS> INLINE int64 byte_of(const Packing& packing, int64 column, int row) {
    return ((column * packing.blocks << packing.block_bits) + row) / (8 / BITS);
}

// Decodes the weights of the block that holds one row of one column.
template <int BITS> struct Block {
    float scale, origin;

    // The zero points may be null.
    template <class E>
    INLINE Block(const Packing& packing, const E* scales, const uint8* zero_points, int64 column, int row) {
        constexpr int PER_BYTE = 8 / BITS;
        int block = row >> packing.block_bits, bytes = (packing.blocks + PER_BYTE - 1) / PER_BYTE;
        scale = widen(scales[column * packing.blocks + block]);
        origin = zero_points ? shifted(zero_points[column * bytes + block / PER_BYTE], block % PER_BYTE)
                             : shifted(1 << (BITS - 1), 0);
    }

    // 2 ** 23 plus the number at `place`, without the slow conversion instruction.
    INLINE static float shifted(uint32 word, int place) {
        return __uint_as_float(0x4B000000 | (word >> BITS * place & ((1 << BITS) - 1)));
    }

    INLINE float unscaled(uint32 word, int place) const { return shifted(word, place) - origin; }
};
