// MaxPool and AveragePool.
#include "windows.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

// A mean is over the taps at positions from `low` up to `high`.
struct Counted {
    int low[3], high[3];
};

extern "C" __global__ void pool(const T* __restrict__ x, T* __restrict__ y, int64 packs, Windows windows, bool averages,
                                Counted counted) {
    if (thread_number() >= packs) return;
    Window window(windows, thread_number() * VECTOR);
    Floats<VECTOR> result = filled<VECTOR>(averages ? 0 : -infinity());
    window.each_tap([&](bool is_inside, int64 offset) {
        if (!is_inside) return;
        Floats<VECTOR> values = load<VECTOR>(x + offset);
        result = averages ? result + values : floats<VECTOR>([&](int i) { return maximum(result.at[i], values.at[i]); });
    });
    if (averages) {
        float divisor = 1;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            int taps = 0;
            for (int tap = 0; tap < windows.kernel[axis]; tap++)
                taps += counted.low[axis] <= window.position(axis, tap) && window.position(axis, tap) < counted.high[axis];
            divisor *= max(taps, 1);
        }
        result = result * (1 / divisor);
    }
    store(y + thread_number() * VECTOR, result);
}
