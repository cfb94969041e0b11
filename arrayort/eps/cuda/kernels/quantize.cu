// DynamicQuantizeLinear's second step. Every block joins the ranges for itself, which spares a launch.

// A NaN becomes 0.
INLINE float saturated(float steps) { return fminf(fmaxf(steps, 0), 255); }

extern "C" __global__ void quantize(const Arguments a) {
    float low = 0, high = 0;
    for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x)
        low = minimum(low, a.ranges.at[2 * block]), high = maximum(high, a.ranges.at[2 * block + 1]);
    low = across_row(low, [](float p, float q) { return minimum(p, q); });
    high = across_row(high, [](float p, float q) { return maximum(p, q); });
    float scale = high == low ? 1 : (high - low) / 255, zero_point = saturated(rintf(-low / scale));
    if (thread_number() == 0) *a.scale.at = scale, *a.zero_point.at = uint8(zero_point);
    for (int64 at = thread_number(); at < a.count; at += int64(gridDim.x) * blockDim.x) {
        auto place = a.x.all(at);
        a.x.write(place, place, 1, Pack<uint8, 1>{{uint8(saturated(rintf(value_of(a.x, place) / scale) + zero_point))}});
    }
}
