// Attention whose scores never reach memory. A warp has 16 queries, and meets the keys a tile at a time. Its softmax
// is online: what has been summed so far is rescaled whenever a greater score turns up.
#include "fragments.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float16;
using Bias = float32;
constexpr int DEPTH = 64;  // A multiple of 16 that holds a query and a value.
constexpr int KEYS = 64;
constexpr int WARPS = 4;
#endif

using Tiles = Products<T, DEPTH, KEYS>;
constexpr int QUERIES = 16 * WARPS, VECTOR = 16 / sizeof(T), PITCH = Tiles::PITCH;

// Strides in bytes. The columns of all but the masks are contiguous.
struct Matrices {
    int64 row, column;
    Strides batch;
};

struct Problem {
    int queries, keys, key_depth, value_depth;
    Divisor query_tiles;
    Sizes batch;
    Matrices query, key, value, bias, keep, y;
    bool is_aligned;  // Every row is whole vectors.
};

struct Scoring {
    float scale, fill;
    bool kept, nan_to_zero;  // `kept` is the value in `keep` that leaves a score alone.
};

// Fills the tile with zeros beyond the matrix.
template <int ROWS>
INLINE void load_tile(T* tile, const T* matrix, int64 stride, int first, int rows, int columns, bool is_aligned) {
    constexpr int PACKS = DEPTH / VECTOR;
    if (is_aligned) {
#pragma unroll
        for (int step = 0; step < ROWS * PACKS; step += 32 * WARPS) {
            int row = (step + threadIdx.x) / PACKS, column = (step + threadIdx.x) % PACKS * VECTOR;
            Pack<uint32, 4> pack = {};
            if (first + row < rows && column < columns)
                pack = *at_byte<Pack<uint32, 4>>(matrix + column, (first + row) * stride);
            *at_byte<Pack<uint32, 4>>(tile + row * PITCH + column, 0) = pack;
        }
        return;
    }
#pragma unroll 1
    for (int i = threadIdx.x; i < ROWS * DEPTH; i += 32 * WARPS) {
        int row = i / DEPTH, column = i % DEPTH;
        bool is_inside = first + row < rows && column < columns;
        tile[row * PITCH + column] = is_inside ? at_byte<T>(matrix, (first + row) * stride)[column] : T();
    }
}
static_assert(KEYS * DEPTH / VECTOR % (32 * WARPS) == 0, "the threads of a block share a tile evenly");

// Over the four lanes that share a row.
template <class F> INLINE float across_quad(float x, F combine) {
    x = combine(x, __shfl_xor_sync(ALL_LANES, x, 1));
    return combine(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

INLINE float exponential(float x) { return exp2f(x * 1.44269504f); }

// The bias and `keep` may be null.
extern "C" __global__ void AT_MOST_THREADS(32 * WARPS)
attention(Strided<const T> __restrict__ query, Strided<const T> __restrict__ key, Strided<const T> __restrict__ value,
          Strided<const Bias> __restrict__ bias, Strided<const bool> __restrict__ keep, Strided<T> __restrict__ y,
          Problem problem, Scoring scoring) {
    __shared__ __align__(16) T queries[QUERIES * PITCH];
    __shared__ __align__(16) T keys[KEYS * PITCH];
    __shared__ __align__(16) T values[KEYS * PITCH];
    int64 matrix = blockIdx.x, bias_start = 0, keep_start = 0;
    int first_query = split_off(matrix, problem.query_tiles) * QUERIES, warp_start = threadIdx.x / 32 * 16;
    walk(matrix, problem.batch, [&](int axis, int64 coordinate) {
        query = at_byte<T>(query, coordinate * problem.query.batch.of[axis]);
        key = at_byte<T>(key, coordinate * problem.key.batch.of[axis]);
        value = at_byte<T>(value, coordinate * problem.value.batch.of[axis]);
        y = at_byte<T>(y, coordinate * problem.y.batch.of[axis]);
        bias_start += coordinate * problem.bias.batch.of[axis];
        keep_start += coordinate * problem.keep.batch.of[axis];
    });
    bool is_aligned = problem.is_aligned;
    load_tile<QUERIES>(queries, query, problem.query.row, first_query, problem.queries, problem.key_depth, is_aligned);

    int own_query = first_query + warp_start + lane_row();  // This lane's other one is 8 further on.
    Fragment sums[DEPTH / 8] = {};
    float peaks[2] = {-infinity(), -infinity()}, totals[2] = {};
    for (int first_key = 0; first_key < problem.keys; first_key += KEYS) {
        __syncthreads();
        load_tile<KEYS>(keys, key, problem.key.row, first_key, problem.keys, problem.key_depth, is_aligned);
        load_tile<KEYS>(values, value, problem.value.row, first_key, problem.keys, problem.value_depth, is_aligned);
        __syncthreads();
        if (first_query + warp_start >= problem.queries) continue;
        Fragment scores[KEYS / 8] = {};
        Tiles::score(scores, queries + warp_start * PITCH, keys);
#pragma unroll
        for (int r = 0; r < 2; r++) {
            int row = min(own_query + 8 * r, problem.queries - 1), own_key = first_key + lane_column();
            int64 bias_at = bias_start + row * problem.bias.row + own_key * problem.bias.column;
            int64 keep_at = keep_start + row * problem.keep.row + own_key * problem.keep.column;
            float peak = peaks[r];
#pragma unroll
            for (int i = 0; i < KEYS / 4; i++) {
                int step = i / 2 * 8 + i % 2;
                bool exists = own_key + step < problem.keys;
                float& score = scores[i / 2].at[r][i % 2];
                score = exists ? score * scoring.scale : -infinity();
                if (keep && exists && keep[keep_at + step * problem.keep.column] != scoring.kept) score = scoring.fill;
                if (bias && exists) score += widen(*at_byte<Bias>(bias, bias_at + step * problem.bias.column));
                peak = fmaxf(peak, score);
            }
            peak = across_quad(peak, [](float a, float b) { return fmaxf(a, b); });
            float origin = peak == -infinity() ? 0 : peak;  // Keys that are not masked may still come.
            float decay = exponential(peaks[r] - origin);
            peaks[r] = peak;
            totals[r] *= decay;
            // A NaN spoils only the total. fmaxf keeps it out of the sums, where `nan_to_zero` could not undo it.
#pragma unroll
            for (int i = 0; i < KEYS / 4; i++) {
                float& score = scores[i / 2].at[r][i % 2];
                float weight = exponential(score - origin);
                totals[r] += weight;
                score = fmaxf(weight, 0);
            }
#pragma unroll
            for (int i = 0; i < DEPTH / 4; i++) sums[i / 2].at[r][i % 2] *= fmaxf(decay, 0);
        }
        Tiles::weigh(sums, scores, values);
    }

#pragma unroll
    for (int r = 0; r < 2; r++) {
        float total = across_quad(totals[r], [](float a, float b) { return a + b; });
        float factor = scoring.nan_to_zero && !(total > 0) ? 0 : 1 / total;
        if (own_query + 8 * r >= problem.queries) continue;
        T* row = at_byte<T>(y, (own_query + 8 * r) * problem.y.row);
#pragma unroll
        for (int n = 0; n < DEPTH / 8; n++) {
            int column = Tiles::column_of(n);
            Floats<2> pair = floats<2>([&](int i) { return sums[n].at[r][i] * factor; });
            if (is_aligned && column < problem.value_depth) store(row + column, pair);
#pragma unroll
            for (int i = 0; i < 2; i++)
                if (!is_aligned && column + i < problem.value_depth) row[column + i] = narrow<T>(pair.at[i]);
        }
    }
}
