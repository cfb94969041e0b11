// BiasGelu, and FastGelu if `approximate`, where the bias may be null.
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

extern "C" __global__ void bias_gelu(const T* __restrict__ x, const T* __restrict__ bias, T* __restrict__ y,
                                     int64 packs, Divisor width, bool approximate) {
    int64 start = thread_number() * VECTOR, row = start;
    if (thread_number() >= packs) return;
    Floats<VECTOR> values = load<VECTOR>(x + start);
    if (bias) values = values + load<VECTOR>(bias + split_off(row, width));
    store(y + start, floats<VECTOR>([&](int i) {
        float v = values.at[i];
        return 0.5f * v * (1 + (approximate ? tanhf(0.79788456f * v * (1 + 0.044715f * v * v)) : erff(v * 0.70710678f)));
    }));
}
