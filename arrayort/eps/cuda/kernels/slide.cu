// The maximum or the sum of each window, or with `filters` [taps, channels] a depthwise convolution.
#include "windows.cuh"

extern "C" __global__ void slide(const Arguments a) {
    if (thread_number() >= a.count) return;
    Window window(a, thread_number());
    const T* filters = a.filters;
    int64 count = a.channels - window.channel, tap = 0;
    float neutral = IS_MAXIMUM ? -infinity() : 0;
    Pack<float, VECTOR> results;
#pragma unroll
    for (int c = 0; c < VECTOR; c++) results.at[c] = neutral;
    window.each_tap(a, narrow<T>(neutral), [&](Pack<T, VECTOR> values) {
        Pack<T, VECTOR> weights = {};
        if (filters) weights = read_line<VECTOR>(filters + tap++ * a.channels + window.channel, 1, count);
#pragma unroll
        for (int c = 0; c < VECTOR; c++) {
            float term = filters ? widen(values.at[c]) * widen(weights.at[c]) : widen(values.at[c]);
            results.at[c] = IS_MAXIMUM ? maximum(results.at[c], term) : results.at[c] + term;
        }
    });
    auto at = a.y.images(window.image) + a.y.channels(window.channel) + a.y.windows(window.position);
    finish_line(a.y, at, a.y.channels.step, count, results);
}
