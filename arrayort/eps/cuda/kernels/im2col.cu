// Unfolds the windows of a convolution into a matrix. `inner` counts words, and a thread copies one for each tap.
#include "windows.cuh"

#ifdef VARIANT
VARIANT
#else
constexpr int BYTES = 16;
#endif

using Word = WordOf<BYTES>::Type;

// How far apart things lie in the matrix, in words.
struct Steps {
    int64 plane, position, tap, group;
};

extern "C" __global__ void im2col(const void* __restrict__ x, void* __restrict__ columns, int64 count, Windows windows,
                                  Divisor positions, Divisor group_size, Steps steps) {
    int64 index = thread_number();
    if (index >= count) return;
    Window window(windows, index);
    int64 group = split_off(index, windows.inner), position = split_off(index, positions);
    Word* target = static_cast<Word*>(columns) + split_off(group, group_size);
    target += group * steps.group + window.plane * steps.plane + position * steps.position;
    window.each_tap([&](bool is_inside, int64 offset) {
        Word value = {};
        if (is_inside) value = static_cast<const Word*>(x)[offset];
        *target = value;
        target += steps.tap;
    });
}
