// The windows of convolutions and pools over an input [planes, depth, height, width, inner].
// With channels first, each channel of each image is a plane and `inner` is 1. With channels last, it is the channels.
#ifndef WINDOWS_CUH
#define WINDOWS_CUH
#include "common.cuh"

struct Windows {
    Divisor inner, output[3];
    int input[3], kernel[3], strides[3], dilations[3], pads[3];
};

// The window of the element numbered `index` in an output that is laid out like the input.
struct Window {
    const Windows& windows;
    int64 plane, inner;
    int start[3];

    INLINE Window(const Windows& windows, int64 index) : windows(windows) {
        inner = split_off(index, windows.inner);
#pragma unroll
        for (int axis = 2; axis >= 0; axis--)
            start[axis] = int(split_off(index, windows.output[axis])) * windows.strides[axis] - windows.pads[axis];
        plane = index;
    }

    INLINE int position(int axis, int tap) const { return start[axis] + tap * windows.dilations[axis]; }
    INLINE bool is_inside(int axis, int tap) const { return uint32(position(axis, tap)) < uint32(windows.input[axis]); }

    // Calls `visit(is_inside, offset in the input)` for the taps in turn.
    template <class F> INLINE void each_tap(F visit) const {
#pragma unroll 1
        for (int i = 0; i < windows.kernel[0]; i++) {
#pragma unroll 1
            for (int j = 0; j < windows.kernel[1]; j++) {
                int64 line = (plane * windows.input[0] + position(0, i)) * windows.input[1] + position(1, j);
                int64 offset = (line * windows.input[2] + start[2]) * windows.inner.value + inner;
                int64 step = windows.dilations[2] * windows.inner.value;
                bool has_line = is_inside(0, i) && is_inside(1, j);
#pragma unroll 3
                for (int k = 0; k < windows.kernel[2]; k++, offset += step) visit(has_line && is_inside(2, k), offset);
            }
        }
    }
};

#endif
