// Joins what split_keys.cu left, a thread to each element of the result.
extern "C" __global__ void join_parts(const Arguments a) {
    int64 query = thread_number(), depth = a.value_depth.value;
    if (query >= a.count) return;
    int64 column = split_off(query, a.value_depth);
    const float* partials = a.partials.at + query * a.parts * (depth + 2);
    float peak = -infinity(), total = 0, sum = 0;
    for (int part = 0; part < a.parts; part++) peak = fmaxf(peak, partials[part * (depth + 2) + depth]);
    for (int part = 0; part < a.parts; part++, partials += depth + 2) {
        float decay = expf(partials[depth] - peak);
        total += partials[depth + 1] * decay, sum += partials[column] * fmaxf(decay, 0);
    }
    finish(a.y, a.y.all(thread_number()), sum * (a.nan_to_zero && !(total > 0) ? 0 : 1 / total));
}
