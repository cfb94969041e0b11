// Which keys a query sees, and the weights of an online softmax.

struct Visible {
    int first, stop;
};

// All keys, unless `last_positions` gives each sequence's length. One that does not fit has been refused already.
INLINE Visible visible_keys(const Arguments& a, int64 matrix, int query) {
    const int32* last_positions = a.last_positions;
    if (!last_positions) return {0, int(a.keys)};
    split_off(matrix, a.heads);
    int end = min(max(int64(last_positions[matrix]) + 1, int64(1)), a.keys);
    int stop = a.is_causal ? min((a.is_prompt ? 0 : end - int(a.queries)) + query + 1, end) : end;
    return {a.window > 0 ? int(max(stop - a.window, int64(0))) : 0, stop};
}

INLINE float exponential(float x) { return exp2f(x * 1.44269504f); }

// What scores are measured from. While all are masked, keys that are not may still come.
INLINE float origin_of(float peak) { return peak == -infinity() ? 0 : peak; }
