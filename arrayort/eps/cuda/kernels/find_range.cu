// DynamicQuantizeLinear's first step: each block leaves the least and the greatest of 0 and its share of x.
extern "C" __global__ void find_range(const Arguments a) {
    float low = 0, high = 0;
    for (int64 at = thread_number(); at < a.count; at += int64(gridDim.x) * blockDim.x) {
        float x = value_of(a.x, a.x.all(at));
        low = minimum(low, x), high = maximum(high, x);
    }
    low = across_row(low, [](float p, float q) { return minimum(p, q); });
    high = across_row(high, [](float p, float q) { return maximum(p, q); });
    if (threadIdx.x == 0) a.ranges.at[2 * blockIdx.x] = low, a.ranges.at[2 * blockIdx.x + 1] = high;
}
