// EmbedLayerNormalization, a token to a row.
#include "rows.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

// One of the embeddings that are summed.
struct Table {
    int64 rows;
    int site;
};

// The first row stands in for one that is out of range.
INLINE const T* embedding(const T* values, const Table& table, int64 id, int width, int64* flag) {
    return in_range(id, 0, table.rows, flag, table.site) ? values + id * width : values;
}

// The segments, the positions' ids, the mask and the total may be null. `position_step` is 0 if the batch shares ids.
extern "C" __global__ void AT_MOST_THREADS(MOST_ROW_THREADS)
embed_layer_norm(const int32* ids, const int32* position_ids, const int32* segment_ids, const int32* mask,
                 const T* __restrict__ words, const T* __restrict__ positions, const T* __restrict__ segments,
                 const T* __restrict__ gamma, const T* __restrict__ beta, T* __restrict__ y, T* __restrict__ total,
                 int32* lengths, int64* flag, Table word_table, Table position_table, Table segment_table,
                 int64 tokens, Divisor length, int64 position_step, int width, float epsilon) {
    int64 token = row_number(), sequence = token;
    if (token >= tokens) return;
    int64 place = split_off(sequence, length), start = token * width;
    int64 position_id = position_ids ? position_ids[sequence * position_step + place] : place;
    const T* word = embedding(words, word_table, ids[token], width, flag);
    const T* position = embedding(positions, position_table, position_id, width, flag);
    const T* segment = segments ? embedding(segments, segment_table, segment_ids[token], width, flag) : nullptr;
    auto row = row_of<VECTOR>(width, [=](int column) {
        Floats<VECTOR> values = load<VECTOR>(word + column) + load<VECTOR>(position + column);
        return segment ? values + load<VECTOR>(segment + column) : values;
    });
    if (total) row.each([&](int column, Floats<VECTOR> values) { store(total + start + column, values); });
    normalize(row, gamma, beta, y + start, epsilon, true);
    if (place > 0) return;
    int attended = 0;
    for (int64 i = threadIdx.x; mask && i < length.value; i += blockDim.x) attended += mask[token + i] == 1;
    attended = across_row(attended, [](int a, int b) { return a + b; });
    if (threadIdx.x == 0) lengths[sequence] = attended;
}
