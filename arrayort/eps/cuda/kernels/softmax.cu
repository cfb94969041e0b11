// Softmax along the last axis.
#include "rows.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

extern "C" __global__ void AT_MOST_THREADS(MOST_ROW_THREADS)
softmax(const T* __restrict__ x, T* __restrict__ y, int64 rows, int width) {
    if (row_number() >= rows) return;
    int64 start = row_number() * width;
    auto row = row_of<VECTOR>(width, [=](int column) { return load<VECTOR>(x + start + column); });
    float peak = row.reduced(-infinity(), [](float a, float b) { return fmaxf(a, b); });
    auto weights = row.mapped([=](float value) { return expf(value - peak); });
    float factor = 1 / weights.sum();
    weights.each([&](int column, Floats<VECTOR> values) { store(y + start + column, values * factor); });
}
