// Linear and cubic Resize, with or without antialiasing.
#include "resize.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

struct Filter {
    int radius;  // 1 is linear and 2 cubic.
    int reach;   // The taps on each side, or 0 if the axis is not resized.
    float stretch, slope;
    bool excludes_outside;
};

// Calls `visit(element, weight)` for each tap round `position`, and gives the sum of the weights.
template <class F> INLINE float each_tap(float position, const Axis& axis, const Filter& filter, F visit) {
    if (filter.reach == 0) return visit(0, 1.0f), 1;
    float total = 0, a = filter.slope, shrink = 1 / filter.stretch;
#pragma unroll 2
    for (int i = 1 - filter.reach; i <= filter.reach; i++) {
        float tap = floorf(position) + i, d = fminf(fabsf(tap - position) * shrink, filter.radius);
        float weight = filter.radius == 1 ? 1 - d
                       : d < 1            ? ((a + 2) * d - (a + 3)) * d * d + 1
                                          : a * (d - 1) * (d - 2) * (d - 2);
        if (filter.excludes_outside && (tap < 0 || tap >= axis.old_size)) weight = 0;
        visit(clamped(tap, axis), weight);
        total += weight;
    }
    return total;
}

extern "C" __global__ void resize(const T* __restrict__ x, T* __restrict__ y, int64 packs, Divisor inner, Axis rows,
                                  Axis columns, Filter of_rows, Filter of_columns) {
    if (thread_number() >= packs) return;
    int64 outer = thread_number() * VECTOR;
    x += split_off(outer, inner);
    float across = split_off_position(outer, columns);
    float down = split_off_position(outer, rows);
    Floats<VECTOR> result = filled<VECTOR>(0);
    float total = each_tap(down, rows, of_rows, [&](int64 row, float row_weight) {
        const T* line = x + (outer * rows.old_size + row) * columns.old_size * inner.value;
        Floats<VECTOR> sums = filled<VECTOR>(0);
        float line_total = each_tap(across, columns, of_columns, [&](int64 column, float weight) {
            sums = sums + load<VECTOR>(line + column * inner.value) * weight;
        });
        result = result + sums * (row_weight / line_total);
    });
    store(y + thread_number() * VECTOR, result * (1 / total));
}
