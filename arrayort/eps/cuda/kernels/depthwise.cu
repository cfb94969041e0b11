// The convolution of each channel with one filter of its own. The filters are [taps, channels]; the bias may be null.
#include "windows.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

extern "C" __global__ void depthwise(const T* __restrict__ x, const T* __restrict__ filters, const T* __restrict__ bias,
                                     T* __restrict__ y, int64 packs, Windows windows, Divisor planes_per_image) {
    if (thread_number() >= packs) return;
    Window window(windows, thread_number() * VECTOR);
    int64 image = window.plane, channel = split_off(image, planes_per_image) + window.inner;
    int64 channels = planes_per_image.value * windows.inner.value;
    Floats<VECTOR> sums = bias ? load<VECTOR>(bias + channel) : filled<VECTOR>(0);
    filters += channel;
    window.each_tap([&](bool is_inside, int64 offset) {
        sums = sums + (is_inside ? load<VECTOR>(x + offset) : filled<VECTOR>(0)) * load<VECTOR>(filters);
        filters += channels;
    });
    store(y + thread_number() * VECTOR, sums);
}
