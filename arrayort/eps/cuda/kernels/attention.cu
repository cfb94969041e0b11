// Attention whose scores never reach memory. A warp has 16 queries, and meets the keys a tile at a time. Its softmax
// is online: what has been summed so far is rescaled whenever a greater score turns up.
#include "fragments.cuh"
#include "keys.cuh"

using Tiles = Products<T, DEPTH, KEYS>;  // DEPTH is a multiple of 16 that holds a query and a value.
constexpr int QUERIES = 16 * WARPS, VECTOR = 16 / sizeof(T), PITCH = Tiles::PITCH;

// Fills the tile with zeros beyond the matrix.
template <int ROWS, class F, class Place>
INLINE void load_tile(T* tile, const F& x, Place matrix, int first, int rows, int columns) {
    constexpr int PACKS = DEPTH / VECTOR;
#pragma unroll 2
    for (int step = 0; step < ROWS * PACKS; step += 32 * WARPS) {
        int row = (step + threadIdx.x) / PACKS, column = (step + threadIdx.x) % PACKS * VECTOR;
        Pack<T, VECTOR> pack = {};
        if (first + row < rows && column < columns)
            pack = line_of<VECTOR>(x, matrix + x.rows(first + row) + x.columns(column), x.columns.step, columns - column);
        store_pack(tile + row * PITCH + column, pack);
    }
}
static_assert(KEYS * DEPTH / VECTOR % (32 * WARPS) == 0, "the threads of a block share a tile evenly");

// Over the four lanes that share a row.
template <class F> INLINE float across_quad(float x, F combine) {
    x = combine(x, __shfl_xor_sync(ALL_LANES, x, 1));
    return combine(x, __shfl_xor_sync(ALL_LANES, x, 2));
}

// Whether the masks hide a whole tile of keys from the block's queries, as a causal one does with half of all tiles.
template <class Place> INLINE bool is_hidden(const Arguments& a, Place matrix, int first_query, int first_key) {
    int is_seen = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < QUERIES * KEYS && !is_seen; i += 32 * WARPS) {
        int query = first_query + i / KEYS, key = first_key + i % KEYS;
        if (query < a.queries && key < a.keys)
            is_seen = value_of(a.scoring, matrix + a.scoring.rows(query) + a.scoring.columns(key), 0.0f) != -infinity();
    }
    return !across_row(is_seen, [](int p, int q) { return p | q; });
}

extern "C" __global__ void AT_MOST_THREADS(32 * WARPS) attention(const Arguments a) {
    __shared__ __align__(16) T queries[QUERIES * PITCH];
    __shared__ __align__(16) T keys[KEYS * PITCH];
    __shared__ __align__(16) T values[KEYS * PITCH];
    int64 matrix = blockIdx.x;
    int first_query = split_off(matrix, a.query_tiles) * QUERIES, warp_start = threadIdx.x / 32 * 16;
    int last_query = a.queries - 1, own_query = first_query + warp_start + lane_row();  // The lane's other is 8 further.
    load_tile<QUERIES>(queries, a.query, a.query.batch(matrix), first_query, a.queries, a.key_depth);
    auto key_matrix = a.key.batch(matrix);
    auto value_matrix = a.value.batch(matrix);
    auto score_matrix = a.scoring.batch(matrix);
    Visible seen[2] = {visible_keys(a, matrix, own_query), visible_keys(a, matrix, own_query + 8)};
    int stop = visible_keys(a, matrix, min(first_query + QUERIES - 1, last_query)).stop;

    Fragment sums[DEPTH / 8] = {};
    float peaks[2] = {-infinity(), -infinity()}, totals[2] = {};
    for (int first_key = visible_keys(a, matrix, first_query).first; first_key < stop; first_key += KEYS) {
        if (MAY_HIDE_TILES && is_hidden(a, score_matrix, first_query, first_key)) continue;
        __syncthreads();
        load_tile<KEYS>(keys, a.key, key_matrix, first_key, stop, a.key_depth);
        load_tile<KEYS>(values, a.value, value_matrix, first_key, stop, a.value_depth);
        __syncthreads();
        if (first_query + warp_start > last_query) continue;
        Fragment scores[KEYS / 8] = {};
        Tiles::score(scores, queries + warp_start * PITCH, keys);
#pragma unroll
        for (int r = 0; r < 2; r++) {
            auto row = score_matrix + a.scoring.rows(min(own_query + 8 * r, last_query));
            float peak = peaks[r];
#pragma unroll
            for (int i = 0; i < KEYS / 4; i++) {
                int key = first_key + lane_column() + i / 2 * 8 + i % 2;
                float& score = scores[i / 2].at[r][i % 2];
                bool exists = seen[r].first <= key && key < seen[r].stop;
                score = exists ? value_of(a.scoring, row + a.scoring.columns(key), score) : -infinity();
                peak = fmaxf(peak, score);
            }
            peak = across_quad(peak, [](float p, float q) { return fmaxf(p, q); });
            float origin = origin_of(peak), decay = exponential(peaks[r] - origin);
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
        float total = across_quad(totals[r], [](float p, float q) { return p + q; });
        float factor = a.nan_to_zero && !(total > 0) ? 0 : 1 / total;
        if (own_query + 8 * r > last_query) continue;
        auto row = a.y.batch(matrix) + a.y.rows(own_query + 8 * r);
#pragma unroll
        for (int n = 0; n < DEPTH / 8; n++) {
            int column = Tiles::column_of(n);
            Pack<float, 2> pair = {{sums[n].at[r][0] * factor, sums[n].at[r][1] * factor}};
            finish_line(a.y, row + a.y.columns(column), a.y.columns.step, a.value_depth - column, pair);
        }
    }
}
