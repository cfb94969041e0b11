// A warp's products of 16 rows by tiles in shared memory: on tensor cores for 16-bit floats, and exact for float32.
//
// A result is held as tensor cores hold it, in fragments of 16 by 8. Lane 4 * g + t has the rows g and g + 8, and in
// each the columns 2 * t and 2 * t + 1. Every instruction has a plain form, for GPUs that lack it.
#include "common.cuh"

struct Fragment {
    float at[2][2];
};

INLINE int lane_row() { return threadIdx.x % 32 / 4; }
INLINE int lane_column() { return threadIdx.x % 4 * 2; }

// The four quarters of a block of 16 by 16, by columns, as pairs of neighbours in a row or, TRANSPOSED, in a column.
template <bool TRANSPOSED, class E> INLINE void load_quarters(uint32 (&quarters)[4], const E* block, int pitch) {
#if __CUDA_ARCH__ >= 750
    uint32 line = __cvta_generic_to_shared(block + threadIdx.x % 16 * pitch + threadIdx.x % 32 / 16 * 8);
#define LOAD_MATRICES(suffix)                                                                \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(quarters[0]), "=r"(quarters[1]), "=r"(quarters[2]), "=r"(quarters[3]) \
                 : "r"(line)                                                                  \
                 : "memory")
    if (TRANSPOSED) LOAD_MATRICES(".trans");
    else LOAD_MATRICES("");
#else
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int along = TRANSPOSED ? pitch : 1, across = TRANSPOSED ? 1 : pitch;
        const E* pair = block + i % 2 * 8 * pitch + i / 2 * 8 + lane_row() * across + lane_column() * along;
        quarters[i] = pair[0].bits | uint32(pair[along].bits) << 16;
    }
#endif
}

// Adds the product of a [16, 16] and b [16, 8], whose halves are `upper` and `lower`.
template <class E> INLINE void multiply_add(E, Fragment& c, const uint32 (&a)[4], uint32 upper, uint32 lower) {
    auto dot = [](uint32 p, uint32 q) {
        return widen(E{uint16(p)}) * widen(E{uint16(q)}) + widen(E{uint16(p >> 16)}) * widen(E{uint16(q >> 16)});
    };
#pragma unroll 1
    for (int t = 0; t < 4; t++) {
        uint64 rows[2], columns[2];
#pragma unroll
        for (int i = 0; i < 2; i++) {
            rows[i] = __shfl_sync(ALL_LANES, a[i] | uint64(a[i + 2]) << 32, 4 * lane_row() + t);
            columns[i] = __shfl_sync(ALL_LANES, upper | uint64(lower) << 32, 4 * (lane_column() + i) + t);
        }
#pragma unroll
        for (int i = 0; i < 4; i++)
            c.at[i / 2][i % 2] += dot(rows[i / 2], columns[i % 2]) + dot(rows[i / 2] >> 32, columns[i % 2] >> 32);
    }
}

#define FRAGMENT(c) "+f"(c.at[0][0]), "+f"(c.at[0][1]), "+f"(c.at[1][0]), "+f"(c.at[1][1])
#if __CUDA_ARCH__ >= 800
#define MULTIPLY_ADD(E, type)                                                                          \
    INLINE void multiply_add(E, Fragment& c, const uint32 (&a)[4], uint32 upper, uint32 lower) {        \
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 "                     \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                  \
                     : FRAGMENT(c)                                                                      \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(upper), "r"(lower));             \
    }
MULTIPLY_ADD(float16, "f16")
MULTIPLY_ADD(bfloat16, "bf16")
#elif __CUDA_ARCH__ >= 750
INLINE void multiply_add(float16, Fragment& c, const uint32 (&a)[4], uint32 upper, uint32 lower) {
#pragma unroll
    for (int half = 0; half < 2; half++)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : FRAGMENT(c)
                     : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? lower : upper));
}
#endif

