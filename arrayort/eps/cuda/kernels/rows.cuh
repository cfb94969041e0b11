// Rows that the threads along x share. A block has several rows, along y, only if each takes a single warp.
#ifndef ROWS_CUH
#define ROWS_CUH
#include "common.cuh"

constexpr int MOST_ROW_THREADS = 512;

INLINE int64 row_number() { return int64(blockIdx.x) * blockDim.y + threadIdx.y; }

// A thread's share of the row whose N elements from a column on are `read(column)`. As much as fits stays in
// registers, so that memory is read once. Only the rest of a very long row is read again in each pass.
template <int N, class Read> struct Row {
    static constexpr int HELD = N == 1 ? 8 : 4;
    Read read;
    int width;
    Floats<N> held[HELD];

    INLINE static int column_of(int pack) { return (pack * blockDim.x + threadIdx.x) * N; }

    template <class F> INLINE void each(F visit) const {
#pragma unroll
        for (int pack = 0; pack < HELD; pack++)
            if (column_of(pack) < width) visit(column_of(pack), held[pack]);
#pragma unroll 2
        for (int column = column_of(HELD); column < width; column += blockDim.x * N) visit(column, read(column));
    }

    template <class F> INLINE auto mapped(F function) const {
        auto on_pack = [=](Floats<N> values) { return floats<N>([&](int i) { return function(values.at[i]); }); };
        auto read_mapped = [=, read = read](int column) { return on_pack(read(column)); };
        Row<N, decltype(read_mapped)> result{read_mapped, width};
#pragma unroll
        for (int pack = 0; pack < HELD; pack++)
            if (column_of(pack) < width) result.held[pack] = on_pack(held[pack]);
        return result;
    }

    template <class F> INLINE float reduced(float result, F combine) const {
        each([&](int, Floats<N> values) {
#pragma unroll
            for (int i = 0; i < N; i++) result = combine(result, values.at[i]);
        });
        return across_row(result, combine);
    }

    INLINE float sum() const {
        return reduced(0, [](float a, float b) { return a + b; });
    }
};

template <int N, class Read> INLINE Row<N, Read> row_of(int width, Read read) {
    Row<N, Read> row{read, width};
#pragma unroll
    for (int pack = 0; pack < row.HELD; pack++)
        if (row.column_of(pack) < width) row.held[pack] = read(row.column_of(pack));
    return row;
}

struct Statistics {
    float mean, factor;
};

// Layer normalisation, or RMS normalisation unless `centred`. `beta` may be null.
template <int N, class Read, class E>
INLINE Statistics normalize(const Row<N, Read>& row, const E* gamma, const E* beta, E* y, float epsilon, bool centred) {
    float mean = centred ? row.sum() / row.width : 0;
    auto deviations = row.mapped([=](float x) { return x - mean; });
    float factor = 1 / sqrtf(deviations.mapped([](float x) { return x * x; }).sum() / row.width + epsilon);
    deviations.each([&](int column, Floats<N> values) {
        values = values * factor * load<N>(gamma + column);
        store(y + column, beta ? values + load<N>(beta + column) : values);
    });
    return {mean, factor};
}

#endif
