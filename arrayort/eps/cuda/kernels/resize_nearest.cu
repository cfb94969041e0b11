// Resize to the nearest element, of any type. `inner` counts words.
#include "resize.cuh"

#ifdef VARIANT
VARIANT
#else
constexpr int BYTES = 4;
#endif

using Word = WordOf<BYTES>::Type;

struct Rounding {
    float half, tie;  // Added in turn.
    bool upwards;
};

INLINE int64 split_off_nearest(int64& index, const Axis& axis, const Rounding& rounding) {
    float position = __fadd_rn(__fadd_rn(split_off_position(index, axis), rounding.half), rounding.tie);
    return clamped(rounding.upwards ? ceilf(position) : floorf(position), axis);
}

extern "C" __global__ void resize_nearest(const void* __restrict__ x, void* __restrict__ y, int64 count, Divisor inner,
                                          Axis rows, Axis columns, Rounding of_rows, Rounding of_columns) {
    int64 outer = thread_number();
    if (outer >= count) return;
    int64 word = split_off(outer, inner);
    int64 column = split_off_nearest(outer, columns, of_columns);
    int64 row = split_off_nearest(outer, rows, of_rows);
    int64 pixel = (outer * rows.old_size + row) * columns.old_size + column;
    static_cast<Word*>(y)[thread_number()] = static_cast<const Word*>(x)[pixel * inner.value + word];
}
