// Pad, a word of the result to a thread.
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
constexpr int BYTES = 4;
#endif

using Word = WordOf<BYTES>::Type;

enum Mode { CONSTANT, REFLECT, EDGE, WRAP };

// By axis, innermost first: how much comes before the source, and the source's size.
struct Margins {
    int64 before[MOST_AXES], size[MOST_AXES];
};

INLINE int64 modulo(int64 position, int64 period) {
    int64 remainder = position % period;
    return remainder < 0 ? remainder + period : remainder;
}

// The element that a position outside the source repeats.
INLINE int64 repeated(int64 position, int64 size, int mode) {
    if (mode == EDGE || size == 1) return position < 0 ? 0 : size - 1;
    int64 period = mode == WRAP ? size : 2 * size - 2;
    position = modulo(position, period);
    return position < size ? position : period - position;
}

// `fill` is the constant's bytes, repeated.
extern "C" __global__ void pad(Strided<const void> __restrict__ x, void* __restrict__ y, int64 count, Sizes sizes,
                               Strides strides, Margins margins, int mode, uint64 fill) {
    if (thread_number() >= count) return;
    int64 from = 0;
    bool is_constant = false;
    walk(thread_number(), sizes, [&](int axis, int64 position) {
        position -= margins.before[axis];
        if (position < 0 || position >= margins.size[axis]) {
            if (mode == CONSTANT) is_constant = true;
            else position = repeated(position, margins.size[axis], mode);
        }
        from += position * strides.of[axis];
    });
    union {
        uint64 halves[2];
        Word word;
    } constant = {{fill, fill}};
    static_cast<Word*>(y)[thread_number()] = is_constant ? constant.word : *at_byte<Word>(x, from);
}
