// ScatterND without a reduction. Of updates to one place, which the specification forbids, any may win.
#include "scatter.cuh"

#ifdef VARIANT
VARIANT
#else
constexpr int BYTES = 16;
#endif

using Word = WordOf<BYTES>::Type;

extern "C" __global__ void scatter(const int64* __restrict__ indices, const void* __restrict__ updates, void* y,
                                   int64* flag, int site, int64 count, Tuples tuples) {
    if (thread_number() >= count) return;
    int64 place = destination(thread_number(), indices, tuples, flag, site);
    if (place >= 0) static_cast<Word*>(y)[place] = static_cast<const Word*>(updates)[thread_number()];
}
