// The two resized axes of an array [outer, rows, columns, inner].
#ifndef RESIZE_CUH
#define RESIZE_CUH
#include "common.cuh"

// Position i of the result lies at `((i + shift) * times / over - back) + offset` in the input.
struct Axis {
    Divisor new_size;
    int64 old_size;
    float shift, times, over, back, offset;
};

// Splits this axis off `index`. Each step rounds as the definition's does, so that ties fall alike.
INLINE float split_off_position(int64& index, const Axis& axis) {
    float scaled = __fmul_rn(__fadd_rn(split_off(index, axis.new_size), axis.shift), axis.times);
    return __fadd_rn(__fsub_rn(__fdiv_rn(scaled, axis.over), axis.back), axis.offset);
}

INLINE int64 clamped(float tap, const Axis& axis) { return min(int64(fmaxf(tap, 0)), axis.old_size - 1); }

#endif
