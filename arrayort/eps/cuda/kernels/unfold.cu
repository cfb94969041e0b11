// Unfolds the windows of a convolution into y [images, groups, channels, taps, windows]. The pads hold `zero` or 0.
#include "windows.cuh"

extern "C" __global__ void unfold(const Arguments a) {
    if (thread_number() >= a.count) return;
    Window window(a, thread_number());
    const T* zero = a.zero;
    T* target = a.y.at + window.image * a.y_strides[0] + window.group * a.y_strides[1];
    target += window.channel * a.y_strides[2] + window.position * a.y_strides[4];
    window.each_tap(a, zero ? *zero : T(), [&](Pack<T, VECTOR> values) {
        write_line(target, a.y_strides[2], a.channels - window.channel, values);
        target += a.y_strides[3];
    });
}
