// Gather from data [outer, size, inner words] into y [outer, picks, inner words].
#include "common.cuh"

#ifdef VARIANT
VARIANT
#else
using Index = int64;
constexpr int BYTES = 16;
#endif

using Word = WordOf<BYTES>::Type;

extern "C" __global__ void gather(const void* __restrict__ data, const Index* __restrict__ indices,
                                  void* __restrict__ y, int64* flag, int site, int64 count, int64 size, Divisor picks,
                                  Divisor inner) {
    int64 outer = thread_number();
    if (outer >= count) return;
    int64 word = split_off(outer, inner), index = indices[split_off(outer, picks)];
    Word value = {};
    if (in_range(index, -size, size, flag, site))
        value = static_cast<const Word*>(data)[(outer * size + (index < 0 ? index + size : index)) * inner.value + word];
    static_cast<Word*>(y)[thread_number()] = value;
}
