// Layer and RMS normalisation of x + skip + bias. Only x, gamma and y are never null.
#include "rows.cuh"

#ifdef VARIANT
VARIANT
#else
using T = float32;
constexpr int VECTOR = 4;
#endif

extern "C" __global__ void AT_MOST_THREADS(MOST_ROW_THREADS)
layer_norm(const T* __restrict__ x, const T* __restrict__ skip, const T* __restrict__ bias,
           const T* __restrict__ gamma, const T* __restrict__ beta, T* __restrict__ y, T* __restrict__ total,
           float* __restrict__ mean, float* __restrict__ factor, int64 rows, int width, Divisor skip_rows,
           float epsilon, bool centred) {
    int64 number = row_number(), repeat = number;
    if (number >= rows) return;
    int64 start = number * width, skip_start = split_off(repeat, skip_rows) * width;
    auto row = row_of<VECTOR>(width, [=](int column) {
        Floats<VECTOR> values = load<VECTOR>(x + start + column);
        if (skip) values = values + load<VECTOR>(skip + skip_start + column);
        return bias ? values + load<VECTOR>(bias + column) : values;
    });
    if (total) row.each([&](int column, Floats<VECTOR> values) { store(total + start + column, values); });
    Statistics statistics = normalize(row, gamma, beta, y + start, epsilon, centred);
    if (mean && threadIdx.x == 0) mean[number] = statistics.mean;
    if (factor && threadIdx.x == 0) factor[number] = statistics.factor;
}
