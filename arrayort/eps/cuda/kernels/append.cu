// GroupQueryAttention's first step: turns the queries and the new keys, and puts the new keys and values in the cache.
// The first `new_count` threads each have an element of those. Unless the cache is appended to in place, the others
// each have an element of a present, which they copy from its past or clear. Inputs are [batch, heads, rows, size].

struct Sequence {
    int64 start;  // The row of the first new position.
    bool fits;

    INLINE Sequence(const Arguments& a, int64 entry) {
        int64 end = int64(a.last_positions.at[entry]) + 1, added = a.is_prompt ? end : a.length.value;
        start = end - added;
        fits = added <= min(a.length.value, end) && 0 < end && end <= min(a.capacity.value, a.stored + added);
        fits = fits && (a.pairs == 0 || start + a.length.value <= a.angle_rows);
    }
};

INLINE const T* row_of(const T* x, const int64 (&strides)[4], int64 entry, int64 head, int64 row) {
    return x + entry * strides[0] + head * strides[1] + row * strides[2];
}

INLINE T turned(const Arguments& a, const T* head, int64 step, int64 column, int64 position) {
    if (column >= 2 * a.pairs) return head[column * step];
    bool is_second = a.is_interleaved ? column % 2 : column >= a.pairs;
    int64 pair = a.is_interleaved ? column / 2 : column - is_second * a.pairs, apart = a.is_interleaved ? 1 : a.pairs;
    const T *cosines = a.cos, *sines = a.sin;
    float cosine = widen(cosines[position * a.pairs + pair]), sine = widen(sines[position * a.pairs + pair]);
    float partner = widen(head[(is_second ? column - apart : column + apart) * step]);
    return narrow<T>(__fadd_rn(__fmul_rn(cosine, widen(head[column * step])), __fmul_rn(is_second ? sine : -sine, partner)));
}

INLINE T* present_row(const Arguments& a, bool is_value, int64 entry, int64 head, int64 row) {
    T* present = is_value ? a.present_value.at : a.present_key.at;
    return present + ((entry * a.kv_heads.value + head) * a.capacity.value + row) * a.size.value;
}

INLINE void add_new(const Arguments& a, int64 entry) {
    int64 column = split_off(entry, a.size), token = split_off(entry, a.length), head = split_off(entry, a.all_heads);
    int64 heads = a.all_heads.value - 2 * a.kv_heads.value;
    Sequence sequence(a, entry);
    if (!sequence.fits) return report_fault(a.flag, a.site, a.last_positions.at[entry]);
    int64 row = sequence.start + token;
    if (head < heads) {
        T* target = a.turned_query.at + ((entry * heads + head) * a.length.value + token) * a.size.value;
        target[column] = turned(a, row_of(a.query, a.query_strides, entry, head, token), a.query_strides[3], column, row);
    } else if ((head -= heads) < a.kv_heads.value) {
        const T* key = row_of(a.key, a.key_strides, entry, head, token);
        present_row(a, false, entry, head, row)[column] = turned(a, key, a.key_strides[3], column, row);
    } else {
        head -= a.kv_heads.value;
        const T* value = row_of(a.value, a.value_strides, entry, head, token);
        present_row(a, true, entry, head, row)[column] = value[column * a.value_strides[3]];
    }
}

INLINE void keep_old(const Arguments& a, int64 entry) {
    int64 column = split_off(entry, a.size), row = split_off(entry, a.capacity), head = split_off(entry, a.kv_heads);
    bool is_value = entry % 2;
    Sequence sequence(a, entry /= 2);
    if (!sequence.fits || (sequence.start <= row && row < sequence.start + a.length.value)) return;
    T old = T();
    if (row < sequence.start)
        old = is_value ? row_of(a.past_value, a.past_value_strides, entry, head, row)[column * a.past_value_strides[3]]
                       : row_of(a.past_key, a.past_key_strides, entry, head, row)[column * a.past_key_strides[3]];
    present_row(a, is_value, entry, head, row)[column] = old;
}

extern "C" __global__ void append(const Arguments a) {
    if (thread_number() < a.new_count) add_new(a, thread_number());
    else if (thread_number() < a.count) keep_old(a, thread_number() - a.new_count);
}
