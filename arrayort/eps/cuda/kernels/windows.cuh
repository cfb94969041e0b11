// The windows of convolutions and pools over x [images, groups, channels, depth, height, width], of any strides.
// A thread has one window in up to VECTOR channels. Its neighbours have the next channels if there are several to a
// thread, and otherwise the next windows.

struct Window {
    int64 image, group, channel, position = 0, start[3];

    INLINE Window(const Arguments& a, int64 index) {
        if (VECTOR > 1) channel = split_off(index, a.packs) * VECTOR;
        int64 windows = 1;
#pragma unroll
        for (int axis = 2; axis >= 0; axis--) {
            int64 own = split_off(index, a.output[axis]);
            start[axis] = own * a.steps[axis] - a.pads[axis];
            position += own * windows, windows *= a.output[axis].value;
        }
        if (VECTOR == 1) channel = split_off(index, a.packs);
        group = split_off(index, a.groups), image = index;
    }

    // Calls `visit(values)` for the taps in turn. Those outside the input hold `fill`.
    template <class E, class F> INLINE void each_tap(const Arguments& a, E fill, F visit) const {
        const E* x = a.x.at + image * a.strides[0] + group * a.strides[1] + channel * a.strides[2];
#pragma unroll 1
        for (int i = 0; i < a.kernel_sizes[0]; i++) {
#pragma unroll 1
            for (int j = 0; j < a.kernel_sizes[1]; j++) {
                int64 layer = start[0] + i * a.dilations[0], row = start[1] + j * a.dilations[1];
                bool has_line = uint64(layer) < uint64(a.input[0]) && uint64(row) < uint64(a.input[1]);
                const E* line = x + layer * a.strides[3] + row * a.strides[4];
#pragma unroll 1
                for (int k = 0; k < a.kernel_sizes[2]; k++) {
                    int64 column = start[2] + k * a.dilations[2];
                    Pack<E, VECTOR> values;
#pragma unroll
                    for (int c = 0; c < VECTOR; c++) values.at[c] = fill;
                    if (has_line && uint64(column) < uint64(a.input[2]))
                        values = read_line<VECTOR>(line + column * a.strides[5], a.strides[2], a.channels - channel);
                    visit(values);
                }
            }
        }
    }
};
