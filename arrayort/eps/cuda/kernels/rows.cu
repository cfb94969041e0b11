// Softmax and the layer normalisations. The threads along x share a row, and a block has several rows, along y, only if
// each takes a single warp. As much of a row as fits stays in registers, so that memory is read once.

enum Kind { SOFTMAX, CENTRED, UNCENTRED };
using Floats = Pack<float, VECTOR>;

// Calls `visit(column, values)` for this thread's share. The rest of a very long row is read again in each pass.
template <class Read, class F> INLINE void each_pack(const Floats (&held)[HELD], int width, Read read, F visit) {
#pragma unroll
    for (int pack = 0; pack < HELD; pack++) {
        int column = (pack * blockDim.x + threadIdx.x) * VECTOR;
        if (column < width) visit(column, held[pack]);
    }
#pragma unroll 1
    for (int column = (HELD * blockDim.x + threadIdx.x) * VECTOR; column < width; column += blockDim.x * VECTOR)
        visit(column, read(column));
}

template <class Read, class Term, class F>
INLINE float reduced(const Floats (&held)[HELD], int width, Read read, float result, Term term, F combine) {
    each_pack(held, width, read, [&](int column, Floats values) {
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            if (column + i < width) result = combine(result, term(values.at[i]));
    });
    return across_row(result, combine);
}

extern "C" __global__ void AT_MOST_THREADS(MOST_THREADS) rows(const Arguments a) {
    int64 row = int64(blockIdx.x) * blockDim.y + threadIdx.y;
    if (row >= a.rows) return;
    int width = a.width;
    auto source = a.x.lines(row);
    auto read = [&](int column) { return line_of<VECTOR>(a.x, source + a.x.line(column), a.x.line.step, width - column); };
    Floats held[HELD];
#pragma unroll
    for (int pack = 0; pack < HELD; pack++) {
        int column = (pack * blockDim.x + threadIdx.x) * VECTOR;
        if (column < width) held[pack] = read(column);
    }
    auto same = [](float x) { return x; };
    auto add = [](float p, float q) { return p + q; };
    auto greater = [](float p, float q) { return fmaxf(p, q); };

    float origin = 0;
    if (KIND == SOFTMAX) origin = reduced(held, width, read, -infinity(), same, greater);
    if (KIND == CENTRED) origin = reduced(held, width, read, 0, same, add) / width;
    auto moved = [&](float x) { return KIND == SOFTMAX ? expf(x - origin) : x - origin; };
    auto term = [&](float x) { return KIND == SOFTMAX ? moved(x) : moved(x) * moved(x); };
    float total = reduced(held, width, read, 0, term, add);
    float factor = 1 / (KIND == SOFTMAX ? total : sqrtf(total / width + a.epsilon));

    auto target = a.y.lines(row);
    each_pack(held, width, read, [&](int column, Floats values) {
#pragma unroll
        for (int i = 0; i < VECTOR; i++) values.at[i] = moved(values.at[i]) * factor;
        finish_line(a.y, target + a.y.line(column), a.y.line.step, width - column, values);
    });
}
