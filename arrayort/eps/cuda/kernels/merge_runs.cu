// One round of the primitive select. A row is in sorted runs of positions, of which WAYS at a time become one run.
// A run covers `span` elements, and keeps the best `kept` of them. Each entry finds its rank by bisecting the others.

INLINE bool precedes(T x, int64 x_at, T y, int64 y_at, bool largest) {
    bool x_is_nan = x != x, y_is_nan = y != y;
    if (x == y || (x_is_nan && y_is_nan)) return x_at < y_at;
    return largest == (x_is_nan || x > y);
}

// In the first round there are no `runs`: each element is its own.
extern "C" __global__ void merge_runs(const Arguments a) {
    int64 row = thread_number();
    if (row >= a.count) return;
    int64 rank = split_off(row, a.kept), own_run = split_off(row, a.run_count);
    if (own_run * a.span + rank >= a.length) return;
    const int64* runs = a.runs;
    auto start = a.x.lines(row);
    auto entry = [&](int64 run, int64 at) { return runs ? runs[(row * a.run_count.value + run) * a.kept.value + at] : run; };
    auto element = [&](int64 position) { return value_of(a.x, start + a.x.line(position)); };
    int64 position = entry(own_run, rank), merged = own_run / WAYS;
    T own = element(position);
    for (int64 run = merged * WAYS; run < min((merged + 1) * WAYS, a.run_count.value) && rank < a.wanted; run++) {
        int64 low = 0, high = run == own_run ? 0 : min(a.kept.value, a.length - run * a.span);
        while (low < high) {
            int64 middle = (low + high) / 2, other = entry(run, middle);
            if (precedes(element(other), other, own, position, a.largest)) low = middle + 1;
            else high = middle;
        }
        rank += low;
    }
    if (rank < a.wanted) a.y.at[(row * ((a.run_count.value + WAYS - 1) / WAYS) + merged) * a.wanted + rank] = position;
}
