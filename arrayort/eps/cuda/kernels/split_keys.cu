// Attention for a decoder's single query, which alone would leave most of a GPU idle: its keys are split into parts, a
// warp to each. A part leaves its weighted values, its greatest score and its total weight, for join_parts.cu.
#include "keys.cuh"

constexpr int OWN = DEPTH / 32;  // A lane has every 32nd element of a head.

template <class F, class Place> INLINE float element(const F& x, Place row, int column, int columns) {
    return column < columns ? widen(value_of(x, row + x.columns(column))) : 0;
}

extern "C" __global__ void split_keys(const Arguments a) {
    int64 matrix = thread_number() / 32;
    if (matrix >= a.warps) return;
    float* partial = a.partials.at + matrix * (a.value_depth + 2);
    int part = split_off(matrix, a.parts), query = split_off(matrix, a.query_count), lane = threadIdx.x % 32;
    Visible seen = visible_keys(a, matrix, query);
    int share = (max(seen.stop - seen.first, 0) + int(a.parts.value) - 1) / int(a.parts.value);
    int first = seen.first + part * share, stop = min(first + share, seen.stop);

    auto query_row = a.query.batch(matrix) + a.query.rows(query);
    auto score_row = a.scoring.batch(matrix) + a.scoring.rows(query);
    auto keys = a.key.batch(matrix);
    auto values = a.value.batch(matrix);
    float own[OWN], sums[OWN] = {}, peak = -infinity(), total = 0;
#pragma unroll
    for (int i = 0; i < OWN; i++) own[i] = element(a.query, query_row, lane + 32 * i, a.key_depth);
#pragma unroll 2
    for (int key = first; key < stop; key++) {
        float product = 0;
#pragma unroll
        for (int i = 0; i < OWN; i++) product += own[i] * element(a.key, keys + a.key.rows(key), lane + 32 * i, a.key_depth);
        product = across_warp(product, [](float p, float q) { return p + q; });
        float score = value_of(a.scoring, score_row + a.scoring.columns(key), product);
        float origin = origin_of(fmaxf(peak, score)), decay = exponential(peak - origin), weight = exponential(score - origin);
        peak = fmaxf(peak, score), total = total * decay + weight;
        // As in attention.cu, a NaN spoils only the total.
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            float value = element(a.value, values + a.value.rows(key), lane + 32 * i, a.value_depth);
            sums[i] = sums[i] * fmaxf(decay, 0) + fmaxf(weight, 0) * value;
        }
    }
#pragma unroll
    for (int i = 0; i < OWN; i++)
        if (lane + 32 * i < a.value_depth) partial[lane + 32 * i] = sums[i];
    if (lane == 0) partial[a.value_depth] = peak, partial[a.value_depth + 1] = total;
}