// Tiles have rows of DEPTH elements, which are PITCH apart so that eight of them fall into different banks.
template <class E, int DEPTH, int KEYS> struct Products {
    static constexpr int PITCH = DEPTH + 8;

    // scores += queries [16, DEPTH] times the transpose of keys [KEYS, DEPTH]
    INLINE static void score(Fragment (&scores)[KEYS / 8], const E* queries, const E* keys) {
#pragma unroll
        for (int d = 0; d < DEPTH; d += 16) {
            uint32 a[4], b[4];
            load_quarters<false>(a, queries + d, PITCH);
#pragma unroll
            for (int n = 0; n < KEYS / 8; n += 2) {
                load_quarters<false>(b, keys + 8 * n * PITCH + d, PITCH);
                multiply_add(E(), scores[n], a, b[0], b[2]);
                multiply_add(E(), scores[n + 1], a, b[1], b[3]);
            }
        }
    }

    // sums += weights [16, KEYS] times values [KEYS, DEPTH]
    INLINE static void weigh(Fragment (&sums)[DEPTH / 8], const Fragment (&weights)[KEYS / 8], const E* values) {
#pragma unroll
        for (int k = 0; k < KEYS / 8; k += 2) {
            uint32 a[4], b[4];
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float(&pair)[2] = weights[k + i / 2].at[i % 2];
                a[i] = narrow<E>(pair[0]).bits | uint32(narrow<E>(pair[1]).bits) << 16;
            }
#pragma unroll
            for (int n = 0; n < DEPTH / 8; n += 2) {
                load_quarters<true>(b, values + 8 * k * PITCH + 8 * n, PITCH);
                multiply_add(E(), sums[n], a, b[0], b[1]);
                multiply_add(E(), sums[n + 1], a, b[2], b[3]);
            }
        }
    }

    // The first of the two columns that this lane has in `sums[n]`.
    INLINE static int column_of(int n) { return 8 * n + lane_column(); }
};

template <int DEPTH, int KEYS> struct Products<float, DEPTH, KEYS> {
    static constexpr int PITCH = DEPTH + 4;

    INLINE static void score(Fragment (&scores)[KEYS / 8], const float* queries, const float* keys) {
#pragma unroll 2
        for (int d = 0; d < DEPTH; d += 4) {
            Pack<float, 4> rows[2];
#pragma unroll
            for (int r = 0; r < 2; r++) rows[r] = load_pack<4>(queries + (lane_row() + 8 * r) * PITCH + d);
#pragma unroll
            for (int n = 0; n < KEYS / 4; n++) {
                Pack<float, 4> key = load_pack<4>(keys + (n / 2 * 8 + lane_column() + n % 2) * PITCH + d);
#pragma unroll
                for (int i = 0; i < 8; i++) scores[n / 2].at[i % 2][n % 2] += rows[i % 2].at[i / 2] * key.at[i / 2];
            }
        }
    }

    INLINE static void weigh(Fragment (&sums)[DEPTH / 8], const Fragment (&weights)[KEYS / 8], const float* values) {
#pragma unroll
        for (int k = 0; k < KEYS / 4; k++) {
#pragma unroll 1
            for (int t = 0; t < 4; t++) {
                float weight[2];
#pragma unroll
                for (int r = 0; r < 2; r++)
                    weight[r] = __shfl_sync(ALL_LANES, weights[k / 2].at[r][k % 2], 4 * lane_row() + t);
#pragma unroll
                for (int n = 0; n < DEPTH / 8; n += 2) {
                    Pack<float, 4> value = load_pack<4>(values + (k / 2 * 8 + 2 * t + k % 2) * PITCH + column_of(n));
#pragma unroll
                    for (int i = 0; i < 8; i++) sums[n + i / 4].at[i % 2][i / 2 % 2] += weight[i % 2] * value.at[i / 2];
                }
            }
        }
    }

    // Two fragments share four neighbouring columns, which one load fetches.
    INLINE static int column_of(int n) { return n / 2 * 16 + 2 * lane_column() + n % 2 * 2; }
};
