// A causal or sliding mask as a term [queries, keys] for attention's scores.
#include "common.cuh"

// A query is at its number plus `past`, and sees the keys from `before` that to `after` it. A bound of -1 is none.
extern "C" __global__ void window_bias(float* y, int64 count, Divisor keys, int64 past, int64 before, int64 after) {
    int64 query = thread_number();
    if (query >= count) return;
    int64 key = split_off(query, keys), ahead = key - (query + past);
    bool is_seen = (before < 0 || -ahead <= before) && (after < 0 || ahead <= after);
    y[thread_number()] = is_seen ? 0 : -infinity();
}
