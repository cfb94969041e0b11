// Where the updates of ScatterND go.
#ifndef SCATTER_CUH
#define SCATTER_CUH
#include "common.cuh"

// A tuple has `length` indices, into axes of these sizes, and selects `inner` consecutive units.
struct Tuples {
    int length;
    int64 sizes[MOST_AXES];
    Divisor inner;
};

// The unit of the result that the unit numbered `update` goes to, or -1 if an index is out of range.
INLINE int64 destination(int64 update, const int64* indices, const Tuples& tuples, int64* flag, int site) {
    int64 unit = split_off(update, tuples.inner), slice = 0;
#pragma unroll
    for (int axis = 0; axis < MOST_AXES; axis++) {
        if (axis == tuples.length) break;
        int64 index = indices[update * tuples.length + axis], size = tuples.sizes[axis];
        if (!in_range(index, -size, size, flag, site)) return -1;
        slice = slice * size + (index < 0 ? index + size : index);
    }
    return slice * tuples.inner.value + unit;
}

#endif
