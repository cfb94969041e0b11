// Copies between any two strided arrays, a word to a thread.
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
constexpr int BYTES = 16;
#endif

using Word = WordOf<BYTES>::Type;

extern "C" __global__ void strided_copy(Strided<const void> __restrict__ source, Strided<void> __restrict__ target,
                                        int64 count, Sizes sizes, Strides source_strides, Strides target_strides) {
    if (thread_number() >= count) return;
    int64 from = 0, to = 0;
    walk(thread_number(), sizes, [&](int axis, int64 coordinate) {
        from += coordinate * source_strides.of[axis];
        to += coordinate * target_strides.of[axis];
    });
    *at_byte<Word>(target, to) = *at_byte<Word>(source, from);
}
